#include "server/logs/group_reader.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <map>
#include <optional>

#include "base/status.h"
#include "base/text.h"
#include "server/logs/line_search.h"
#include "server/rpc/errors.h"

namespace berth {
namespace {

// Returns a text by which streams sort in the order that the request asks for.
std::string PositionInListing(const logs::v1::DescribeLogStreamsRequest& request,
                              const LogStream& stream) {
  if (request.order_by() != "LastEventTime") return stream.origin.name();
  return absl::StrFormat("%019d%s", stream.position.last_time(), stream.origin.name());
}

void ShowLogStream(const std::string& group_arn, const LogStream& stream,
                   logs::v1::LogStream& out) {
  out.set_log_stream_name(stream.origin.name());
  out.set_arn(absl::StrCat(group_arn, ":log-stream:", stream.origin.name()));
  out.set_creation_time(stream.origin.created_at() / 1000);
  if (const std::optional<LogBlock> first = stream.BlockFrom(0)) {
    out.set_first_event_timestamp(first->first_time / 1000);
    out.set_last_event_timestamp(stream.position.last_time() / 1000);
    out.set_last_ingestion_time(stream.changed_at / 1000);
  }
}

// Fills a page of GetLogEvents, which has the lines from `begin` up to `end`. A token is the number
// of a line, after "f/" for forward or "b/" for backward.
struct EventPage {
  absl::Status Fill(const LogStore& store, const std::string& key, bool forward) {
    for (uint64_t line = begin;;) {
      ASSIGN_OR_RETURN(const std::optional<FoundLines> found,
                       forward ? search.From(store, key, line) : search.Before(store, key, line));
      if (!found) return absl::OkStatus();
      for (size_t count = 0; count < found->size(); ++count) {
        const size_t index = forward ? count : found->size() - 1 - count;
        bytes += PageBytesOf((*found)[index]);
        if (events.size() == limit || bytes > GroupReader::kMaxBytesPerPage)
          return absl::OkStatus();
        const uint64_t number = found->NumberOf(index);
        if (events.empty() || !forward) begin = number;
        if (events.empty() || forward) end = number + 1;
        ShowLogEvent((*found)[index], found->block, *events.Add());
      }
      line = forward ? found->block.end_line() : found->block.first_line;
    }
  }

  LineSearch search;
  int limit;
  google::protobuf::RepeatedPtrField<logs::v1::OutputLogEvent>& events;
  uint64_t begin;
  uint64_t end = begin;
  size_t bytes = 0;
};

}  // namespace

std::string MessageOf(const LogLine& line) {
  std::string message = line.kind == LineKind::kNotice ? "berth: " : "";
  for (absl::string_view rest = line.without_newline(); !rest.empty();) {
    size_t size = std::ranges::find_if_not(rest, absl::ascii_isascii) - rest.begin();
    if (size == 0) size = PrintableLength(rest);
    absl::StrAppend(&message,
                    size > 0 ? rest.substr(0, size) : absl::CHexEscape(rest.substr(0, 1)));
    rest.remove_prefix(std::max<size_t>(size, 1));
  }
  return message;
}

int64_t MicrosOfMillis(int64_t millis) {
  return std::clamp<int64_t>(millis, 0, INT64_MAX / 1000 - 1) * 1000;
}

absl::Status InvalidLogToken(absl::string_view token) {
  return InvalidParameter("nextToken", Quote(token),
                          " is not from this operation; give one that it returned, or none");
}

void GroupReader::Scan(const LogCatalog& catalog, absl::string_view prefix, absl::string_view from,
                       LogCatalog::Visitor visit) const {
  catalog.ScanNames({group, std::max(prefix, from)}, [&](const LogStream& stream) {
    return stream.origin.group() == group && absl::StartsWith(stream.origin.name(), prefix) &&
           (!Sees(stream) || visit(stream));
  });
}

const LogStream* GroupReader::Find(const LogCatalog& catalog, absl::string_view name) const {
  const LogStream* found = nullptr;
  Scan(catalog, name, "", [&](const LogStream& stream) {
    if (stream.origin.name() == name) found = &stream;
    return false;
  });
  return found;
}

absl::Status GroupReader::DescribeLogStreams(const LogStore& store,
                                             const logs::v1::DescribeLogStreamsRequest& request,
                                             logs::v1::DescribeLogStreamsResponse& response) const {
  std::string after;
  if (!absl::WebSafeBase64Unescape(request.next_token(), &after))
    return InvalidLogToken(request.next_token());
  const size_t limit = request.has_limit() ? request.limit() : kMaxStreamsPerPage;
  const auto precedes = [&](const std::string& left, const std::string& right) {
    return request.descending() ? right < left : left < right;
  };
  const bool is_in_order = !request.descending() && request.order_by() != "LastEventTime";
  store.WithCatalog([&](const LogCatalog& catalog) {
    // It keeps one more than the page, to know whether another page follows.
    std::map<std::string, const LogStream*, decltype(precedes)> first(precedes);
    Scan(catalog, request.log_stream_name_prefix(), is_in_order ? after : "",
         [&](const LogStream& stream) {
           std::string position = PositionInListing(request, stream);
           if (after.empty() || precedes(after, position))
             first.emplace(std::move(position), &stream);
           if (first.size() > limit + 1) first.erase(std::prev(first.end()));
           return !is_in_order || first.size() <= limit;
         });
    if (first.size() > limit) {
      first.erase(std::prev(first.end()));
      response.set_next_token(absl::WebSafeBase64Escape(first.rbegin()->first));
    }
    for (const auto& [position, stream] : first)
      ShowLogStream(arn, *stream, *response.add_log_streams());
  });
  return absl::OkStatus();
}

absl::Status GroupReader::GetLogEvents(const LogStore& store,
                                       const logs::v1::GetLogEventsRequest& request,
                                       logs::v1::GetLogEventsResponse& response) const {
  std::string key;
  uint64_t line = 0;
  store.WithCatalog([&](const LogCatalog& catalog) {
    const LogStream* stream = Find(catalog, request.log_stream_name());
    if (stream == nullptr) return;
    key = stream->key();
    if (!request.start_from_head()) line = stream->position.next_line();
  });
  if (key.empty()) {
    return absl::NotFoundError(absl::StrCat(
        "The specified log stream does not exist. The group ", Quote(group), " has no stream ",
        Quote(request.log_stream_name()), "; one begins when its container starts"));
  }
  bool forward = request.start_from_head();
  if (absl::string_view token = request.next_token(); !token.empty()) {
    forward = absl::ConsumePrefix(&token, "f/");
    if (!(forward || absl::ConsumePrefix(&token, "b/")) || !absl::SimpleAtoi(token, &line))
      return InvalidLogToken(request.next_token());
  }
  EventPage page{
      .search = {.since = MicrosOfMillis(request.start_time()),
                 .until = request.has_end_time() ? MicrosOfMillis(request.end_time()) : INT64_MAX},
      .limit = request.has_limit() ? request.limit() : kMaxEventsPerPage,
      .events = *response.mutable_events(),
      .begin = line};
  RETURN_IF_ERROR(page.Fill(store, key, forward));
  if (!forward) std::reverse(page.events.pointer_begin(), page.events.pointer_end());
  response.set_next_forward_token(absl::StrCat("f/", page.end));
  response.set_next_backward_token(absl::StrCat("b/", page.begin));
  return absl::OkStatus();
}

}  // namespace berth
