#include "server/modules/webhooks/delivery_queue.h"

#include <algorithm>

namespace berth::webhooks {
namespace {

size_t BytesOf(const Notification& notification) {
  return notification.eventbridge_body.size() + notification.text_body.size();
}

}  // namespace

DeliveryQueue::DeliveryQueue(const store::v1::WebhookCursor& cursor)
    : read_through_(cursor.read_through()),
      to_reread_(cursor.undelivered().begin(), cursor.undelivered().end()) {}

store::v1::WebhookCursor DeliveryQueue::cursor() const {
  store::v1::WebhookCursor cursor;
  cursor.set_read_through(read_through_);
  for (const auto& [number, event] : pending_) cursor.add_undelivered(number);
  for (const uint64_t number : to_reread_) cursor.add_undelivered(number);
  return cursor;
}

uint64_t DeliveryQueue::PassThrough(uint64_t number) {
  uint64_t passed = number - std::min(number, read_through_);
  read_through_ += passed;
  for (; !to_reread_.empty() && to_reread_.front() <= number; ++passed) to_reread_.pop_front();
  cursor_changed_ |= passed > 0;
  return passed;
}

void DeliveryQueue::Add(Notification notification, absl::Time now) {
  const uint64_t number = notification.number;
  PassThrough(number);
  bytes_ += BytesOf(notification);
  std::set<uint64_t>& of_subject = by_subject_[notification.subject];
  if (of_subject.empty()) due_.emplace(now, number);
  of_subject.insert(number);
  pending_.emplace(number, Pending{std::move(notification)});
}

absl::Time DeliveryQueue::next_due() const {
  if (due_.empty() || in_flight_ >= (failed_rounds_ > 0 ? 1 : kMaxInFlight))
    return absl::InfiniteFuture();
  return std::max(due_.begin()->first, paused_until_);
}

const Notification* DeliveryQueue::TakeDue(absl::Time now) {
  if (next_due() > now) return nullptr;
  Pending& event = pending_.at(due_.begin()->second);
  due_.erase(due_.begin());
  event.in_flight = true;
  ++in_flight_;
  return &event.notification;
}

const Notification* DeliveryQueue::FindInFlight(uint64_t number) const {
  const auto found = pending_.find(number);
  return found != pending_.end() && found->second.in_flight ? &found->second.notification : nullptr;
}

bool DeliveryQueue::Settle(uint64_t number, Outcome outcome, absl::Time now) {
  Pending& event = pending_.at(number);
  event.in_flight = false;
  --in_flight_;
  UpdateReceiverBackoff(outcome, now);
  if (outcome == Outcome::kAccepted) {
    ++accepted_;
  } else if (CountFailure(event, outcome, now)) {
    due_.emplace(now + kPauses.Delay(event.failures - 1), number);
    return false;
  }
  Remove(number, now);
  return true;
}

void DeliveryQueue::UpdateReceiverBackoff(Outcome outcome, absl::Time now) {
  if (outcome != Outcome::kFailed) {
    failed_rounds_ = 0;
    paused_until_ = absl::InfinitePast();
  } else if (now >= paused_until_) {
    paused_until_ = now + kPauses.Delay(failed_rounds_++);
  }
}

bool DeliveryQueue::CountFailure(Pending& event, Outcome outcome, absl::Time now) const {
  const bool others_succeeded =
      std::exchange(event.accepted_at_last_failure, accepted_) != accepted_;
  if (event.failures > 0 && others_succeeded) ++event.failures_amid_successes;
  if (outcome == Outcome::kRejected) ++event.rejections;
  ++event.failures;
  event.first_failure = std::min(event.first_failure, now);
  return event.rejections < kMaxRejections &&
         event.failures_amid_successes < kMaxFailuresAmidSuccesses &&
         now - event.first_failure < kMaxRetryTime;
}

void DeliveryQueue::Remove(uint64_t number, absl::Time now) {
  const Notification removed = std::move(pending_.extract(number).mapped().notification);
  bytes_ -= BytesOf(removed);
  cursor_changed_ = true;
  std::set<uint64_t>& of_subject = by_subject_.at(removed.subject);
  of_subject.erase(number);
  if (of_subject.empty()) {
    by_subject_.erase(removed.subject);
  } else {
    due_.emplace(now, *of_subject.begin());
  }
}

void DeliveryQueue::EndPauses(absl::Time now) {
  failed_rounds_ = 0;
  paused_until_ = absl::InfinitePast();
  for (const auto& [at, number] : std::exchange(due_, {})) due_.emplace(now, number);
}

}  // namespace berth::webhooks
