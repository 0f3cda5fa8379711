#include "agent/host/worker_pool.h"

#include <gtest/gtest.h>

#include <list>

#include "base/waiting.h"

namespace berth::agent {
namespace {

// Only the part of the agent's loop that other threads use.
class PostingLoop final : public EventLoop {
 public:
  void Post(std::function<void()> callback) override {
    const std::scoped_lock lock(mutex_);
    posted_.push_back(std::move(callback));
    changed_.notify_one();
  }

  void RunPosted(size_t count) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return posted_.size() >= count; });
    for (const auto& callback : std::exchange(posted_, {})) callback();
  }

 private:
  absl::Time Now() const override { return absl::UnixEpoch(); }
  TimerId Schedule(absl::Duration, std::function<void()>) override { return {}; }
  void Cancel(TimerId) override {}
  std::unique_ptr<Link> NewLink() override { return nullptr; }
  void Run(std::stop_token) override {}
  void Quit() override {}

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::function<void()>> posted_;
};

TEST(WorkerPool, DeliverEachResultUnlessItsOwnerHasGoneAndEndWithTheirWork) {
  constexpr int kOwners = 50;
  for (int round = 0; round < 10; ++round) {
    PostingLoop loop;
    WorkerPool workers(loop);
    std::list<BackgroundWork> staying;
    int delivered = 0;
    for (int owner = 0; owner < kOwners; ++owner) {
      staying.emplace_back(workers).Run([](const std::stop_token&) { return 1; },
                                        [&](int value) { delivered += value; });
      BackgroundWork(workers).Run(
          [](const std::stop_token& stop) { return Sleep(absl::Hours(1), stop); },
          [](bool) { ADD_FAILURE() << "its owner has gone"; });
    }
    loop.RunPosted(2 * kOwners);
    EXPECT_EQ(delivered, kOwners);
  }
}

}  // namespace
}  // namespace berth::agent
