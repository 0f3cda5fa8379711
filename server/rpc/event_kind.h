#pragma once

#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace berth {
namespace v1 {
class Event;
}

struct Call;

// One kind of event that WatchEvents and webhooks can send. A module registers it, and adds its
// events with Transaction::AddEvent.
struct EventKind {
  absl::string_view name;         // It is stored, and watchers choose kinds by it.
  absl::string_view detail_type;  // EventBridge's name for the kind.
  // Sets the event's detail from its stored record. `cluster` is the one that is being watched.
  absl::Status (*show)(const Call& call, const std::string& cluster, absl::string_view record,
                       v1::Event& out);
  // Whether a watcher that chooses no kinds gets it. A new kind must not set this, because existing
  // programs do not expect it.
  bool by_default = false;
  absl::string_view source = "aws.ecs";  // The service that sends such events to EventBridge.
  // If EventBridge has several names for the kind, these are the rest, and `show` sets the one that
  // applies.
  std::span<const absl::string_view> other_detail_types = {};
};

}  // namespace berth
