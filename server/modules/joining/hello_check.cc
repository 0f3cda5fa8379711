#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/crypto.h"
#include "base/status.h"
#include "base/text.h"
#include "codec/tree.h"
#include "scheduler/scaling/scaler.h"
#include "server/modules/joining/host_authenticator.h"
#include "server/modules/joining/registration.h"
#include "server/rpc/caller.h"

// These rules decide whether a Hello is accepted. An error's message is for the host's operator,
// and UNAVAILABLE means that a later attempt may succeed.
namespace berth::joining {
namespace {

using absl::StrCat;
using agent::v1::Dismissal;

constexpr absl::string_view kGetToken =
    "; give the agent a BERTH_JOIN_TOKEN from `berth token create`";

template <typename... Pieces>
absl::Status Refuse(const Pieces&... why) {
  return absl::UnauthenticatedError(StrCat(why...));
}

}  // namespace

class HostAuthenticator::HelloCheck {
 public:
  HelloCheck(HostAuthenticator& authenticator, const Caller& caller, const agent::v1::Hello& hello,
             InstanceId id)
      : authenticator_(authenticator),
        state_(authenticator.state_),
        now_(authenticator.transaction_.now()),
        caller_(caller),
        hello_(hello),
        id_(id),
        instance_(state_.FindInstance(id)),
        record_(authenticator.hosts_.Find(id)),
        machine_(state_.FindMachine(hello.host_id())) {}

  JoinVerdict Run() && {
    const absl::Status status =
        caller_.kind == Caller::kAnyone ? OnOpenServer() : OnSecuredServer();
    if (status.ok()) return std::move(verdict_);
    // An agent that may have tasks must keep running and retrying, to look after them. Any other
    // agent is told to exit, so that its operator sees the error.
    const bool may_have_tasks = !hello_.credential().empty() || !hello_.store_id().empty();
    Dismissal refusal;
    refusal.set_reason(may_have_tasks || absl::IsUnavailable(status)
                           ? Dismissal::REASON_WRONG_SERVER
                           : Dismissal::REASON_INVALID);
    refusal.set_message(std::string(status.message()));
    return {.refusal = std::move(refusal)};
  }

 private:
  // Anybody may join an open server. A launched machine must still show its token, because the
  // scaler terminates a machine according to what its instance does, so a mix-up is costly.
  absl::Status OnOpenServer() {
    verdict_.renew_at = absl::InfiniteFuture();
    if (instance_ != nullptr || !IsLaunchedMachine()) return absl::OkStatus();
    return CheckMachineToken();
  }

  absl::Status OnSecuredServer() {
    if (hello_.host_key().size() != kHostKeyBytes) {
      return Refuse("the host key is not ", kHostKeyBytes,
                    " bytes long; give this agent an empty --state-dir");
    }
    verdict_.key_digest = Sha256(hello_.host_key());
    if (record_ != nullptr && !EqualInConstantTime(record_->key_digest(), verdict_.key_digest)) {
      if (hello_.has_takeover()) return CheckTakeover();
      if (!TookOverAfterBackup()) {
        return Refuse(
            "the instance id belongs to another host; give this agent an empty --state-dir");
      }
    }
    if (record_ != nullptr && record_->deregistered_at() != 0) {
      verdict_.refusal = DeregisteredDismissal();
      return absl::OkStatus();
    }
    const absl::Status membership = CheckMembership();
    if (membership.ok()) return absl::OkStatus();
    if (hello_.join_token().empty() && caller_.kind != Caller::kKey) return membership;
    RETURN_IF_ERROR(hello_.join_token().empty() ? CheckAccessKey() : CheckToken());
    return CheckClaims();
  }

  // An agent that has lost its key must have the right to join, and must also show that it is on
  // the instance's host. Only that host's engine has the recovery key. Containers of release 0.1.0
  // have none, and their ids are known to whoever may view tasks, so those need a greater right.
  absl::Status CheckTakeover() {
    if (hello_.join_token().empty() && caller_.kind != Caller::kKey) {
      return Refuse("this host has lost its credential with its state folder", kGetToken,
                    ", and it keeps its instance and its tasks");
    }
    RETURN_IF_ERROR(hello_.join_token().empty() ? CheckAccessKey() : CheckToken());
    const bool has_key =
        EqualInConstantTime(record_->recovery_digest(), Sha256(hello_.takeover().recovery_key())) &&
        !hello_.takeover().recovery_key().empty();
    if (has_key || (MayAdopt() && KnowsAContainer())) return CheckClaims();
    verdict_.refusal = NotItsInstanceDismissal(
        "the agent cannot show that it is on the host of the instance that it asks for; containers "
        "of Berth 0.1.0 are adopted only with a token from `berth token create --adopt`");
    return absl::OkStatus();
  }

