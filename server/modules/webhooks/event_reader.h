#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "berth/store/v1/archive.pb.h"
#include "server/config/event_pattern.h"
#include "server/modules/webhooks/delivery_queue.h"
#include "server/rpc/call.h"
#include "server/rpc/event_kind.h"
#include "storage/archive_table.h"

namespace berth::webhooks {

// Fills a webhook's queue with the archive's events that match its pattern.
class EventReader {
 public:
  EventReader(const Call& call, const std::vector<EventKind>& kinds, EventPattern pattern);

  // Whether the pattern can match any event at all.
  bool may_match() const { return !kinds_.empty(); }
  // Returns false if no event that the queue has yet to read can match. It reads nothing, so a
  // webhook pays nothing for the kinds that its pattern rules out.
  bool HasUnread(const DeliveryQueue& queue) const;

  // Reads as much as one turn may, or until the queue is full. If it fails, as with a cold read,
  // the queue keeps what was read until then.
  absl::Status ReadInto(DeliveryQueue& queue) const;

 private:
  // Returns whether there is budget and room to go on.
  bool ReadRun(const ArchiveEntry& run, DeliveryQueue& queue, int32_t& budget) const;
  absl::Status AddIfMatching(const store::v1::Event& stored, const EventKind& kind, uint64_t number,
                             absl::Time at, DeliveryQueue& queue) const;

  const Call& call_;
  EventPattern pattern_;
  std::vector<EventKind> kinds_;  // Those that the pattern may match.
};

}  // namespace berth::webhooks
