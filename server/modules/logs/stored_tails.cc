#include "server/modules/logs/stored_tails.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "server/lookup/lookup.h"
#include "server/modules/agents/reports.h"
#include "storage/archive.h"

namespace berth::logs {
namespace {

using agent::v1::ContainerTail;
using agent::v1::TailPiece;
using Responses = std::vector<v1::StreamLogsResponse>;

// The allowance for the task's id, and for each container's name and error.
constexpr size_t kMaxBytesBesideOutput = 2048;

// Removes all but the last `lines` lines. Returns whether there were more.
bool KeepLastLines(ContainerTail& tail, int64_t lines) {
  auto& pieces = *tail.mutable_pieces();
  // The very last byte belongs to the last line, even if it is a newline.
  bool is_last_byte = true;
  for (int index = pieces.size() - 1; index >= 0; --index) {
    std::string& data = *pieces[index].mutable_data();
    for (size_t end = data.size(); end > 0; --end) {
      const bool begins_earlier_line = !std::exchange(is_last_byte, false) && data[end - 1] == '\n';
      if (begins_earlier_line) --lines;
      if (lines > 0) continue;
      data.erase(0, end);
      pieces.DeleteSubrange(0, index);
      return true;
    }
  }
  return false;
}

void AddResponses(ContainerTail& tail, const v1::StreamLogsRequest& request, Responses& responses) {
  const auto add = [&]() -> v1::StreamLogsResponse& {
    responses.emplace_back().set_container(tail.name());
    return responses.back();
  };
  const bool has_enough = request.has_tail() && KeepLastLines(tail, request.tail());
  if (!tail.error().empty()) {
    add().set_notice(
        absl::StrCat("the output of container ", Quote(tail.name()),
                     " could not be kept: ", Excerpt(tail.error(), agents::kMaxAgentErrorBytes)));
  } else if (tail.cut() && !has_enough) {
    size_t bytes = 0;
    for (const TailPiece& piece : tail.pieces()) bytes += piece.data().size();
    add().set_notice(absl::StrCat("earlier output was cut: the server kept the last ",
                                  Counted(static_cast<int64_t>(bytes), "byte"), " of container ",
                                  Quote(tail.name()), ", and its host cannot give the rest"));
  }
  for (TailPiece& piece : *tail.mutable_pieces()) {
    if (piece.data().empty()) continue;
    v1::StreamLogsResponse& response = add();
    response.set_is_stderr(piece.is_stderr());
    response.set_data(std::move(*piece.mutable_data()));
  }
}

absl::Status TryStoreTail(const Call& call, InstanceId from, const agent::v1::TaskTail& tail,
                          size_t bytes_per_container) {
  const std::optional<TaskId> id = TaskId::Parse(tail.task_id());
  if (!id || bytes_per_container == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(const TaskPtr task, FindTask(call, *id));
  if (task == nullptr || task->status != TaskStatus::kStopped || !task->placement ||
      task->placement->instance != from) {
    return absl::OkStatus();
  }
  std::string record = tail.SerializeAsString();
  if (record.size() > (bytes_per_container + kMaxBytesBesideOutput) *
                          task->task_template->definition->container_definitions_size()) {
    return absl::InvalidArgumentError("it is larger than the server asked for");
  }
  ArchiveTable& table = call.archive.Of(kLogTailTable);
  ASSIGN_OR_RETURN(const std::optional<ArchiveEntry> earlier, table.Find(id->ToBytes()));
  if (!earlier) table.Add({table.last_number() + 1, call.now(), id->ToBytes(), std::move(record)});
  return absl::OkStatus();
}

}  // namespace

void StoreTail(const Call& call, InstanceId from, const agent::v1::TaskTail& tail,
               size_t bytes_per_container) {
  if (const absl::Status kept = TryStoreTail(call, from, tail, bytes_per_container); !kept.ok()) {
    Log(LogLevel::kWarning, "a task's last output was not kept",
        {{"task", tail.task_id()}, {"reason", kept.message()}});
  }
}

absl::StatusOr<std::optional<Responses>> ReadStoredTail(const Call& call, TaskId task,
                                                        const v1::StreamLogsRequest& request) {
  ASSIGN_OR_RETURN(std::optional<agent::v1::TaskTail> tail,
                   call.archive.Find(call.state, kLogTailTable, task.ToBytes()));
  if (!tail) return std::nullopt;
  Responses responses;
  for (ContainerTail& container : *tail->mutable_containers()) {
    if (PassesFilter(request.container(), container.name()))
      AddResponses(container, request, responses);
  }
  return responses;
}

}  // namespace berth::logs
