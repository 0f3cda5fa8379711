#include "storage/replication/detach.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "storage/replication/replica.h"
#include "storage/restore.h"

namespace berth {
namespace {

constexpr absl::string_view kUntilLeaseEnds =
    "One that was killed counts as running until its lease ends, in a few seconds";

template <typename Servers>
std::string AddressesIn(const Servers& servers) {
  return absl::StrJoin(servers, ", ", [](std::string* out, const auto& server) {
    absl::StrAppend(out, Printable(server.first));
  });
}

absl::Status CheckNoneRuns(const LogState& log_state) {
  if (log_state.present.empty() && log_state.leader.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the cluster is still running on ",
      log_state.present.empty() ? Printable(log_state.leader) : AddressesIn(log_state.present),
      "; stop every server first. ", kUntilLeaseEnds));
}

absl::Status ApplyWholeLog(Replica& replica, const LogState& log_state) {
  Replica::Progress progress = Replica::kBehind;
  do {
    ASSIGN_OR_RETURN(progress, replica.Follow(log_state));
  } while (progress == Replica::kBehind && replica.position().offset() < log_state.head.offset());
  if (progress != Replica::kNeedsCheckpoint) return absl::OkStatus();
  std::string latest;
  uint64_t highest = replica.position().index();
  for (const auto& [server, synced] : log_state.synced) {
    if (synced.index() <= highest) continue;
    highest = synced.index();
    latest = absl::StrCat(", such as that of ", Printable(server));
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "this store has commit ", replica.position().index(), " of ", log_state.head.index(),
      ", and etcd no longer has those that follow. Detach a store that is further on", latest));
}

// The store is first marked as able to bootstrap the log. If the command is interrupted after the
// log is removed, that mark tells this store from the other replicas, which may lack commits, and
// lets its server start again.
absl::Status RemoveLog(Replica& replica) {
  RETURN_IF_ERROR(replica.SetBootstrapping(true));
  ASSIGN_OR_RETURN(const bool removed, replica.log().Remove(replica.position()));
  if (removed) return absl::OkStatus();
  RETURN_IF_ERROR(replica.SetBootstrapping(false));
  return absl::FailedPreconditionError(
      "a server has started meanwhile, so the log was not removed; stop every server, and run this "
      "again");
}

}  // namespace

absl::StatusOr<Detached> Detach(Store& store, const EtcdLog& log) {
  ASSIGN_OR_RETURN(const std::optional<store::v1::ReplicaMark> mark, Replica::ReadMark(store));
  ASSIGN_OR_RETURN(const LogState log_state, log.ReadState());
  if (!mark) {
    if (!log_state.identity) return Detached{.commit = store.opening_sequence()};
    return absl::FailedPreconditionError(
        absl::StrCat("this store is not a replica, so the log under ", Quote(log.prefix()),
                     " in etcd was left alone; give the --data-dir of one of its servers"));
  }
  RETURN_IF_ERROR(CheckNoneRuns(log_state));
  if (!log_state.identity && !mark->founding()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "etcd has no log under ", Quote(log.prefix()), ", so this store may lack commits. Check ",
        "etcd.endpoints and etcd.prefix. If another store has been detached, use that one. If ",
        "etcd's data is lost, give --without-etcd"));
  }
  Replica replica(store, log, mark->server());
  RETURN_IF_ERROR(replica.Load());
  if (log_state.identity) {
    RETURN_IF_ERROR(ApplyWholeLog(replica, log_state));
    RETURN_IF_ERROR(RemoveLog(replica));
  }
  const uint64_t commit = replica.position().index();
  RETURN_IF_ERROR(Replica::EraseMark(store, commit));
  return Detached{
      .was_replica = true, .commit = commit, .applied = commit - store.opening_sequence()};
}

// A replica mark is void once the store has a write that it does not describe, so writing the edits
// is what detaches the store.
absl::StatusOr<Detached> DetachWithoutLog(Store& store, absl::Time now, bool manual_resume) {
  ASSIGN_OR_RETURN(const std::optional<store::v1::ReplicaMark> mark, Replica::ReadMark(store));
  const uint64_t commit = store.opening_sequence();
  if (!mark) return Detached{.commit = commit};
  RestoreEditor editor(now, manual_resume);
  ASSIGN_OR_RETURN(const Batch revised, editor.ReviseInPlace(store));
  RETURN_IF_ERROR(store.WriteSynced({&revised, 1}, commit + 1));
  RETURN_IF_ERROR(Replica::EraseMark(store, commit + 1));
  return Detached{.was_replica = true, .commit = commit, .cordoned = editor.cordoned()};
}

absl::Status ForgetServer(const EtcdLog& log, const std::string& address) {
  ASSIGN_OR_RETURN(const LogState log_state, log.ReadState());
  if (!log_state.identity) {
    return absl::FailedPreconditionError(absl::StrCat("etcd has no log under ", Quote(log.prefix()),
                                                      "; check etcd.endpoints and etcd.prefix"));
  }
  if (!log_state.synced.contains(address) && !log_state.present.contains(address)) {
    return absl::NotFoundError(
        absl::StrCat("the cluster has no server ", Quote(address), "; it has ",
                     log_state.synced.empty() ? "none" : AddressesIn(log_state.synced)));
  }
  ASSIGN_OR_RETURN(const bool forgotten, log.Forget(address));
  if (forgotten) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("server ", Quote(address), " is running; stop it first. ", kUntilLeaseEnds));
}

}  // namespace berth
