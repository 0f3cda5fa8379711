#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "berth/v1/streams.pb.h"
#include "codec/tree.h"
#include "server/config/event_pattern.h"
#include "server/rpc/arns.h"
#include "server/rpc/event_kind.h"

// Events in the shapes that EventBridge gives them.
namespace berth::webhooks {

// An event of the archive, as its kind shows it.
struct ShownEvent {
  const EventKind& kind;
  std::string id;
  absl::Time at;
  std::string cluster;  // A job's event has the first cluster of its queue, if there is one.
  v1::Event event;
};

struct Envelope {
  Node json;
  // The ARN of the task, instance, service, job or group that the event is about.
  std::string subject;
};

absl::StatusOr<Envelope> EnvelopeOf(const Arns& arns, const ShownEvent& shown);

// Returns false if the pattern can match no event of this kind, so that none need be looked at.
bool MayMatchKind(const Arns& arns, const EventPattern& pattern, const EventKind& kind);

}  // namespace berth::webhooks
