#include "server/ha/request_router.h"

#include <utility>

#include "base/waiting.h"
#include "server/engine/request_queue.h"

namespace berth {

RequestRouter::RequestRouter(absl::Duration max_wait)
    : max_wait_(max_wait),
      queue_until_(SinceBoot() + max_wait),
      timer_(std::bind_front(&RequestRouter::RefuseOverdue, this)) {}

void RequestRouter::Dispatch(RoutedRequest routed) {
  const StreamEvent* event = std::get_if<StreamEvent>(&routed);
  MutexLock lock(mutex_);
  if (HasTarget() || (event != nullptr && !connecting_ && streams_.contains(event->peer.get()))) {
    const std::shared_ptr<LeaderTarget> target = TargetFor(routed, target_);
    lock.Unlock();
    if (target != nullptr) target->Dispatch(std::move(routed));
    return;
  }
  const size_t most = std::holds_alternative<RoutedDns>(routed) ? kMaxQueuedForDns : kMaxQueued;
  absl::Status refusal;
  if (stopped_ || (!connecting_ && SinceBoot() >= queue_until_)) {
    refusal = NoLeader(why_);
  } else if (queued_.size() >= most || queued_bytes_ >= kMaxQueuedBytes) {
    // A stream's end is queued even when the queue is full, or the leader would keep the stream for
    // ever.
    if (event == nullptr || event->type != StreamEvent::kClosed) refusal = Overloaded();
  }
  if (refusal.ok()) {
    queued_bytes_ += BytesOf(routed);
    queued_.push_back(std::move(routed));
    return changed_.notify_all();
  }
  lock.Unlock();
  Refuse(std::move(routed), refusal);
}

// New requests are queued until the old ones have been passed on, so that a stream's events stay in
// order.
void RequestRouter::Connect(const std::shared_ptr<LeaderTarget>& target) {
  MutexLock lock(mutex_);
  const std::shared_ptr<LeaderTarget> former = std::move(target_);
  connecting_ = true;
  while (!queued_.empty()) {
    for (RoutedRequest& routed : TakeQueued()) {
      const std::shared_ptr<LeaderTarget> taker = TargetFor(routed, target);
      lock.Unlock();
      if (taker != nullptr) taker->Dispatch(std::move(routed));
      lock.Lock();
    }
  }
  connecting_ = false;
  if (!stopped_) {
    target_ = target;
    why_ = "the last leader has gone, and no other server has taken over yet";
  }
  lock.Unlock();
}

void RequestRouter::SetUnavailableReason(std::string why) {
  const MutexLock lock(mutex_);
  if (!stopped_) why_ = std::move(why);
}

void RequestRouter::Stop() {
  MutexLock lock(mutex_);
  stopped_ = true;
  why_ = "it is stopping";
  const std::shared_ptr<LeaderTarget> former = std::move(target_);
  std::vector<RoutedRequest> queued = TakeQueued();
  const absl::Status refusal = NoLeader(why_);
  lock.Unlock();
  for (RoutedRequest& routed : queued) Refuse(std::move(routed), refusal);
}

absl::Status RequestRouter::Check() {
  const MutexLock lock(mutex_);
  return HasTarget() ? absl::OkStatus() : NoLeader(why_);
}

bool RequestRouter::HasTarget() {
  if (target_ == nullptr) return false;
  if (target_->open()) return true;
  target_ = nullptr;
  queue_until_ = SinceBoot() + max_wait_;
  return false;
}

std::shared_ptr<LeaderTarget> RequestRouter::TargetFor(
    const RoutedRequest& routed, const std::shared_ptr<LeaderTarget>& current) {
  const StreamEvent* event = std::get_if<StreamEvent>(&routed);
  if (event == nullptr) return current;
  if (event->type != StreamEvent::kClosed) {
    return streams_.try_emplace(event->peer.get(), current).first->second.lock();
  }
  const auto known = streams_.extract(event->peer.get());
  return known ? known.mapped().lock() : nullptr;
}

std::vector<RoutedRequest> RequestRouter::TakeQueued() {
  queued_bytes_ = 0;
  return std::exchange(queued_, {});
}

void RequestRouter::RefuseOverdue(const std::stop_token& stop) {
  MutexLock lock(mutex_);
  while (changed_.wait(lock, stop, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !queued_.empty();
  }) && !stop.stop_requested()) {
    const bool overdue = !connecting_ && SinceBoot() >= queue_until_;
    std::vector<RoutedRequest> refused = overdue ? TakeQueued() : std::vector<RoutedRequest>();
    const absl::Status why = NoLeader(why_);
    lock.Unlock();
    for (RoutedRequest& routed : refused) Refuse(std::move(routed), why);
    refused.clear();
    Sleep(absl::Milliseconds(50), stop);
    lock.Lock();
  }
}

}  // namespace berth
