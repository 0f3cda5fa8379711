#include "storage/replication/fenced_store.h"

#include "base/status.h"

namespace berth {

absl::Status FencedStore::WriteSynced(std::span<const Batch> batches, uint64_t /*last_sequence*/) {
  const EtcdLog& log = replica_.log();
  const LogPosition head = replica_.position();
  LogEntry entry{head.term(), options_.term};
  for (const Batch& batch : batches) {
    entry.writes.insert(entry.writes.end(), batch.begin(), batch.end());
  }
  if (entry.writes.empty()) return RetryWhileLeader([&] { return log.Confirm(fence_, head); });

  RETURN_IF_ERROR(RetryWhileLeader([this] {
    return log_bytes() < options_.max_log_bytes / 4 * 5 ? absl::OkStatus()
                                                        : absl::UnavailableError("the log is full");
  }));
  LogPosition end = head;
  end.set_index(head.index() + 1);
  end.set_term(options_.term);
  const std::vector<std::string> parts = EncodeEntry(entry, options_.max_part_bytes);
  for (const std::string& part : parts) {
    const uint64_t offset = end.offset();
    end.set_offset(offset + EtcdLog::SpanOf(part));
    RETURN_IF_ERROR(RetryWhileLeader([&] {
      return log.Append(fence_, head, offset, part, &part == &parts.back() ? &end : nullptr);
    }));
  }
  return replica_.Apply(std::move(entry.writes), end);
}

// An attempt that got no answer may or may not have taken effect. Either a later attempt finds out
// which, or this server stops leading.
absl::Status FencedStore::RetryWhileLeader(absl::FunctionRef<absl::Status()> attempt) const {
  absl::Status status = attempt();
  while (absl::IsUnavailable(status) && options_.keep_trying()) status = attempt();
  return status.ok() ? status : absl::AbortedError(status.message());
}

}  // namespace berth
