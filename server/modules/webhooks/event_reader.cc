#include "server/modules/webhooks/event_reader.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/crypto.h"
#include "base/status.h"
#include "codec/json.h"
#include "codec/tree.h"
#include "server/modules/webhooks/chat_text.h"
#include "server/modules/webhooks/eventbridge.h"
#include "storage/archive.h"

namespace berth::webhooks {
namespace {

// A turn's work, counted in events that are shown and compared with the pattern. Passing over a
// number of stored events costs about as much as showing one.
constexpr int32_t kReadingBudget = 64;
constexpr int32_t kPassedPerShown = 32;

// Returns a UUID that every server derives alike, at every attempt. A restored store reuses the
// numbers of events, but not with the same times.
std::string EventId(const State& state, uint64_t number, absl::Time at) {
  std::string id =
      Sha256Hex(absl::StrCat(state.meta().store_id(), "/", number, "/", absl::ToUnixMicros(at)));
  id.resize(32);
  id[12] = '4';  // Strict parsers check the version and the variant.
  id[16] = '8';
  for (const size_t dash : {20U, 16U, 12U, 8U}) id.insert(dash, "-");
  return id;
}

}  // namespace

EventReader::EventReader(const Call& call, const std::vector<EventKind>& kinds,
                         EventPattern pattern)
    : call_(call), pattern_(std::move(pattern)) {
  for (const EventKind& kind : kinds) {
    if (MayMatchKind(call.arns, pattern_, kind)) kinds_.push_back(kind);
  }
}

bool EventReader::HasUnread(const DeliveryQueue& queue) const {
  return std::ranges::any_of(kinds_, [&](const EventKind& kind) {
    return call_.archive.LastEventOf(kind.name) >= queue.next_to_read();
  });
}

absl::Status EventReader::ReadInto(DeliveryQueue& queue) const {
  const ArchiveTable& table = call_.archive.Of(kEventTable);
  int32_t budget = kReadingBudget;
  bool going = true;
  RETURN_IF_ERROR(
      table.Scan(queue.next_to_read(), Direction::kForward, [&](const ArchiveEntry& run) {
        going = ReadRun(run, queue, budget);
        return going;
      }));
  // The scan has left out any damaged run at the end, which must not be waited for.
  if (going) queue.PassThrough(table.last_number());
  return absl::OkStatus();
}

bool EventReader::ReadRun(const ArchiveEntry& run, DeliveryQueue& queue, int32_t& budget) const {
  const ArchiveTable& table = call_.archive.Of(kEventTable);
  store::v1::Events stored;
  if (!table.IsSound(run, ParseRecord(run.record, stored))) stored.Clear();
  uint64_t number = run.number - stored.events_size();
  for (const store::v1::Event& event : stored.events()) {
    if (++number < queue.next_to_read()) continue;
    if (budget <= 0 || !queue.has_room()) return false;
    const auto kind = std::ranges::find(kinds_, ViewOf(event).kind, &EventKind::name);
    if (kind != kinds_.end()) {
      --budget;
      table.IsSound(run, AddIfMatching(event, *kind, number, run.at, queue));
    }
    queue.PassThrough(number);
  }
  queue.PassThrough(run.number);
  budget -= 1 + stored.events_size() / kPassedPerShown;
  return budget > 0 && HasUnread(queue);
}

absl::Status EventReader::AddIfMatching(const store::v1::Event& stored, const EventKind& kind,
                                        uint64_t number, absl::Time at,
                                        DeliveryQueue& queue) const {
  const EventView view = ViewOf(stored);
  ShownEvent shown{kind, EventId(call_.state, number, at), at};
  if (!view.clusters.empty()) shown.cluster = std::string(view.clusters.front());
  shown.event.set_detail_type(std::string(kind.detail_type));
  RETURN_IF_ERROR(kind.show(call_, shown.cluster, view.record, shown.event));
  ASSIGN_OR_RETURN(Envelope envelope, EnvelopeOf(call_.arns, shown));
  if (!pattern_.Matches(envelope.json)) return absl::OkStatus();
  queue.Add({.number = number,
             .at = at,
             .id = shown.id,
             .subject = std::move(envelope.subject),
             .eventbridge_body = CompactJson(envelope.json),
             .text_body = absl::StrCat(R"({"text":)",
                                       JsonString(ChatText(shown.event, shown.cluster)), "}")},
            call_.now());
  return absl::OkStatus();
}

}  // namespace berth::webhooks
