#include "agent/host/worker_pool.h"

#include <thread>

namespace berth::agent {
namespace {

constexpr int kMaxThreads = 2048;

}  // namespace

WorkerPool::~WorkerPool() {
  MutexLock lock(mutex_);
  all_done_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return threads_ == 0; });
}

void WorkerPool::Spawn(std::function<void()> work) {
  const MutexLock lock(mutex_);
  waiting_.push_back(std::move(work));
  if (threads_ == kMaxThreads) return;
  ++threads_;
  std::thread([this] { RunQueuedWork(); }).detach();
}

void WorkerPool::RunQueuedWork() {
  MutexLock lock(mutex_);
  while (!waiting_.empty()) {
    std::function<void()> work = std::move(waiting_.front());
    waiting_.pop_front();
    lock.Unlock();
    std::exchange(work, nullptr)();
    lock.Lock();
  }
  if (--threads_ == 0) all_done_.notify_all();
}

BackgroundWork::BackgroundWork(WorkerPool& workers) : workers_(workers) {}

}  // namespace berth::agent
