#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "berth/v1/streams.pb.h"
#include "server/engine/component.h"
#include "server/engine/outbox.h"
#include "server/engine/registry.h"
#include "server/modules/events/event_cache.h"
#include "server/rpc/call.h"
#include "server/rpc/steps.h"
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

  // Sends the next events to the watchers that are ready for them, as far as a turn allows.
  void AfterCommit() override;

 private:
  struct Watcher {
    StreamPeerPtr peer;
    CallerPtr caller;
    std::string cluster;
    std::vector<EventKind> kinds;
    uint64_t seen = 0;     // The number of the last event that was sent or skipped.
    bool ready = true;     // It has taken all that was sent, and does not wait for the disk.
    bool greeted = false;  // Its first response is sent even if it has no event.
  };

  absl::Status Open(const StreamEvent& event, const v1::WatchEventsRequest& request);
  bool IsBehind(const Watcher& watcher) const;
  // Returns kMore if the events must first be loaded. It closes the stream if it fails otherwise.
  Steps::Progress Serve(Watcher& watcher);
  absl::Status SendNext(Watcher& watcher);
  // Returns the event's kind if the watcher wants the event and may see it, or else null.
  static const EventKind* KindFor(const Watcher& watcher, const EventCache::Event& event);
  void Fail(const StreamPeerPtr& peer, absl::Status status);

  const std::vector<EventKind>& kinds_;
  const Call& call_;
  Outbox& outbox_;
  EventCache cache_{call_};
  std::vector<Watcher> watchers_;
  size_t next_ = 0;     // Who is served first in the next turn.
  int32_t budget_ = 0;  // What is left of this turn's.
};

}  // namespace berth::events
