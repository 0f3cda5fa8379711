#include "server/modules/events/event_watchers.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "model/encoding.h"
#include "server/lookup/lookup.h"
#include "server/rpc/caller.h"
#include "server/rpc/errors.h"

namespace berth::events {
namespace {

// A response ends when it reaches either of these limits.
constexpr uint64_t kMaxEventsPerResponse = 256;
constexpr size_t kMaxBytesPerResponse = size_t{1} << 20;

// A turn's work for all watchers together, counted in events that are shown for the first time.
// Sending this many bytes, or one response, costs about as much as showing one.
constexpr int32_t kBudgetOfTurn = 500;
constexpr size_t kBytesPerUnit = 8192;

absl::Status Expired(absl::string_view cursor, absl::string_view why) {
  return absl::OutOfRangeError(absl::StrCat("cursor: ", Quote(cursor), " ", why,
                                            "; watch without a cursor, then list again"));
}

absl::StatusOr<std::vector<EventKind>> ChooseKinds(std::vector<EventKind> kinds,
                                                   const v1::WatchEventsRequest& request) {
  const auto& names = request.kinds();
  for (const std::string& name : names) {
    if (name == "all" || std::ranges::count(kinds, name, &EventKind::name) > 0) continue;
    std::string choices;
    for (const EventKind& kind : kinds) absl::StrAppend(&choices, kind.name, ", ");
    return InvalidParameter("kinds", Quote(name), " is not a kind of event; use ", choices,
                            "or all");
  }
  if (std::ranges::count(names, "all") > 0) return kinds;
  std::erase_if(kinds, [&](const EventKind& kind) {
    return names.empty() ? !kind.by_default : std::ranges::count(names, kind.name) == 0;
  });
  return kinds;
}

}  // namespace

void EventWatchers::Handle(StreamEvent event) {
  const auto watcher = std::ranges::find(watchers_, event.peer, &Watcher::peer);
  if (event.type == StreamEvent::kMessage) {
    const auto& request = static_cast<const v1::WatchEventsRequest&>(*event.message);
    if (absl::Status status = Open(event, request); !status.ok()) Fail(event.peer, status);
  } else if (watcher != watchers_.end() && event.type == StreamEvent::kDrained) {
    watcher->ready = true;
  } else if (watcher != watchers_.end()) {
    watchers_.erase(watcher);
    if (watchers_.empty()) cache_.Clear();
  }
}

absl::Status EventWatchers::Open(const StreamEvent& event, const v1::WatchEventsRequest& request) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call_, request.cluster()));
  if (watchers_.size() >= kMaxWatchers) {
    return absl::ResourceExhaustedError(
        absl::StrCat("there are already ", kMaxWatchers, " watchers; close one first"));
  }
  const uint64_t last = call_.archive.Of(kEventTable).last_number();
  ASSIGN_OR_RETURN(std::vector<EventKind> kinds, ChooseKinds(kinds_, request));
  Watcher watcher{event.peer, event.caller, cluster->name(), std::move(kinds), last};
  if (!request.cursor().empty()) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(request.cursor(), '-');
    if (!absl::SimpleAtoi(parts.second, &watcher.seen)) {
      return InvalidParameter("cursor", Quote(request.cursor()),
                              " is not a cursor; give one from an earlier response, or none");
    }
    if (request.cursor() != CursorOf(call_.state, watcher.seen) || watcher.seen > last) {
      return Expired(request.cursor(),
                     "is not from this server's store, or is from before its restore");
    }
  }
  watchers_.push_back(std::move(watcher));
  return absl::OkStatus();
}

bool EventWatchers::IsBehind(const Watcher& watcher) const {
  return watcher.ready &&
         (!watcher.greeted || watcher.seen < call_.archive.LastEventIn(watcher.cluster));
}

absl::Time EventWatchers::next_due() const {
  const bool behind =
      std::ranges::any_of(watchers_, [&](const Watcher& watcher) { return IsBehind(watcher); });
  return behind ? absl::InfinitePast() : absl::InfiniteFuture();
}