  // A restore brings back the key that the host had before it lost its state folder.
  bool TookOverAfterBackup() const {
    if (instance_ == nullptr || !instance_->owes_outcomes) return false;
    const std::optional<HostCredential> credential =
        authenticator_.signer_.Read(hello_.credential(), id_, verdict_.key_digest);
    return credential && now_ < credential->expires_at &&
           credential->issued_at > absl::FromUnixMicros(state_.meta().restore().backup_at());
  }

  bool KnowsAContainer() const {
    if (instance_ == nullptr) return false;
    for (const auto& [ordinal, task] : instance_->tasks) {
      for (const agent::v1::ContainerStatus& container : task->containers) {
        const std::string& id = container.runtime_id();
        if (!id.empty() && std::ranges::count(hello_.takeover().runtime_ids(), id) > 0) return true;
      }
    }
    return false;
  }

  absl::Status CheckMembership() {
    const std::optional<HostCredential> credential =
        authenticator_.signer_.Read(hello_.credential(), id_, verdict_.key_digest);
    // If the configured lifetime has been shortened since the credential was issued, the shorter
    // one applies. HostRecords relies on this when it prunes records.
    const absl::Time end = credential ? std::min(credential->expires_at,
                                                 credential->issued_at + authenticator_.lifetime_)
                                      : absl::InfinitePast();
    const bool key_suffices = instance_ != nullptr && record_ != nullptr &&
                              now_ < absl::FromUnixMicros(record_->key_suffices_until());
    if (now_ >= end && !key_suffices) {
      if (credential) {
        return Refuse("this host's credential expired ", ShortDuration(now_ - end), " ago",
                      kGetToken, ", and it keeps its instance and its tasks");
      }
      if (!hello_.copied_from().empty()) {
        return Refuse("this host's state folder was a copy of that of instance ",
                      hello_.copied_from(), ", so it has to join as a new host", kGetToken);
      }
      return Refuse(hello_.credential().empty()
                        ? "this host has not joined the server"
                        : "this host's credential was not signed with the server's master key",
                    kGetToken);
    }
    const std::string& cluster = instance_ != nullptr ? instance_->cluster : credential->cluster;
    const std::string& name = instance_ != nullptr ? instance_->host_id : credential->host_id;
    if (hello_.cluster() != cluster) {
      return Refuse("this host has joined cluster ", cluster,
                    "; give that as --cluster, or deregister it there first");
    }
    if (hello_.host_id() != name && IsOfAGroup()) {
      return Refuse(Quote(hello_.host_id()), " is a machine of an instance group, and this host ",
                    "joined as ", name, "; give it that --host-id");
    }
    verdict_.basis = JoinVerdict::kMembership;
    if (now_ < end && credential->host_id == hello_.host_id()) {
      verdict_.renew_at = credential->issued_at + authenticator_.renewal_period();
    }
    return absl::OkStatus();
  }

  absl::Status CheckAccessKey() {
    verdict_.basis = JoinVerdict::kAccessKey;
    if (caller_.role == AccessRole::kAdmin && caller_.CanAccess(hello_.cluster())) {
      return absl::OkStatus();
    }
    return Refuse("the access key is not that of an admin of cluster ", Quote(hello_.cluster()));
  }

  absl::Status CheckToken() {
    const std::optional<JoinToken> token = JoinToken::Parse(hello_.join_token());
    if (!token) return Refuse("the join token is malformed", kGetToken);
    if (token->id == kMachineTokenId) {
      verdict_.basis = JoinVerdict::kMachineToken;
      return CheckMachineToken();
    }
    if (token->id == kOwnHostTokenId &&
        EqualInConstantTime(token->proof, authenticator_.own_host_proof_)) {
      verdict_.basis = JoinVerdict::kOwnHostToken;
      return absl::OkStatus();
    }
    const absl::StatusOr<const JoinTokens::Record*> record = authenticator_.tokens_.Verify(*token);
    if (!record.ok()) {
      return Refuse("the join token ", token->id, " ", record.status().message(), kGetToken);
    }
    verdict_.basis = JoinVerdict::kToken;
    verdict_.token = *record;
    if ((*record)->cluster() != hello_.cluster()) {
      return Refuse("the join token is for cluster ", (*record)->cluster(),
                    "; give that as --cluster");
    }
    const std::string& group = (*record)->group();
    if (group.empty()) return absl::OkStatus();
    if (authenticator_.scaler_.IsListed(group, hello_.host_id()))
      return CheckIdentityDocument(group);
    return absl::UnavailableError(StrCat(
        "the join token is for the members of group ", group, ", which does not list ",
        Quote(hello_.host_id()), " so far; --host-id must be the EC2 instance's id, and the ",
        "cluster needs a capacity provider for the group"));
  }

