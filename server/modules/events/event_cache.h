#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/rpc/call.h"
#include "server/rpc/event_kind.h"

namespace berth::events {

// Returns the cursor that stands for the event with this number.
std::string CursorOf(const State& state, uint64_t number);

// Keeps the events that watchers have lately read, so that each is decoded and shown once however
// many watch it.
class EventCache {
 public:
  struct Event {
    uint64_t number = 0;
    std::string kind;
    std::vector<std::string> clusters;
    std::string record;
    std::optional<std::string> shown;  // An encoded v1::Event, which is empty if it is damaged.
  };
  // One cluster's events from one stored run.
  struct Run {
    std::string cluster;
    uint64_t number = 0;
    absl::Time at;
    std::vector<Event> events;
    size_t bytes = 0;
  };

  explicit EventCache(const Call& call) : call_(call) {}

  // The run has no events if it is damaged or gone. It is valid until the next call.
  absl::StatusOr<Run*> Find(const std::string& cluster, uint64_t number);
  // Requires an event of the run that was found last.
  const std::string& Show(Run& run, Event& event, const EventKind& kind);

  void Clear();
  // Returns the work done since the last call, in events that were shown for the first time.
  int32_t TakeEffort() { return std::exchange(effort_, 0); }

 private:
  const Call& call_;
  std::deque<Run> runs_;  // The oldest is dropped first.
  absl::flat_hash_map<std::pair<std::string, uint64_t>, Run*> by_name_;
  size_t bytes_ = 0;
  int32_t effort_ = 0;
};

}  // namespace berth::events
