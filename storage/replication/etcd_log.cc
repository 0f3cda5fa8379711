#include "storage/replication/etcd_log.h"

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/text.h"
#include "storage/replication/log_keys.h"

namespace berth {
namespace {

using etcd::v1::Condition;
using etcd::v1::Row;
using etcd::v1::TxnResponse;
using log_keys::kFloor;
using log_keys::kHead;
using log_keys::kIdentity;
using log_keys::kLeader;
using log_keys::kParts;
using log_keys::kPresent;
using log_keys::kServers;
using log_keys::Part;

// Builds an etcd transaction on the keys under one prefix: first the conditions, then the
// operations to run if they hold, and after Otherwise those to run if they do not.
class Txn {
 public:
  explicit Txn(const std::string& prefix) : prefix_(prefix) {}

  Txn& IfAbsent(absl::string_view key) { return IfCreatedAt(key, 0); }
  Txn& IfHeld(Fence fence) { return IfCreatedAt(kLeader, static_cast<int64_t>(fence)); }
  Txn& IfEquals(absl::string_view key, const std::string& value) {
    Add(key, Condition::TARGET_VALUE).set_value(value);
    return *this;
  }

  Txn& Put(absl::string_view key, const std::string& value, int64_t lease = 0) {
    etcd::v1::Put& put = *Next().mutable_put();
    put.set_key(absl::StrCat(prefix_, key));
    put.set_value(value);
    put.set_lease(lease);
    return *this;
  }
  // These two take one key, or those from it up to `end`.
  Txn& Get(absl::string_view key, absl::string_view end = {}) {
    return Span(key, end, *Next().mutable_get());
  }
  Txn& Erase(absl::string_view key, absl::string_view end = {}) {
    return Span(key, end, *Next().mutable_erase());
  }

  // These two take all the keys that begin with `folder`.
  Txn& GetAll(absl::string_view folder) { return Get(folder, EndOf(folder)); }
  Txn& EraseAll(absl::string_view folder) { return Erase(folder, EndOf(folder)); }

  Txn& Otherwise() {
    operations_ = request_.mutable_otherwise();
    return *this;
  }

  absl::StatusOr<TxnResponse> On(Etcd& etcd) const {
    ASSIGN_OR_RETURN(TxnResponse response, etcd.Transact(request_));
    if (response.results_size() ==
        (response.held() ? request_.then_size() : request_.otherwise_size())) {
      return response;
    }
    return absl::UnavailableError("the answer is not etcd's");
  }

 private:
  static std::string EndOf(absl::string_view folder) {
    std::string end(folder);
    ++end.back();
    return end;
  }

  Txn& IfCreatedAt(absl::string_view key, int64_t revision) {
    Add(key, Condition::TARGET_CREATION).set_creation(revision);
    return *this;
  }

  Condition& Add(absl::string_view key, Condition::Target target) {
    Condition& condition = *request_.add_conditions();
    condition.set_key(absl::StrCat(prefix_, key));
    condition.set_target(target);
    return condition;
  }

  etcd::v1::Operation& Next() { return *operations_->Add(); }

  Txn& Span(absl::string_view key, absl::string_view end, etcd::v1::KeyRange& range) {
    range.set_key(absl::StrCat(prefix_, key));
    if (!end.empty()) range.set_end(absl::StrCat(prefix_, end));
    return *this;
  }

