#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "berth/v1/streams.pb.h"
#include "server/engine/component.h"
#include "server/engine/outbox.h"
#include "server/engine/registry.h"
#include "server/rpc/call.h"
#include "server/rpc/stream.h"
#include "storage/archive.h"

namespace berth::events {

// Serves WatchEvents. A watcher is only a position in the archive's events, and gets its next
// response when it has taken the previous one, so a watcher that never reads costs nothing.
class EventWatchers final : public Component {
 public:
  static constexpr size_t kMaxWatchers = 1024;

  EventWatchers(const Registry& registry, const Call& call, Outbox& outbox)
      : kinds_(registry.event_kinds()), call_(call), outbox_(outbox) {}

  void Handle(StreamEvent event);

  absl::Time next_due() const override;

  // Sends the next events to each watcher that is ready for them.
  void AfterCommit() override;

 private:
  struct Watcher {
    StreamPeerPtr peer;
    CallerPtr caller;
    std::string cluster;
    std::vector<EventKind> kinds;
    uint64_t seen = 0;  // The number of the last event that was sent or skipped.
    bool ready = false;
  };

  absl::Status Open(const StreamEvent& event, const v1::WatchEventsRequest& request);
  bool IsBehind(const Watcher& watcher) const;
  absl::Status SendNext(Watcher& watcher, bool even_if_empty);
  // Returns the event's kind if the watcher wants the event and may see it, or else null.
  static const EventKind* KindFor(const Watcher& watcher, const EventView& event);
  std::string Cursor(uint64_t number) const;
  void Fail(const StreamPeerPtr& peer, absl::Status status);

  const std::vector<EventKind>& kinds_;
  const Call& call_;
  Outbox& outbox_;
  std::vector<Watcher> watchers_;
};

}  // namespace berth::events