  // Every member of an Auto Scaling group has its token, so only AWS can say which one this is.
  absl::Status CheckIdentityDocument(const std::string& group) const {
    const std::optional<GroupSpec>& spec = state_.FindGroup(group)->spec;
    if (spec && !spec->picks_machines) return absl::OkStatus();
    if (!spec || spec->identity_certificates.empty()) {
      return absl::UnavailableError(
          StrCat("the server cannot verify the members of group ", group,
                 "; give the group aws.identityCertificateFile in the server's config"));
    }
    if (hello_.identity_document().empty()) {
      return Refuse("the join token of group ", group,
                    " needs the instance's signed identity document; ",
                    "give the agent --identity-document and --identity-signature");
    }
    if (!IsSignedByAny(spec->identity_certificates, hello_.identity_document(),
                       hello_.identity_signature())) {
      return Refuse(
          "the identity document does not match its signature and the certificate of group ", group,
          "; save both exactly as EC2 gives them");
    }
    Node document = ParseJson(hello_.identity_document(), JsonComments::kRefused).value_or(Node());
    const Node* id = document.Find("instanceId");
    if (id != nullptr && id->text == hello_.host_id()) return absl::OkStatus();
    return Refuse("the identity document is not that of ", Quote(hello_.host_id()),
                  "; --host-id must be the EC2 instance's own id");
  }

  absl::Status CheckMachineToken() const {
    const std::optional<JoinToken> token = JoinToken::Parse(hello_.join_token());
    if (!token || token->id != kMachineTokenId ||
        !authenticator_.signer_.Verifies(*token, Joined(hello_.cluster(), hello_.host_id()))) {
      return Refuse("the agent lacks the join token that was made for machine ",
                    Quote(hello_.host_id()), " of its cluster; pass on BERTH_JOIN_TOKEN, ",
                    "BERTH_INSTANCE_ID and BERTH_CLUSTER as the driver was given them");
    }
    // If the store was restored from before the launch, only the driver's listing knows the
    // machine.
    if (IsOfAGroup()) return absl::OkStatus();
    return absl::UnavailableError(
        StrCat("the join token is that of machine ", hello_.host_id(), ", which no group lists"));
  }

  // The right to join does not include the right to take over another host's instance or machine.
  absl::Status CheckClaims() const {
    const JoinVerdict::Basis basis = verdict_.basis;
    if (instance_ != nullptr && record_ == nullptr && !MayAdopt()) {
      return Refuse("this instance registered while the server was open; to keep it, give the ",
                    "agent a token from `berth token create --adopt`");
    }
    if (IsItsMachine()) return absl::OkStatus();
    if (machine_ != nullptr && machine_->cluster() != hello_.cluster()) {
      return Refuse(hello_.host_id(),
                    " is a machine of another cluster; check --cluster and --host-id");
    }
    if (authenticator_.hosts_.IsClaimedByOther(id_, hello_.host_id()) ||
        (machine_ != nullptr && state_.InstanceOf(*machine_) != nullptr)) {
      return Refuse("another agent has joined as machine ", hello_.host_id(),
                    "; if that has lost its state, deregister its instance");
    }
    if (basis != JoinVerdict::kMachineToken) {
      return IsLaunchedMachine() ? CheckMachineToken() : absl::OkStatus();
    }
    if (machine_ == nullptr ||
        (machine_->instance().empty() && machine_->phase() != Machine::PHASE_TERMINATING)) {
      return absl::OkStatus();
    }
    return Refuse("the join token of machine ", machine_->id(), " has been used, or has lapsed");
  }

  bool IsItsMachine() const { return machine_ != nullptr && machine_->instance() == id_.ToBytes(); }

  // Whether the host's right to join also lets it become the agent of an instance without its key.
  bool MayAdopt() const {
    if (verdict_.basis == JoinVerdict::kToken) return verdict_.token->adopts();
    return verdict_.basis != JoinVerdict::kMachineToken || IsItsMachine();
  }

  // Whether Berth chose the host id, and gave a driver a token for it.
  bool IsLaunchedMachine() const {
    if (machine_ == nullptr || machine_->adopted()) return false;
    const std::optional<GroupSpec>& spec = state_.FindGroup(machine_->group())->spec;
    return spec && !spec->picks_machines;
  }

  bool IsOfAGroup() const {
    return machine_ != nullptr || std::ranges::any_of(state_.groups(), [&](const auto& group) {
             return authenticator_.scaler_.IsListed(group.first, hello_.host_id());
           });
  }

  HostAuthenticator& authenticator_;
  const State& state_;
  const absl::Time now_;
  const Caller& caller_;
  const agent::v1::Hello& hello_;
  const InstanceId id_;
  const Instance* const instance_;
  const HostRecords::Record* const record_;
  const Machine* const machine_;
  JoinVerdict verdict_;
};

JoinVerdict HostAuthenticator::Authenticate(const Caller& caller, const agent::v1::Hello& hello) {
  if (std::optional<Dismissal> fault = ValidateHello(hello)) return {.refusal = std::move(fault)};
  return HelloCheck(*this, caller, hello, *InstanceId::Parse(hello.instance_id())).Run();
}

}  // namespace berth::joining
