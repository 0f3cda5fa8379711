#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "base/backoff.h"
#include "berth/store/v1/webhooks.pb.h"

namespace berth::webhooks {

// An event that is ready to be sent. It has both bodies, since a reload may change the format.
struct Notification {
  uint64_t number = 0;  // The event's place in the archive.
  absl::Time at;
  std::string id;
  std::string subject;
  std::string eventbridge_body;
  std::string text_body;
};

// Decides which of one webhook's events is sent when. It has no clock and does no I/O.
//
// The archive is the real queue, and this is a bounded window on it. Only the oldest event of each
// subject may be sent, which keeps a subject's events in order while others overtake them.
//
// A failure may be the fault of the receiver or of the event, so both back off. A failing receiver
// gets one request at a time, and the events take turns at being that request. One that succeeds
// shows that the receiver is well, and ends its backoff. An event that goes on failing while others
// succeed is itself at fault, and is abandoned long before one that only meets an outage.
class DeliveryQueue {
 public:
  static constexpr size_t kMaxPendingEvents = 1024;
  static constexpr size_t kMaxPendingBytes = size_t{8} << 20;
  static constexpr int32_t kMaxInFlight = 8;
  static constexpr Backoff kPauses{.first = absl::Seconds(1), .longest = absl::Seconds(30)};
  // An event is abandoned when it reaches any of these.
  static constexpr int32_t kMaxRejections = 3;
  static constexpr int32_t kMaxFailuresAmidSuccesses = 20;
  static constexpr absl::Duration kMaxRetryTime = absl::Hours(24);

  enum class Outcome {
    kAccepted,
    kRejected,  // The receiver says that something is wrong with this event.
    kFailed,
  };

  explicit DeliveryQueue(const store::v1::WebhookCursor& cursor);

  // Returns the record from which a new queue would go on. It has no name.
  store::v1::WebhookCursor cursor() const;
  // Returns whether that record has changed since the last call.
  bool TakeCursorChange() { return std::exchange(cursor_changed_, false); }

  // Returns the number of the next event that the queue needs from the archive.
  uint64_t next_to_read() const {
    return to_reread_.empty() ? read_through_ + 1 : to_reread_.front();
  }
  bool has_room() const { return pending_.size() < kMaxPendingEvents && bytes_ < kMaxPendingBytes; }
  // Goes past the events up to `number`. Returns how many of them had yet to be read.
  uint64_t PassThrough(uint64_t number);
  // Requires an event that is not before next_to_read().
  void Add(Notification notification, absl::Time now);

  // Returns when TakeDue next has an event, unless an attempt ends first.
  absl::Time next_due() const;
  // Returns an event to send now, or null. The event is in flight until it is settled.
  const Notification* TakeDue(absl::Time now);
  // Returns null unless this event is in flight.
  const Notification* FindInFlight(uint64_t number) const;
  // Ends the attempt of an event in flight. Returns false if the event is to be tried again.
  bool Settle(uint64_t number, Outcome outcome, absl::Time now);
  // Ends every pause, because the cause of the failures may have been put right.
  void EndPauses(absl::Time now);

  size_t size() const { return pending_.size(); }
  // Requires a queue that is not empty.
  const Notification& oldest() const { return pending_.begin()->second.notification; }

 private:
  struct Pending {
    Notification notification;
    bool in_flight = false;
    int32_t failures = 0;  // These include the next two.
    int32_t rejections = 0;
    int32_t failures_amid_successes = 0;
    int64_t accepted_at_last_failure = 0;  // The value that `accepted_` had then.
    absl::Time first_failure = absl::InfiniteFuture();
  };

  void UpdateReceiverBackoff(Outcome outcome, absl::Time now);
  // Returns whether the event deserves another attempt.
  bool CountFailure(Pending& event, Outcome outcome, absl::Time now) const;
  void Remove(uint64_t number, absl::Time now);

  uint64_t read_through_;
  std::deque<uint64_t> to_reread_;  // The undelivered events of the stored cursor.
  bool cursor_changed_ = false;

  std::map<uint64_t, Pending> pending_;  // By number.
  size_t bytes_ = 0;
  absl::flat_hash_map<std::string, std::set<uint64_t>> by_subject_;
  // The first event of each subject, unless it is in flight, by the time at which it is due.
  std::set<std::pair<absl::Time, uint64_t>> due_;
  int32_t in_flight_ = 0;

  int64_t accepted_ = 0;
  int32_t failed_rounds_ = 0;  // In a row. Requests that fail together count once.
  absl::Time paused_until_ = absl::InfinitePast();
};

}  // namespace berth::webhooks
