#include "server/ha/worker_queue.h"

#include <pthread.h>

#include "server/engine/request_queue.h"

namespace berth {

WorkerQueue::WorkerQueue(const char* thread_name, std::function<void(RoutedRequest)> serve)
    : serve_(std::move(serve)), thread_([this, thread_name](const std::stop_token& stop) {
        pthread_setname_np(pthread_self(), thread_name);
        Work(stop);
      }) {}

void WorkerQueue::Dispatch(RoutedRequest routed) {
  MutexLock lock(mutex_);
  if (waiting_.size() >= kMaxWaiting || waiting_bytes_ >= kMaxWaitingBytes) {
    lock.Unlock();
    return Refuse(std::move(routed), Overloaded());
  }
  waiting_bytes_ += BytesOf(routed);
  waiting_.push_back(std::move(routed));
  lock.Unlock();
  arrived_.notify_one();
}

void WorkerQueue::Work(const std::stop_token& stop) {
  MutexLock lock(mutex_);
  while (arrived_.wait(
      lock, stop, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !waiting_.empty(); })) {
    RoutedRequest routed = std::move(waiting_.front());
    waiting_.pop_front();
    waiting_bytes_ -= BytesOf(routed);
    lock.Unlock();
    serve_(std::move(routed));
    lock.Lock();
  }
}

}  // namespace berth
