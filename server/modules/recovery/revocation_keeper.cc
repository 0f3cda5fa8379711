#include "server/modules/recovery/revocation_keeper.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/log.h"
#include "berth/store/v1/access.pb.h"
#include "protocol/error_cause.h"
#include "scheduler/tasks/admission_queue.h"
#include "server/rpc/call.h"
#include "server/rpc/method.h"

namespace berth::recovery {
namespace {

constexpr absl::string_view kSealingContext = "revocations";
constexpr size_t kMaxSealedBytes = size_t{256} << 10;
// One thread writes to all sockets, and a message to every host at once would hold up replies.
constexpr int kMaxToldPerTurn = 100;
constexpr absl::Duration kRestAfterTelling = absl::Milliseconds(10);

}  // namespace

RevocationKeeper::RevocationKeeper(Transaction& transaction, Outbox& outbox,
                                   SecurityContext& security, keys::Authorizer& authorizer,
                                   joining::HostAuthenticator& host_authenticator,
                                   agents::AgentHub& hub)
    : transaction_(transaction),
      outbox_(outbox),
      security_(security),
      keys_(authorizer.keys()),
      tokens_(host_authenticator.tokens()),
      hub_(hub) {
  keys_.changed.Connect(this, &RevocationKeeper::OnKeysChanged);
  tokens_.revoked.Connect(this, &RevocationKeeper::OnTokenRevoked);
  hub.changes().connected.Connect(this, &RevocationKeeper::OnConnected);
}

absl::Status RevocationKeeper::Start() {
  list_ = Unseal(security_.revocations);
  if (!list_.empty()) {
    sealed_ = security_.revocations;
  } else if (!security_.revocations.empty()) {
    Log(LogLevel::kWarning, "the master key does not open the file of revocations; it is ignored");
  }
  has_started_ = true;
  if (transaction_.state().scheduling_paused()) {
    awaits_hosts_until_ = transaction_.now() + AdmissionQueue::kReconnectGrace;
  }
  Enforce(List(list_));
  OnKeysChanged();
  return absl::OkStatus();
}

absl::Status RevocationKeeper::CheckListIsComplete(const Caller& caller) const {
  if (caller.kind != Caller::kKey || transaction_.now() >= awaits_hosts_until_) {
    return absl::OkStatus();
  }
  int64_t connected = 0;
  for (const auto& [name, cluster] : transaction_.state().clusters()) {
    connected += cluster->totals.connected_instances;
  }
  if (connected > 0 && connected == std::ssize(transaction_.state().instances())) {
    return absl::OkStatus();
  }
  return WithErrorCause(
      absl::UnavailableError("the store was just restored, and its hosts have yet to say which "
                             "keys were revoked since the backup, which takes a few seconds"),
      kKeysUncheckedCause);
}

absl::Status RevocationKeeper::Authorize(const Method& /*method*/, Call& call,
                                         const google::protobuf::Message& /*request*/) {
  return CheckListIsComplete(*call.caller);
}

bool RevocationKeeper::Authorize(const StreamEvent& event) {
  if (event.type != StreamEvent::kMessage) return true;
  // An agent that has joined may still send an access key, and it brings the list.
  const absl::Status verdict =
      event.method->rule.takes_bearer ? absl::OkStatus() : CheckListIsComplete(*event.caller);
  if (!verdict.ok()) event.peer->Close(verdict);
  return verdict.ok();
}

// Before Start has read the file, a new list would replace it.
void RevocationKeeper::OnKeysChanged() {
  if (!has_started_) return;
  List revoked;
  for (const v1::AccessKey* key : keys_.List(/*with_revoked=*/true)) {
    if (!key->has_revoked_at()) continue;
    revoked[key->id()] = absl::ToUnixMicros(absl::FromUnixSeconds(key->revoked_at().seconds()) +
                                            absl::Nanoseconds(key->revoked_at().nanos()));
  }
  Merge(revoked);
}

void RevocationKeeper::OnTokenRevoked(const std::string& id) {
  Merge({{id, absl::ToUnixMicros(transaction_.now())}});
}

void RevocationKeeper::OnConnected(const Instance& instance, const agent::v1::Hello& hello) {
  if (hello.revocations() == sealed_) return;
  const List theirs = Unseal(hello.revocations());
  Merge(theirs);
  Enforce(theirs);
  if (!sealed_.empty()) to_tell_.insert(instance.id);
}

// Whatever this store's master key did not seal counts as an empty list.
RevocationKeeper::List RevocationKeeper::Unseal(const std::string& sealed) {
  if (sealed.empty() || sealed.size() > kMaxSealedBytes) return {};
  const absl::StatusOr<std::string> plain = security_.master_key.Unseal(kSealingContext, sealed);
  store::v1::Revocations record;
  if (!plain.ok() || !record.ParseFromString(*plain)) return {};
  List list;
  for (const store::v1::Revocation& entry : record.entries()) list[entry.id()] = entry.at();
  return list;
}

void RevocationKeeper::Enforce(const List& list) {
  for (const auto& [id, at] : list) {
    const joining::JoinTokens::Record* token = tokens_.Find(id);
    if (token == nullptr && !keys_.IsActive(id)) continue;
    Log(LogLevel::kWarning, "revoked again what a restore had brought back", {{"id", id}});
    security_.Audit({.action = token != nullptr ? "RevokeJoinToken" : "RevokeAccessKey",
                     .subjects = {{token != nullptr ? "token" : "key", id},
                                  {"why", "it was revoked after the backup"}}});
    token != nullptr ? tokens_.Revoke(*token) : keys_.Revoke(id);
  }
}

void RevocationKeeper::Merge(const List& other) {
  List all = list_;
  all.insert(other.begin(), other.end());
  std::vector<std::pair<int64_t, std::string>> by_time;
  for (const auto& [id, at] : all) by_time.emplace_back(at, id);
  std::ranges::sort(by_time);
  store::v1::Revocations record;
  for (const auto& [at, id] : by_time) {
    if (all.size() > kMaxRevocations) {
      all.erase(id);
      continue;
    }
    store::v1::Revocation& entry = *record.add_entries();
    entry.set_id(id);
    entry.set_at(at);
  }
  if (all == list_) return;
  absl::StatusOr<std::string> sealed =
      security_.master_key.Seal(kSealingContext, record.SerializeAsString());
  if (!sealed.ok()) {
    return Log(LogLevel::kError, "cannot seal the list of revocations",
               {{"error", sealed.status().message()}});
  }
  list_ = std::move(all);
  sealed_ = *std::move(sealed);
  // This precedes the reply to the call that revokes, so the file is written by then.
  outbox_.Add([&security = security_, sealed = sealed_] { security.SaveRevocations(sealed); });
  for (const auto& [id, instance] : transaction_.state().instances()) {
    if (instance->connected) to_tell_.insert(id);
  }
}

void RevocationKeeper::AfterScheduling() {
  if (next_due() > transaction_.now()) return;
  if (to_tell_.size() > kMaxToldPerTurn) tell_at_ = transaction_.now() + kRestAfterTelling;
  for (int told = 0; told < kMaxToldPerTurn && !to_tell_.empty(); ++told) {
    const InstanceId id = to_tell_.extract(to_tell_.begin()).value();
    if (hub_.GenerationOf(id) == 0) continue;
    agent::v1::ServerMessage message;
    message.set_revocations(sealed_);
    hub_.Send(id, std::move(message));
  }
}

}  // namespace berth::recovery