void EventWatchers::AfterCommit() {
  const uint64_t last = call_.archive.Of(kEventTable).last_number();
  budget_ = kBudgetOfTurn;
  for (size_t first = next_, visited = 0; visited < watchers_.size(); ++visited) {
    const size_t index = (first + visited) % watchers_.size();
    Watcher& watcher = watchers_[index];
    // Other clusters' events are passed over unread, so that their expiry does not end the stream.
    if (watcher.seen >= call_.archive.LastEventIn(watcher.cluster)) watcher.seen = last;
    if (budget_ <= 0 || !IsBehind(watcher)) continue;
    next_ = index + 1;
    const auto later = [&]() -> Steps::Step {
      return [this, peer = watcher.peer] {
        const auto found = std::ranges::find(watchers_, peer, &Watcher::peer);
        return found == watchers_.end() ? Steps::kDone : Serve(*found);
      };
    };
    call_.steps.Start(
        Steps::kOwnFlow, [&] { return Serve(watcher); }, later);
  }
}

Steps::Progress EventWatchers::Serve(Watcher& watcher) {
  watcher.ready = false;
  const absl::Status status = SendNext(watcher);
  budget_ -= 1 + cache_.TakeEffort();
  if (IsColdRead(status)) return Steps::kMore;
  // The watcher stays in the list, never ready again, until its stream has closed.
  if (!status.ok()) Fail(watcher.peer, status);
  return Steps::kDone;
}

absl::Status EventWatchers::SendNext(Watcher& watcher) {
  const ArchiveTable& table = call_.archive.Of(kEventTable);
  if (watcher.seen < table.last_dropped()) {
    return Expired(CursorOf(call_.state, watcher.seen), "is older than the events that are kept");
  }

  // The events are already encoded, so they go into the response's field as bytes.
  auto response = std::make_unique<v1::WatchEventsResponse>();
  auto& encoded = *response->GetReflection()->MutableUnknownFields(response.get());
  uint64_t seen = watcher.seen;
  uint64_t looked_at = 0;
  size_t bytes = 0;
  const auto is_full = [&] {
    return looked_at >= kMaxEventsPerResponse || bytes >= kMaxBytesPerResponse;
  };
  absl::Status failure;
  const auto add_run = [&](uint64_t number) {
    const absl::StatusOr<EventCache::Run*> run = cache_.Find(watcher.cluster, number);
    failure = run.status();
    if (!run.ok()) return false;
    if ((*run)->events.empty()) ++looked_at;
    for (EventCache::Event& event : (*run)->events) {
      if (event.number <= seen) continue;
      if (is_full()) return false;
      ++looked_at;
      seen = event.number;
      const EventKind* kind = KindFor(watcher, event);
      if (kind == nullptr || cache_.Show(**run, event, *kind).empty()) continue;
      encoded.AddLengthDelimited(v1::WatchEventsResponse::kEventsFieldNumber, *event.shown);
      bytes += event.shown->size();
    }
    seen = number;
    return !is_full();
  };
  const std::string label =
      EventLabel(watcher.cluster, watcher.kinds.size() == 1 ? watcher.kinds[0].name : "");
  const absl::Status scanned = table.ScanNumbers(label, seen + 1, Direction::kForward, add_run);
  failure.Update(scanned);
  // What has been read so far is sent, and only a response that could not begin waits for the disk.
  if (!IsColdRead(failure) || seen == watcher.seen) RETURN_IF_ERROR(failure);
  watcher.seen = failure.ok() && !is_full() ? table.last_number() : seen;
  budget_ -= static_cast<int32_t>(bytes / kBytesPerUnit);

  watcher.ready = encoded.empty() && watcher.greeted;
  if (watcher.ready) return absl::OkStatus();
  watcher.greeted = true;
  response->set_cursor(CursorOf(call_.state, watcher.seen));
  outbox_.Add([peer = watcher.peer, response = std::move(response)] { peer->Send(*response); });
  return absl::OkStatus();
}

const EventKind* EventWatchers::KindFor(const Watcher& watcher, const EventCache::Event& event) {
  const auto reaches = [&](const std::string& cluster) {
    return watcher.caller->CanAccess(cluster);
  };
  if (!std::ranges::all_of(event.clusters, reaches)) return nullptr;
  const auto kind = std::ranges::find(watcher.kinds, event.kind, &EventKind::name);
  return kind == watcher.kinds.end() ? nullptr : &*kind;
}

void EventWatchers::Fail(const StreamPeerPtr& peer, absl::Status status) {
  outbox_.Add([peer, status = std::move(status)] { peer->Close(status); });
}

}  // namespace berth::events
