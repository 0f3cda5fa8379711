#include "server/ha/membership.h"

#include "absl/strings/str_cat.h"
#include "base/crypto.h"
#include "base/status.h"
#include "base/waiting.h"

namespace berth {
namespace {

constexpr size_t kPeerTokenBytes = 32;
// Each report is a synced write on every member of etcd.
constexpr absl::Duration kReportPeriod = absl::Milliseconds(500);

}  // namespace

bool Membership::current() const {
  return announced_ && lease_->held() &&
         Presence().SerializeAsString() == presence_.SerializeAsString();
}

absl::Status Membership::Renew() {
  if (announced_ || (lease_ != nullptr && !lease_->held())) Resign();
  if (lease_ == nullptr) {
    ASSIGN_OR_RETURN(lease_, Lease::Acquire(log_.etcd(), lease_length_));
    token_ = RandomBytes(kPeerTokenBytes);
    presence_ = Presence();
  }
  ASSIGN_OR_RETURN(announced_, log_.Announce(address_, presence_, lease_->id()));
  if (announced_) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("etcd still knows a server at ", address_,
                   "; unless that is an earlier run of this one, give each its own --peer-addr"));
}

void Membership::Resign() {
  announced_ = false;
  reported_ = std::nullopt;
  if (lease_ == nullptr) return;
  lease_->Release();
  lease_->AwaitRenewer();
  // If revoking fails, the lease expires by itself.
  log_.etcd().Revoke(lease_->id()).IgnoreError();
  lease_ = nullptr;
}

absl::Status Membership::Report(const LogPosition& synced) {
  if (reported_ && (reported_ == synced.index() || SinceBoot() < next_report_))
    return absl::OkStatus();
  RETURN_IF_ERROR(log_.Report(address_, presence_, synced));
  reported_ = synced.index();
  next_report_ = SinceBoot() + kReportPeriod;
  return absl::OkStatus();
}

absl::StatusOr<PeerDialInfo> Membership::DialInfoFor(const std::string& server,
                                                     const LogState& log_state,
                                                     peer::v1::Greeting::Purpose purpose) const {
  const auto presence = log_state.present.find(server);
  if (presence == log_state.present.end())
    return absl::UnavailableError(absl::StrCat("the server at ", server, " is away"));
  if (presence->second.tls_name().empty() && certificates_ != nullptr) {
    return absl::UnavailableError(absl::StrCat(
        "the server at ", server, " has no TLS, and this one has; give it a certificate too"));
  }
  PeerDialInfo call{server, presence->second};
  call.greeting.set_purpose(purpose);
  call.greeting.set_server(address_);
  call.greeting.set_token(token_);
  return call;
}

store::v1::ServerPresence Membership::Presence() const {
  store::v1::ServerPresence presence;
  presence.set_token_digest(Sha256(token_));
  presence.set_version(BERTH_VERSION);
  if (certificates_ != nullptr) {
    const std::shared_ptr<const TlsIdentity> identity = certificates_->current();
    presence.set_tls_name(identity->name.empty() ? address_ : identity->name);
    presence.set_ca_pem(identity->authority.pem);
  }
  return presence;
}

}  // namespace berth