  const std::string& prefix_;
  etcd::v1::TxnRequest request_;
  google::protobuf::RepeatedPtrField<etcd::v1::Operation>* operations_ = request_.mutable_then();
};

const auto& RowsOf(const TxnResponse& response, int operation) {
  return response.results(operation).found().rows();
}

// Returns an empty string if the key is absent.
std::string ValueOf(const TxnResponse& response, int operation) {
  return RowsOf(response, operation).empty() ? "" : RowsOf(response, operation)[0].value();
}

absl::Status Foreign(const Row& row) {
  return absl::DataLossError(absl::StrCat("etcd's key ", Quote(row.key()),
                                          " holds something that Berth did not write; give an "
                                          "etcd.prefix that nothing else uses"));
}

absl::Status Decode(const Row& row, google::protobuf::Message& message) {
  return message.ParseFromString(row.value()) ? absl::OkStatus() : Foreign(row);
}

absl::StatusOr<uint64_t> FloorIn(const TxnResponse& response, int operation) {
  uint64_t floor = 0;
  for (const Row& row : RowsOf(response, operation)) {
    if (!absl::SimpleAtoi(row.value(), &floor)) return Foreign(row);
  }
  return floor;
}

absl::Status Deposed() { return absl::AbortedError("this server no longer leads"); }

}  // namespace

absl::StatusOr<LogState> EtcdLog::ReadState() const {
  Txn txn(prefix_);
  txn.Get(kIdentity).Get(kHead).Get(kFloor).Get(kLeader).GetAll(kServers).GetAll(kPresent);
  ASSIGN_OR_RETURN(const TxnResponse response, txn.On(etcd_));
  LogState log_state{.revision = response.header().revision(), .leader = ValueOf(response, 3)};
  for (const Row& row : RowsOf(response, 0))
    RETURN_IF_ERROR(Decode(row, log_state.identity.emplace()));
  for (const Row& row : RowsOf(response, 1)) RETURN_IF_ERROR(Decode(row, log_state.head));
  ASSIGN_OR_RETURN(log_state.floor, FloorIn(response, 2));
  for (const Row& row : RowsOf(response, 4)) {
    RETURN_IF_ERROR(
        Decode(row, log_state.synced[row.key().substr(prefix_.size() + kServers.size())]));
  }
  for (const Row& row : RowsOf(response, 5)) {
    RETURN_IF_ERROR(
        Decode(row, log_state.present[row.key().substr(prefix_.size() + kPresent.size())]));
  }
  return log_state;
}

absl::Status EtcdLog::Bootstrap(const store::v1::LogIdentity& identity,
                                const LogPosition& start) const {
  return Txn(prefix_)
      .IfAbsent(kIdentity)
      .Put(kIdentity, identity.SerializeAsString())
      .Put(kHead, start.SerializeAsString())
      .Put(kFloor, absl::StrCat(start.offset()))
      .EraseAll(kServers)
      .On(etcd_)
      .status();
}

absl::StatusOr<bool> EtcdLog::Remove(const LogPosition& head) const {
  Txn txn(prefix_);
  txn.IfAbsent(kLeader).IfEquals(kHead, head.SerializeAsString());
  txn.Erase(kIdentity).Erase(kHead).Erase(kFloor).EraseAll(kServers).EraseAll(kParts);
  ASSIGN_OR_RETURN(const TxnResponse response, txn.Otherwise().Get(kIdentity).On(etcd_));
  return response.held() || RowsOf(response, 0).empty();
}

absl::StatusOr<bool> EtcdLog::Announce(const std::string& server,
                                       const store::v1::ServerPresence& presence,
                                       int64_t lease) const {
  const std::string key = absl::StrCat(kPresent, server);
  const std::string value = presence.SerializeAsString();
  ASSIGN_OR_RETURN(
      const TxnResponse response,
      Txn(prefix_).IfAbsent(key).Put(key, value, lease).Otherwise().Get(key).On(etcd_));
  if (response.held() || ValueOf(response, 0) != value) return response.held();
  // This process wrote the key, but perhaps under a lease that it has since given up.
  ASSIGN_OR_RETURN(const TxnResponse moved,
                   Txn(prefix_).IfEquals(key, value).Put(key, value, lease).On(etcd_));
  if (moved.held()) return true;
  return absl::UnavailableError("this server's earlier lease has only just ended");
}

absl::Status EtcdLog::Report(const std::string& server, const store::v1::ServerPresence& presence,
                             const LogPosition& synced) const {
  return Txn(prefix_)
      .IfEquals(absl::StrCat(kPresent, server), presence.SerializeAsString())
      .Put(absl::StrCat(kServers, server), synced.SerializeAsString())
      .On(etcd_)
      .status();
}

absl::StatusOr<bool> EtcdLog::Forget(const std::string& server) const {
  ASSIGN_OR_RETURN(const TxnResponse response, Txn(prefix_)
                                                   .IfAbsent(absl::StrCat(kPresent, server))
                                                   .Erase(absl::StrCat(kServers, server))
                                                   .On(etcd_));
  return response.held();
}

// The winner erases any parts beyond the head, which a leader leaves if it is deposed in the middle
// of an entry. A server that finds its own address in the leader's key cannot tell whether it has
// already led under that fence, so it must not use it.
absl::StatusOr<std::optional<Fence>> EtcdLog::Campaign(const std::string& server, int64_t lease,
                                                       const LogPosition& head) const {
  ASSIGN_OR_RETURN(const TxnResponse response, Txn(prefix_)
                                                   .IfAbsent(kLeader)
                                                   .IfEquals(kHead, head.SerializeAsString())
                                                   .Put(kLeader, server, lease)
                                                   .Erase(Part(head.offset()), Part(UINT64_MAX))
                                                   .Otherwise()
                                                   .Get(kLeader)
                                                   .On(etcd_));
  if (response.held()) return Fence{response.header().revision()};
  if (ValueOf(response, 0) != server) return std::nullopt;
  return absl::UnavailableError("an earlier attempt took the lead, and its answer was lost");
}

// etcd answers a transaction that only compares from one member's copy, which can be stale. The
// read makes it ask a quorum.
absl::Status EtcdLog::Confirm(Fence fence, const LogPosition& head) const {
  ASSIGN_OR_RETURN(
      const TxnResponse response,
      Txn(prefix_).IfHeld(fence).IfEquals(kHead, head.SerializeAsString()).Get(kHead).On(etcd_));
  return response.held() ? absl::OkStatus() : Deposed();
}

// If an earlier attempt did commit the entry, this one fails its test of the head, and reads back a
// head that no other leader could have written.
absl::Status EtcdLog::Append(Fence fence, const LogPosition& head, uint64_t offset,
                             const std::string& part, const LogPosition* new_head) const {
  Txn txn(prefix_);
  txn.IfHeld(fence).IfEquals(kHead, head.SerializeAsString()).Put(Part(offset), part);
  if (new_head != nullptr) txn.Put(kHead, new_head->SerializeAsString());
  ASSIGN_OR_RETURN(const TxnResponse response, txn.Otherwise().Get(kHead).On(etcd_));
  const bool done = response.held() ||
                    (new_head != nullptr && ValueOf(response, 0) == new_head->SerializeAsString());
  return done ? absl::OkStatus() : Deposed();
}

// Comparing the old floor stops an earlier attempt that etcd applies late from lowering it again.
absl::StatusOr<int64_t> EtcdLog::Trim(Fence fence, uint64_t old_floor, uint64_t floor) const {
  ASSIGN_OR_RETURN(const TxnResponse response, Txn(prefix_)
                                                   .IfHeld(fence)
                                                   .IfEquals(kFloor, absl::StrCat(old_floor))
                                                   .Erase(Part(0), Part(floor))
                                                   .Put(kFloor, absl::StrCat(floor))
                                                   .Otherwise()
                                                   .Get(kLeader)
                                                   .On(etcd_));
  if (response.held()) return response.header().revision();
  const auto& leader = RowsOf(response, 0);
  if (leader.empty() || Fence{leader[0].creation()} != fence) return Deposed();
  return absl::UnavailableError("an earlier attempt trimmed the log, and its answer was lost");
}

absl::StatusOr<std::vector<std::string>> EtcdLog::Read(uint64_t from, uint64_t to) const {
  ASSIGN_OR_RETURN(TxnResponse response,
                   Txn(prefix_).Get(kFloor).Get(Part(from), Part(to)).On(etcd_));
  ASSIGN_OR_RETURN(const uint64_t floor, FloorIn(response, 0));
  if (from < floor) return absl::OutOfRangeError("that part of the log has been trimmed");
  std::vector<std::string> parts;
  for (Row& row : *response.mutable_results(1)->mutable_found()->mutable_rows()) {
    if (row.key() != prefix_ + Part(from)) break;
    from += SpanOf(row.value());
    parts.push_back(std::move(*row.mutable_value()));
  }
  if (from < to) return absl::DataLossError(absl::StrCat("no part of it begins at offset ", from));
  return parts;
}

}  // namespace berth
