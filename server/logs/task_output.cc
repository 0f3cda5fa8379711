#include "server/logs/task_output.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/timestamps.h"

namespace berth {
namespace {

// A part ends at the first of these, so that readers take turns and a slow one costs little memory.
constexpr size_t kBytesPerPart = size_t{512} << 10;
constexpr int kBlocksPerPart = 64;

v1::StreamLogsResponse& AddResponse(const std::string& container, TaskOutput::Part& part) {
  part.responses.emplace_back().set_container(container);
  return part.responses.back();
}

}  // namespace

absl::StatusOr<TaskOutput> TaskOutput::For(const v1::StreamLogsRequest& request) {
  RETURN_IF_ERROR(CheckRange("tail", request.tail(), 0, 1'000'000'000));
  if (request.follow() && request.has_until())
    return InvalidParameter("until", "cannot be used with follow; leave one of them out");
  TaskOutput output;
  output.request_ = request;
  output.search_.since = MicrosOf(request.since());
  if (request.has_until()) output.search_.until = MicrosOf(request.until());
  ASSIGN_OR_RETURN(output.search_.filter, LineFilter::FromRegex("grep", request.grep()));
  for (const auto& [container, line] : request.resume()) {
    if (!absl::SimpleAtoi(line, &output.containers_[container].next_line))
      return InvalidParameter("resume", Quote(line),
                              " is not valid; give the nextLine of a response");
  }
  return output;
}

bool TaskOutput::follows() const {
  const auto chosen = containers_.find(request_.container());
  return request_.follow() && (chosen == containers_.end() || !chosen->second.has_end);
}

void TaskOutput::FindContainers(const LogStore& store, Part& part) {
  // A container that starts later is shown from its first line.
  const bool has_tail = request_.has_tail() && !std::exchange(has_begun_, true);
  store.WithCatalog([&](const LogCatalog& catalog) {
    catalog.ScanKeys(task_id(), [&](const LogStream& stream) {
      const LogOrigin& origin = stream.origin;
      if (origin.task_id() != task_id() || origin.cluster() != request_.cluster()) return false;
      if (!request_.container().empty() && origin.container() != request_.container()) return true;
      const auto [entry, is_new] = containers_.try_emplace(origin.container());
      Container& container = entry->second;
      container.has_end = stream.position.end();
      container.is_caught_up = false;
      if (!is_new || !has_tail) return true;
      container.next_line = stream.position.next_line();
      container.lines_to_go_back = request_.tail();
      if (request_.tail() == 0 && follows())
        AddResponse(origin.container(), part).set_next_line(absl::StrCat(container.next_line));
      return true;
    });
  });
}

absl::Status TaskOutput::Advance(const LogStore& store, const std::string& name,
                                 Container& container) const {
  const std::string key = LogStreamKey(task_id(), name);
  if (container.lines_to_go_back > 0) {
    ASSIGN_OR_RETURN(const std::optional<FoundLines> found,
                     search_.Before(store, key, container.next_line));
    const int64_t left = found ? container.lines_to_go_back - std::ssize(*found) : 0;
    if (found) container.next_line = left < 0 ? found->NumberOf(-left) : found->block.first_line;
    container.lines_to_go_back = left;
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(container.found, search_.From(store, key, container.next_line));
  container.next_found = 0;
  container.is_caught_up = !container.found;
  if (container.found) container.next_line = container.found->block.end_line();
  return absl::OkStatus();
}

void TaskOutput::Emit(const std::string& name, Container& container, Part& part) const {
  const LogLine line = (*container.found)[container.next_found];
  const bool is_stderr = line.kind == LineKind::kStderr;
  const v1::StreamLogsResponse* last = part.responses.empty() ? nullptr : &part.responses.back();
  if (line.kind == LineKind::kNotice || last == nullptr || last->data().empty() ||
      last->is_stderr() != is_stderr || last->container() != name) {
    AddResponse(name, part).set_is_stderr(is_stderr);
  }
  v1::StreamLogsResponse& response = part.responses.back();
  *response.mutable_next_line() =
      absl::StrCat(container.found->NumberOf(container.next_found++) + 1);
  if (line.kind == LineKind::kNotice) return response.set_notice(Printable(line.without_newline()));

  // The piece of a line that a search has found is not followed by the rest of that line.
  const bool adds_newline = !line.is_ended() && !search_.filter.takes_all();
  const bool was_mid_line =
      std::exchange(container.is_mid_line[is_stderr ? 1 : 0], !line.is_ended() && !adds_newline);
  std::string& data = *response.mutable_data();
  if (request_.timestamps() && !was_mid_line)
    data += absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ ", absl::FromUnixMicros(line.time),
                             absl::UTCTimeZone());
  absl::StrAppend(&data, line.text, adds_newline ? "\n" : "");
}

absl::StatusOr<TaskOutput::Part> TaskOutput::Read(const LogStore& store) {
  Part part;
  FindContainers(store, part);
  const auto has_line = [](const Container& container) {
    return container.found && container.next_found < container.found->size();
  };
  const auto next_line_of = [](const Container& container) {
    return (*container.found)[container.next_found];
  };
  int blocks = 0;
  for (size_t bytes = 0; bytes < kBytesPerPart;) {
    std::pair<const std::string, Container>* earliest = nullptr;
    for (auto& entry : containers_) {
      Container& container = entry.second;
      while (!has_line(container) && !container.is_caught_up) {
        if (++blocks > kBlocksPerPart) return part;
        RETURN_IF_ERROR(Advance(store, entry.first, container));
      }
      if (has_line(container) && (earliest == nullptr || next_line_of(container).time <
                                                             next_line_of(earliest->second).time)) {
        earliest = &entry;
      }
    }
    part.is_caught_up = earliest == nullptr;
    if (part.is_caught_up) break;
    constexpr size_t kBytesBesideLine = 32;
    bytes += next_line_of(earliest->second).text.size() + kBytesBesideLine;
    Emit(earliest->first, earliest->second, part);
  }
  return part;
}

absl::StatusOr<TaskOutput::Part> TaskOutput::Finish(const TaskOutlook& outlook) const {
  if (!outlook.is_known && containers_.empty()) {
    return EcsError(
        absl::StatusCode::kNotFound, "InvalidParameterException",
        absl::StrCat("task: neither the history nor the log store of cluster ", request_.cluster(),
                     " has the task ", task_id(), "; check its id and its cluster"));
  }
  Part part;
  const auto remark = [&](const std::string& container, const auto&... words) {
    AddResponse(container, part).set_notice(absl::StrCat(words...));
  };
  for (const std::string& name : outlook.started) {
    const auto stored = containers_.find(name);
    if ((!request_.container().empty() && name != request_.container()) ||
        (stored != containers_.end() && stored->second.has_end)) {
      continue;
    }
    if (!outlook.has_stopped) {
      if (outlook.absent_host.empty()) continue;
      remark(name, "the agent of ", outlook.absent_host,
             " is away, so the latest output of container ", Quote(name), " comes when it is back");
    } else if (stored == containers_.end()) {
      remark(name, "the log store has no output of container ", Quote(name),
             ": its retention or size cap has removed it, or the host has not sent it");
    } else {
      remark(name, "the host has not sent the end of the output of container ", Quote(name),
             ", so lines may be missing here");
    }
  }
  return part;
}

}  // namespace berth
