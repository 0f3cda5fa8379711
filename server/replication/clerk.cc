#include "server/replication/clerk.h"

#include <pthread.h>

#include "server/engine/front_door.h"

namespace berth {

Clerk::Clerk(const char* thread_name, std::function<void(Errand)> serve)
    : serve_(std::move(serve)), thread_([this, thread_name](const std::stop_token& stop) {
        pthread_setname_np(pthread_self(), thread_name);
        Work(stop);
      }) {}

void Clerk::Take(Errand errand) {
  std::unique_lock lock(mutex_);
  if (waiting_.size() >= kMaxWaiting || waiting_bytes_ >= kMaxWaitingBytes) {
    lock.unlock();
    return Refuse(std::move(errand), Overloaded());
  }
  waiting_bytes_ += BytesOf(errand);
  waiting_.push_back(std::move(errand));
  lock.unlock();
  arrived_.notify_one();
}

void Clerk::Work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (arrived_.wait(lock, stop, [this] { return !waiting_.empty(); })) {
    Errand errand = std::move(waiting_.front());
    waiting_.pop_front();
    waiting_bytes_ -= BytesOf(errand);
    lock.unlock();
    serve_(std::move(errand));
    lock.lock();
  }
}

}  // namespace berth
