#include "base/worker.h"

#include <pthread.h>

#include <utility>

namespace berth {

Worker::Worker(const char* thread_name, int threads) {
  for (int count = 0; count < threads; ++count) {
    threads_.emplace_back([this, thread_name](const std::stop_token& stop) {
      pthread_setname_np(pthread_self(), thread_name);
      Run(stop);
    });
  }
}

void Worker::Post(absl::AnyInvocable<void()> work) {
  {
    const MutexLock lock(mutex_);
    waiting_.push_back(std::move(work));
  }
  posted_.notify_one();
}

void Worker::Run(const std::stop_token& stop) {
  const auto has_work = [this]()
                            ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !waiting_.empty(); };
  while (true) {
    MutexLock lock(mutex_);
    if (!posted_.wait(lock, stop, has_work)) return;
    absl::AnyInvocable<void()> work = std::move(waiting_.front());
    waiting_.pop_front();
    lock.Unlock();
    work();
  }
}

}  // namespace berth
