// FilterLogEvents. Events are ordered by their time, their stream and their number, and a token is
// the place in that order at which the next page begins.
//
// The blocks of all streams are searched in the order in which they begin, and the earliest events
// found so far are kept. The page is complete once the next block begins after the last of those.
// So a search of any number of streams holds one block and one page in memory.

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "base/stable_hash.h"
#include "base/status.h"
#include "server/logs/group_reader.h"
#include "server/logs/line_search.h"

namespace berth {
namespace {

// A page ends after this many blocks, even if it is empty, so that no call takes long.
constexpr int kBlocksSearchedPerPage = 2000;
// `aws logs tail --follow` asks only for what is newer than all that it has seen. So while several
// streams are written, a line is held back until the others' lines of the same moment have arrived.
constexpr absl::Duration kSettlingTime = absl::Seconds(1);

struct EventPlace {
  auto operator<=>(const EventPlace&) const = default;

  static std::optional<EventPlace> FromToken(absl::string_view token) {
    std::string text;
    if (!absl::WebSafeBase64Unescape(token, &text)) return std::nullopt;
    const std::vector<std::string> parts = absl::StrSplit(text, ' ');
    EventPlace place;
    if (parts.size() != 3 || !absl::SimpleAtoi(parts[0], &place.time) ||
        !absl::SimpleAtoi(parts[2], &place.line)) {
      return std::nullopt;
    }
    place.key = parts[1];
    return place;
  }
  std::string ToToken() const {
    return absl::WebSafeBase64Escape(absl::StrCat(time, " ", key, " ", line));
  }

  int64_t time = 0;
  std::string key;
  uint64_t line = 0;
};

class GroupSearch {
 public:
  GroupSearch(const LogStore& store, LineSearch search, EventPlace start, size_t limit,
              absl::Time now)
      : store_(store),
        search_(std::move(search)),
        start_(std::move(start)),
        limit_(limit),
        settled_(absl::ToUnixMicros(now - kSettlingTime)) {
    search_.since = std::max(search_.since, start_.time);
  }

  void Add(const LogStream& stream) {
    open_streams_ += stream.position.end() ? 0 : 1;
    Queue(stream, stream.key() == start_.key ? start_.line : 0);
  }

  absl::Status Run(logs::v1::FilterLogEventsResponse& response) {
    for (int searched = 0; !blocks_.empty() && !(end_ && blocks_.begin()->first >= *end_);) {
      auto next = blocks_.extract(blocks_.begin());
      // Blocks that began before the page do not count, or else the next page could be this one.
      if (next.key() > start_ && ++searched > kBlocksSearchedPerPage) {
        end_ = next.key();
        break;
      }
      RETURN_IF_ERROR(Search(next.key(), next.mapped()));
    }
    for (auto& [place, event] : events_) {
      if (!end_ || place < *end_) *response.add_events() = std::move(event.shown);
    }
    if (end_) response.set_next_token(end_->ToToken());
    return absl::OkStatus();
  }

 private:
  struct QueuedBlock {
    LogBlock block;
    std::string stream_name;
  };
  struct Event {
    logs::v1::FilteredLogEvent shown;
    size_t bytes = 0;
  };

  void Queue(const LogStream& stream, uint64_t line) {
    std::optional<LogBlock> block =
        stream.BlockFrom(std::max(line, stream.LineFrom(search_.since)));
    if (!block || block->first_time >= search_.until) return;
    const EventPlace place{block->first_time, stream.key(), std::max(line, block->first_line)};
    blocks_.emplace(place, QueuedBlock{*std::move(block), stream.origin.name()});
  }

  absl::Status Search(const EventPlace& begin, const QueuedBlock& queued) {
    ASSIGN_OR_RETURN(const FoundLines found, search_.In(store_, queued.block, begin.line));
    const bool is_settling = open_streams_ > 1 && queued.block.received_at > settled_;
    EventPlace place = begin;
    for (size_t index = 0; index < found.size(); ++index) {
      place.time = found[index].time;
      place.line = found.NumberOf(index);
      if ((end_ && place >= *end_) || (is_settling && place.time > settled_))
        return absl::OkStatus();
      if (place >= start_) Keep(place, found[index], queued);
    }
    store_.WithCatalog([&](const LogCatalog& catalog) {
      if (const LogStream* stream = catalog.Find(begin.key))
        Queue(*stream, queued.block.end_line());
    });
    return absl::OkStatus();
  }

  void Keep(const EventPlace& place, const LogLine& line, const QueuedBlock& queued) {
    Event& event = events_[place];
    ShowLogEvent(line, queued.block, event.shown);
    event.shown.set_log_stream_name(queued.stream_name);
    event.shown.set_event_id(absl::StrFormat("%018d%020d%018d", place.time,
                                             StableHash<uint64_t>(place.key), place.line));
    bytes_ += event.bytes = PageBytesOf(line);
    while (events_.size() > limit_ || bytes_ > GroupReader::kMaxBytesPerPage) {
      const auto last = events_.extract(std::prev(events_.end()));
      bytes_ -= last.mapped().bytes;
      end_ = last.key();
    }
  }

  const LogStore& store_;
  LineSearch search_;
  const EventPlace start_;
  const size_t limit_;
  const int64_t settled_;
  int open_streams_ = 0;
  std::map<EventPlace, QueuedBlock> blocks_;  // Each stream's next one, by where it begins.
  std::map<EventPlace, Event> events_;
  size_t bytes_ = 0;
  std::optional<EventPlace>
      end_;  // Where the next page begins, once it is known that there is one.
};

}  // namespace

absl::Status GroupReader::FilterLogEvents(const LogStore& store,
                                          const logs::v1::FilterLogEventsRequest& request,
                                          logs::v1::FilterLogEventsResponse& response) const {
  const std::optional<EventPlace> start =
      request.next_token().empty() ? EventPlace() : EventPlace::FromToken(request.next_token());
  if (!start) return InvalidLogToken(request.next_token());
  LineSearch wanted{
      .since = MicrosOfMillis(request.start_time()),
      .until = request.has_end_time() ? MicrosOfMillis(request.end_time()) + 1000 : INT64_MAX};
  ASSIGN_OR_RETURN(wanted.filter, LineFilter::FromTerms("filterPattern", request.filter_pattern()));
  GroupSearch search(store, std::move(wanted), *start,
                     request.has_limit() ? request.limit() : kMaxEventsPerPage, now);
  store.WithCatalog([&](const LogCatalog& catalog) {
    const std::set<std::string> names(request.log_stream_names().begin(),
                                      request.log_stream_names().end());
    for (const std::string& name : names) {
      if (const LogStream* stream = Find(catalog, name)) search.Add(*stream);
    }
    if (!names.empty()) return;
    Scan(catalog, request.log_stream_name_prefix(), "", [&](const LogStream& stream) {
      search.Add(stream);
      return true;
    });
  });
  return search.Run(response);
}

}  // namespace berth
