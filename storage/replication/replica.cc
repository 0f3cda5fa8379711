#include "storage/replication/replica.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "storage/data_folder.h"

namespace berth {
namespace {

// This key sorts before every table, so a backup leaves it out.
constexpr char kMarkKey[] = "#replica";

constexpr absl::string_view kToJoinAfresh =
    "To join the cluster, move db/, FORMAT and SEQUENCE out of the data folder";

}  // namespace

absl::StatusOr<std::optional<store::v1::ReplicaMark>> Replica::ReadMark(const StoreReader& store) {
  ASSIGN_OR_RETURN(const std::optional<std::string> row, store.Get(kMarkKey));
  if (!row) return std::nullopt;
  store::v1::ReplicaMark mark;
  if (!mark.ParseFromString(*row)) return absl::DataLossError("its place in the log is unreadable");
  if (mark.position().index() != store.opening_sequence()) return std::nullopt;
  return mark;
}

absl::Status Replica::EraseMark(Store& store, uint64_t sequence) {
  const Batch batch{{kMarkKey, std::nullopt}};
  return store.WriteSynced({&batch, 1}, sequence);
}

absl::Status Replica::Load() {
  ASSIGN_OR_RETURN(const std::optional<store::v1::ReplicaMark> mark, ReadMark(store_));
  const MutexLock lock(mutex_);
  position_ = mark ? mark->position() : LogPosition();
  position_.set_index(store_.opening_sequence());
  log_id_ = mark ? std::optional(mark->log()) : std::nullopt;
  bootstrapping_ = mark && mark->founding();
  former_server_ = mark && mark->server() != server_ ? mark->server() : "";
  decoder_ = {};
  read_to_ = position_.offset();
  return absl::OkStatus();
}

absl::Status Replica::CheckMayBootstrap() const {
  if (!log_id_ || bootstrapping_ || position().index() == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "etcd has no log under ", Quote(log_.prefix()),
      ", but this store has followed one to commit ", position().index(),
      ". Check etcd.endpoints and etcd.prefix. If etcd's data is lost, run ",
      "`berth store detach --without-etcd` on the store with the highest commit, and start its ",
      "server first. ", kToJoinAfresh));
}

// A store with data is marked before the log is created, so that after a crash it can either try
// again or be recognised as part of the log. Such a log begins at offset 1, so that empty stores
// see that they need a checkpoint.
absl::Status Replica::Bootstrap(uint64_t id, const std::string& master_key_check) {
  RETURN_IF_ERROR(CheckMayBootstrap());
  LogPosition start = position();
  if (start.index() > 0 && !bootstrapping_) {
    log_id_ = id;
    start.set_offset(1);
    start.set_term(id);
    read_to_ = start.offset();
    RETURN_IF_ERROR(Commit({}, start, /*bootstrapping=*/true));
  }
  store::v1::LogIdentity identity;
  identity.set_id(bootstrapping_ ? *log_id_ : id);
  identity.set_store_format(kFormatVersion);
  identity.set_master_key_check(master_key_check);
  return log_.Bootstrap(identity, start);
}

absl::Status Replica::CheckBelongs(const LogState& log_state) const {
  if (log_state.identity->store_format() > kFormatVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat("the log in etcd has format ", log_state.identity->store_format(),
                     ", from a newer version of Berth; this one reads up to format ",
                     kFormatVersion, ". Nothing was changed. Run the newer version"));
  }
  if (position().index() == 0 || log_id_ == log_state.identity->id()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "this store has data that is not from the log under ", Quote(log_.prefix()),
      " in etcd, so nothing was changed. To make it a cluster's data, give an unused etcd.prefix, ",
      "and start this server before the others. ", kToJoinAfresh));
}

absl::StatusOr<Replica::Progress> Replica::Follow(const LogState& log_state) {
  RETURN_IF_ERROR(CheckBelongs(log_state));
  log_id_ = log_state.identity->id();
  LogPosition reached = position();
  if (reached.SerializeAsString() == log_state.head.SerializeAsString()) return kCaughtUp;
  if (reached.offset() >= log_state.head.offset()) {
    // The log may only have been read before a checkpoint was copied, or before this server's own
    // last entry, so it is read again.
    ASSIGN_OR_RETURN(const LogState fresh, log_.ReadState());
    if (fresh.head.offset() > log_state.head.offset()) return kBehind;
    return Diverged(absl::StrCat("it ends at another commit ", log_state.head.index()));
  }
  const absl::StatusOr<std::vector<std::string>> parts =
      log_.Read(read_to_, std::min(log_state.head.offset(), read_to_ + kMaxStepBytes));
  if (absl::IsOutOfRange(parts.status())) return kNeedsCheckpoint;
  if (absl::IsDataLoss(parts.status())) return Diverged(parts.status().message());
  RETURN_IF_ERROR(parts.status());

  Batch writes;
  for (const std::string& part : *parts) {
    read_to_ += EtcdLog::SpanOf(part);
    absl::StatusOr<std::optional<LogEntry>> entry = decoder_.Add(part);
    if (!entry.ok()) return Diverged(entry.status().message());
    if (!entry->has_value()) continue;
    if ((*entry)->previous_term != reached.term()) return Diverged("it has another history");
    std::ranges::move((*entry)->writes, std::back_inserter(writes));
    reached.set_index(reached.index() + 1);
    reached.set_offset(read_to_);
    reached.set_term((*entry)->term);
  }
  if (!writes.empty()) RETURN_IF_ERROR(Commit(std::move(writes), reached, /*bootstrapping=*/false));
  return reached.offset() == log_state.head.offset() ? kCaughtUp : kBehind;
}

absl::Status Replica::Apply(Batch writes, const LogPosition& reached) {
  read_to_ = reached.offset();
  return Commit(std::move(writes), reached, /*bootstrapping=*/false);
}

LogPosition Replica::position() const {
  const MutexLock lock(mutex_);
  return position_;
}

absl::Status Replica::Commit(Batch writes, const LogPosition& reached, bool bootstrapping) {
  store::v1::ReplicaMark mark;
  mark.set_log(*log_id_);
  *mark.mutable_position() = reached;
  mark.set_server(server_);
  mark.set_founding(bootstrapping);
  writes.push_back({kMarkKey, mark.SerializeAsString()});
  RETURN_IF_ERROR(store_.WriteSynced({&writes, 1}, reached.index()));
  bootstrapping_ = bootstrapping;
  const MutexLock lock(mutex_);
  position_ = reached;
  return absl::OkStatus();
}

absl::Status Replica::Diverged(absl::string_view how) const {
  return absl::FailedPreconditionError(absl::StrCat(
      "the log in etcd does not go on from this store's commit ", position().index(), ": ", how,
      ". If etcd was restored from a snapshot, it has forgotten commits: stop every server, run ",
      "`berth store detach --without-etcd` on the store with the highest commit, and start its ",
      "server first, with an unused etcd.prefix. ", kToJoinAfresh));
}

}  // namespace berth
