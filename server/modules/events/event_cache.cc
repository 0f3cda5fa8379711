#include "server/modules/events/event_cache.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "base/status.h"
#include "berth/store/v1/archive.pb.h"
#include "berth/v1/streams.pb.h"
#include "server/rpc/timestamps.h"
#include "storage/archive.h"

namespace berth::events {
namespace {

constexpr size_t kMaxCachedBytes = size_t{16} << 20;
// Reading this many stored events costs about as much as showing one.
constexpr int32_t kReadPerShown = 16;

}  // namespace

std::string CursorOf(const State& state, uint64_t number) {
  // A restored store reuses event numbers, so it must refuse cursors from before the restore.
  const store::v1::Meta& meta = state.meta();
  const std::string restore = meta.has_restore() ? absl::StrCat(".", meta.restore().epoch()) : "";
  return absl::StrCat(meta.store_id().substr(0, 8), restore, "-", number);
}

absl::StatusOr<EventCache::Run*> EventCache::Find(const std::string& cluster, uint64_t number) {
  if (const auto known = by_name_.find(std::pair(cluster, number)); known != by_name_.end())
    return known->second;
  const ArchiveTable& table = call_.archive.Of(kEventTable);
  ASSIGN_OR_RETURN(const std::optional<ArchiveEntry> entry, table.Read(number));
  store::v1::Events stored;
  if (entry && !table.IsSound(*entry, ParseRecord(entry->record, stored))) stored.Clear();
  effort_ += 1 + stored.events_size() / kReadPerShown;

  for (; bytes_ > kMaxCachedBytes; runs_.pop_front()) {
    bytes_ -= runs_.front().bytes;
    by_name_.erase(std::pair(runs_.front().cluster, runs_.front().number));
  }
  Run& run =
      runs_.emplace_back(Run{cluster, number, entry ? entry->at : absl::Time(), {}, sizeof(Run)});
  for (uint64_t next = number - stored.events_size();
       const store::v1::Event& event : stored.events()) {
    ++next;
    const EventView view = ViewOf(event);
    if (std::ranges::count(view.clusters, cluster) == 0) continue;
    run.events.push_back({next,
                          std::string(view.kind),
                          {view.clusters.begin(), view.clusters.end()},
                          std::string(view.record)});
    run.bytes += sizeof(Event) + view.record.size();
  }
  bytes_ += run.bytes;
  return by_name_[std::pair(cluster, number)] = &run;
}

const std::string& EventCache::Show(Run& run, Event& event, const EventKind& kind) {
  if (event.shown) return *event.shown;
  ++effort_;
  v1::Event shown;
  shown.set_detail_type(std::string(kind.detail_type));
  const absl::Status status = kind.show(call_, run.cluster, event.record, shown);
  if (!call_.archive.Of(kEventTable).IsSound({.number = run.number}, status))
    return event.shown.emplace();
  shown.set_cursor(CursorOf(call_.state, event.number));
  SetTime(run.at, *shown.mutable_time());
  event.shown = shown.SerializeAsString();
  run.bytes += event.shown->size();
  bytes_ += event.shown->size();
  return *event.shown;
}

void EventCache::Clear() {
  runs_.clear();
  by_name_.clear();
  bytes_ = 0;
}

}  // namespace berth::events
