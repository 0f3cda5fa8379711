#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <stop_token>
#include <utility>

#include "agent/transport/event_loop.h"
#include "base/mutex.h"

// Blocking work is written as plain sequential code and gets a thread of its own, so that one slow
// call delays nothing else. Its results are posted back to the agent's thread.
namespace berth::agent {

// The worker threads. The destructor waits for them, so destroy every BackgroundWork first.
class WorkerPool {
 public:
  explicit WorkerPool(EventLoop& loop) : loop_(loop) {}
  ~WorkerPool();

  void Spawn(std::function<void()> work);
  EventLoop& loop() { return loop_; }

 private:
  void RunQueuedWork();

  EventLoop& loop_;
  Mutex mutex_;
  std::condition_variable all_done_;
  std::deque<std::function<void()>> waiting_
      ABSL_GUARDED_BY(mutex_);  // At most a few for each container of the host.
  int threads_ ABSL_GUARDED_BY(mutex_) = 0;
};

// Runs one owner's blocking work on the pool. Use it on the agent's thread. Destroying it asks the
// work to stop, and no result is delivered after that. So `done` may refer to the owner, but `work`
// must not.
class BackgroundWork {
 public:
  // This is not inline, because GCC 12 then wrongly warns that the stop source is uninitialised.
  explicit BackgroundWork(WorkerPool& workers);
  BackgroundWork(const BackgroundWork&) = delete;
  ~BackgroundWork() { stop_.request_stop(); }

  // Calls done(work(stop_token)).
  template <typename Work, typename Done>
  void Run(Work work, Done done) {
    RunStreaming<std::invoke_result_t<Work, std::stop_token>>(
        [work = std::move(work)](const std::stop_token& stop, const auto& emit) {
          emit(work(stop));
        },
        std::move(done));
  }

  // Calls work(stop_token, emit), and `done` with each value that the work gives to emit.
  template <typename Value>
  void RunStreaming(
      std::function<void(const std::stop_token&, const std::function<void(Value)>&)> work,
      std::function<void(const Value&)> done) {
    workers_.Spawn([&loop = workers_.loop(), stop = stop_.get_token(), work = std::move(work),
                    done = std::move(done)] {
      work(stop, [&](Value value) {
        loop.Post([stop, done, value = std::move(value)] {
          if (!stop.stop_requested()) done(value);
        });
      });
    });
  }

 private:
  WorkerPool& workers_;
  std::stop_source stop_;
};

}  // namespace berth::agent
