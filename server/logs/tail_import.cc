#include "server/logs/tail_import.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/status.h"
#include "base/text.h"
#include "model/state_tables.h"
#include "server/logs/log_names.h"
#include "storage/archive_table.h"

namespace berth {
namespace {

constexpr size_t kTailBytesPerWrite = size_t{8} << 20;

// Every line gets the time at which the tail was stored, since it has none of its own.
LogLines LinesOfTail(const agent::v1::ContainerTail& tail, int64_t time) {
  LogLines lines;
  const std::string name = Quote(tail.name());
  if (!tail.error().empty() || tail.cut()) {
    const std::string notice =
        tail.error().empty() ? absl::StrCat("earlier output was cut: only the end of container ",
                                            name, " was kept\n")
                             : absl::StrCat("the output of container ", name,
                                            " could not be kept: ", Printable(tail.error()), "\n");
    lines.Add({LineKind::kNotice, time, notice});
  }
  for (const agent::v1::TailPiece& piece : tail.pieces()) {
    lines.AddText(piece.is_stderr() ? LineKind::kStderr : LineKind::kStdout, time, piece.data());
  }
  return lines;
}

// Returns nothing if the tail or its task is damaged, or the task has left the history.
absl::StatusOr<std::optional<LogDelivery>> DeliveryOfTail(const ArchiveEntry& entry,
                                                          const ArchiveTable& tasks) {
  ASSIGN_OR_RETURN(const std::optional<ArchiveEntry> stopped, tasks.Find(entry.name));
  const std::optional<TaskId> id = TaskId::FromBytes(entry.name);
  agent::v1::TaskTail tail;
  store::v1::Task task;
  store::v1::Launch launch;
  if (!stopped || !id || !tail.ParseFromString(entry.record) ||
      !task.ParseFromString(stopped->record) || !launch.ParseFromString(task.launch())) {
    return std::nullopt;
  }
  LogDelivery delivery;
  for (const agent::v1::ContainerTail& container : tail.containers()) {
    v1::ContainerDefinition definition;
    definition.set_name(container.name());
    delivery.origins.emplace_back(LogOriginOf(*id, launch, definition))
        .set_created_at(task.created_at());
    agent::v1::LogChunk& chunk = *delivery.batch.add_chunks();
    chunk.set_task_id(id->ToString());
    chunk.set_container(container.name());
    chunk.set_end(true);
    LinesOfTail(container, absl::ToUnixMicros(entry.at)).EncodeTo(chunk);
  }
  return delivery;
}

}  // namespace

absl::Status ImportLogTails(const StoreReader& store, ObjectStore& objects, LogStore& logs,
                            absl::Time now, const std::stop_token& stop) {
  Overlay rows(store);
  ArchiveTable tails(rows, kLogTailTable, {});
  const ArchiveTable tasks(rows, kStoppedTaskTable, {});
  RETURN_IF_ERROR(tails.Load());
  if (tails.bytes() == 0) return absl::OkStatus();
  const std::string mark = absl::StrCat("imported/tails-", tails.last_number());
  if (absl::Status found = objects.Get(mark, std::nullopt).status(); !absl::IsNotFound(found))
    return found;

  // Nothing is trimmed here, and the policy is needed only for the sizes of segments.
  LogPolicy keep_all;
  keep_all.clusters.usual.max_bytes = INT64_MAX;
  for (uint64_t next = 0; next <= tails.last_number();) {
    if (stop.stop_requested()) return absl::CancelledError("the server is stopping");
    std::vector<ArchiveEntry> entries;
    size_t bytes = 0;
    RETURN_IF_ERROR(tails.Scan(next, Direction::kForward, [&](ArchiveEntry& entry) {
      return (bytes += entries.emplace_back(std::move(entry)).record.size()) < kTailBytesPerWrite;
    }));
    if (entries.empty()) break;
    next = entries.back().number + 1;
    std::vector<LogDelivery> deliveries;
    for (const ArchiveEntry& entry : entries) {
      ASSIGN_OR_RETURN(std::optional<LogDelivery> delivery, DeliveryOfTail(entry, tasks));
      if (delivery) deliveries.push_back(*std::move(delivery));
    }
    RETURN_IF_ERROR(logs.Append(deliveries, now).status());
    RETURN_IF_ERROR(logs.Maintain(keep_all, now));
  }
  return objects.Put(mark, "The log tails of the store have been copied here.\n");
}

}  // namespace berth
