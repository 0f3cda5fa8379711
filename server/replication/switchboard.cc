#include "server/replication/switchboard.h"

#include <utility>

#include "base/waiting.h"
#include "server/engine/front_door.h"

namespace berth {

Switchboard::Switchboard(absl::Duration patience)
    : patience_(patience),
      hold_until_(SinceBoot() + patience),
      timer_(std::bind_front(&Switchboard::RefuseOverdue, this)) {}

void Switchboard::Take(Errand errand) {
  const StreamEvent* event = std::get_if<StreamEvent>(&errand);
  std::unique_lock lock(mutex_);
  if (HasDesk() || (event != nullptr && !connecting_ && streams_.contains(event->peer.get()))) {
    const std::shared_ptr<Desk> desk = DeskFor(errand, desk_);
    lock.unlock();
    if (desk != nullptr) desk->Take(std::move(errand));
    return;
  }
  const size_t most = std::holds_alternative<DnsErrand>(errand) ? kMaxHeldForDns : kMaxHeld;
  absl::Status refusal;
  if (stopped_ || (!connecting_ && SinceBoot() >= hold_until_)) {
    refusal = NoLeader(why_);
  } else if (held_.size() >= most || held_bytes_ >= kMaxHeldBytes) {
    // A stream's end is queued even when the queue is full, or the leader would keep the stream for
    // ever.
    if (event == nullptr || event->type != StreamEvent::kClosed) refusal = Overloaded();
  }
  if (refusal.ok()) {
    held_bytes_ += BytesOf(errand);
    held_.push_back(std::move(errand));
    return changed_.notify_all();
  }
  lock.unlock();
  Refuse(std::move(errand), refusal);
}

// New requests are queued until the old ones have been passed on, so that a stream's events stay in
// order.
void Switchboard::Connect(const std::shared_ptr<Desk>& desk) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Desk> former = std::move(desk_);
  connecting_ = true;
  while (!held_.empty()) {
    for (Errand& errand : TakeHeld()) {
      const std::shared_ptr<Desk> taker = DeskFor(errand, desk);
      lock.unlock();
      if (taker != nullptr) taker->Take(std::move(errand));
      lock.lock();
    }
  }
  connecting_ = false;
  if (!stopped_) {
    desk_ = desk;
    why_ = "the last one has gone, and another has yet to take over";
  }
  lock.unlock();
}

void Switchboard::Explain(std::string why) {
  const std::lock_guard lock(mutex_);
  if (!stopped_) why_ = std::move(why);
}

void Switchboard::Stop() {
  std::unique_lock lock(mutex_);
  stopped_ = true;
  why_ = "it is stopping";
  const std::shared_ptr<Desk> former = std::move(desk_);
  std::vector<Errand> held = TakeHeld();
  lock.unlock();
  for (Errand& errand : held) Refuse(std::move(errand), NoLeader(why_));
}

absl::Status Switchboard::Check() {
  const std::lock_guard lock(mutex_);
  return HasDesk() ? absl::OkStatus() : NoLeader(why_);
}

bool Switchboard::HasDesk() {
  if (desk_ == nullptr) return false;
  if (desk_->open()) return true;
  desk_ = nullptr;
  hold_until_ = SinceBoot() + patience_;
  return false;
}

std::shared_ptr<Desk> Switchboard::DeskFor(const Errand& errand,
                                           const std::shared_ptr<Desk>& current) {
  const StreamEvent* event = std::get_if<StreamEvent>(&errand);
  if (event == nullptr) return current;
  if (event->type != StreamEvent::kClosed) {
    return streams_.try_emplace(event->peer.get(), current).first->second.lock();
  }
  const auto known = streams_.extract(event->peer.get());
  return known ? known.mapped().lock() : nullptr;
}

std::vector<Errand> Switchboard::TakeHeld() {
  held_bytes_ = 0;
  return std::exchange(held_, {});
}

void Switchboard::RefuseOverdue(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return !held_.empty(); }) && !stop.stop_requested()) {
    const bool overdue = !connecting_ && SinceBoot() >= hold_until_;
    std::vector<Errand> refused = overdue ? TakeHeld() : std::vector<Errand>();
    const absl::Status why = NoLeader(why_);
    lock.unlock();
    for (Errand& errand : refused) Refuse(std::move(errand), why);
    refused.clear();
    Sleep(absl::Milliseconds(50), stop);
    lock.lock();
  }
}

}  // namespace berth
