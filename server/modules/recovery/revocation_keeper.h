#pragma once

#include <cstdint>
#include <string>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/time/time.h"
#include "server/auth/security_context.h"
#include "server/engine/outbox.h"
#include "server/modules/agents/agent_hub.h"
#include "server/modules/joining/host_authenticator.h"
#include "server/modules/keys/authorizer.h"
#include "server/rpc/caller.h"

namespace berth::recovery {

// Keeps revoked access keys and join tokens revoked through a restore, on the engine's thread.
//
// The list of their ids is sealed under the master key, and kept outside the store: in a file
// beside the key files, and by every agent, which returns it in its Hello. The server revokes
// whatever any copy names, and hands out the union of all the copies. So a host can neither add to
// the list, for want of the key, nor take from it by returning an old copy.
//
// The file may be as old as the backup. So a restored server accepts no access key until its hosts
// are back, or have had a few seconds to come.
class RevocationKeeper final : public Component, public Interceptor {
 public:
  static constexpr size_t kMaxRevocations = 1000;  // The list has only the latest.

  RevocationKeeper(Transaction& transaction, Outbox& outbox, SecurityContext& security,
                   keys::Authorizer& authorizer, joining::HostAuthenticator& host_authenticator,
                   agents::AgentHub& hub);

  absl::Status Start() override;
  // Sends the list to some of the agents that lack it.
  void AfterScheduling() override;
  absl::Time next_due() const override {
    return to_tell_.empty() ? absl::InfiniteFuture() : tell_at_;
  }

  absl::Status Authorize(const Method& method, Call& call,
                         const google::protobuf::Message& request) override;
  bool Authorize(const StreamEvent& event) override;

 private:
  using List = absl::btree_map<std::string, int64_t>;  // When each id was revoked.

  absl::Status CheckListIsComplete(const Caller& caller) const;
  void OnKeysChanged();
  void OnTokenRevoked(const std::string& id);
  void OnConnected(const Instance& instance, const agent::v1::Hello& hello);
  List Unseal(const std::string& sealed);
  void Enforce(const List& list);
  void Merge(const List& other);

  Transaction& transaction_;
  Outbox& outbox_;
  SecurityContext& security_;
  keys::KeyRing& keys_;
  joining::JoinTokens& tokens_;
  agents::AgentHub& hub_;
  bool has_started_ = false;
  absl::Time awaits_hosts_until_ = absl::InfinitePast();
  List list_;
  std::string sealed_;  // This is `list_`, or empty while that is.
  absl::btree_set<InstanceId> to_tell_;
  absl::Time tell_at_ = absl::InfinitePast();
};

}  // namespace berth::recovery
