#include "server/modules/keys/authorizer.h"

#include "base/status.h"
#include "server/audit/audit_subjects.h"
#include "server/rpc/refusals.h"

namespace berth::keys {

absl::Status Authorizer::Start() {
  // No host is welcomed, and no exec session begins, before its entry is on disk.
  outbox_.BeforeRelease([this] {
    if (security_.audit != nullptr) security_.audit->AwaitRecorded();
  });
  if (security_.admin_key) RETURN_IF_ERROR(AdoptAdminKey(*security_.admin_key));
  OnKeysChanged();
  return absl::OkStatus();
}

// The caller was authenticated when its request arrived, and its key may have been revoked since.
absl::Status Authorizer::CheckStillKnown(const Caller& caller) const {
  if (caller.kind == Caller::kKey && !keys_.IsActive(caller.key_id)) {
    return UnknownKey(caller.key_id);
  }
  return caller.kind == Caller::kAnyone && requires_credentials() ? CredentialsNeeded()
                                                                  : absl::OkStatus();
}

absl::Status Authorizer::CheckRule(const google::protobuf::MethodDescriptor& method,
                                   const AccessRule& rule, Call& call,
                                   const google::protobuf::Message& request) const {
  if (call.caller == Caller::Anyone()) return absl::OkStatus();
  const Caller& caller = *call.caller;
  RETURN_IF_ERROR(CheckStillKnown(caller));
  if (caller.kind == Caller::kAnyone) return absl::OkStatus();
  if (caller.kind == Caller::kBearer) {
    return rule.takes_bearer ? absl::OkStatus() : CredentialsNeeded();
  }
  if (!rule.role) return Denied(caller, absl::StrCat("may not call ", method.name(), "; none may"));
  if (caller.role < *rule.role) {
    return Denied(caller, absl::StrCat("has the role ", NameOf(caller.role), ", and ",
                                       method.name(), " needs ", NameOf(*rule.role)));
  }
  if (rule.subject != nullptr) RETURN_IF_ERROR(rule.subject(components_, call, request));
  if (caller.confined()) {
    if (rule.scope == nullptr) return OutOfScope(caller, method.name());
    RETURN_IF_ERROR(rule.scope(components_, call, request));
  }
  if (caller.privileged || rule.unprivileged == nullptr) return absl::OkStatus();
  return rule.unprivileged(components_, call, request);
}

// A stream's closing event can overtake a message or be dropped under load, so closed streams are
// also swept out whenever the table has doubled in size.
std::pair<Authorizer::OpenStream&, bool> Authorizer::Track(const StreamEvent& event) {
  if (streams_.size() >= next_sweep_) {
    absl::erase_if(streams_, [](const auto& entry) { return entry.second.peer.expired(); });
    next_sweep_ = 2 * streams_.size() + 1;
  }
  OpenStream& stream = streams_[event.peer.get()];
  const bool is_new = stream.peer.expired();
  if (is_new) stream = {event.peer, event.caller};
  return {stream, is_new};
}

// Every message is checked, because a handler that has rejected one may still act on the next.
bool Authorizer::Authorize(const StreamEvent& event) {
  if (event.caller == Caller::Anyone()) return true;
  if (event.type == StreamEvent::kClosed) streams_.erase(event.peer.get());
  if (event.type != StreamEvent::kMessage) return true;
  const auto [stream, is_new] = Track(event);
  if (stream.ended) return false;

  const StreamMethod* method = event.method;
  // No check depends on the contents of an agent's messages, and there are very many of them.
  if (!is_new && method->rule.takes_bearer) return true;
  Call call = call_;
  call.caller = event.caller;
  const absl::Status verdict = CheckRule(*method->descriptor, method->rule, call, *event.message);
  if (!verdict.ok() || (is_new && method->rule.audited)) {
    AuditEntry audit{event.caller, method->descriptor->name(), verdict};
    AddRequestSubjects(*event.message, audit);
    security_.Audit(std::move(audit));
  }
  if (verdict.ok()) return true;
  stream.ended = true;
  event.peer->Close(verdict);
  return false;
}

void Authorizer::OnKeysChanged() {
  outbox_.Add([snapshot = security_.keys, keys = keys_.Snapshot()] { snapshot->Publish(keys); });
  for (auto& [address, stream] : streams_) {
    const absl::Status known = CheckStillKnown(*stream.caller);
    if (known.ok() || std::exchange(stream.ended, true)) continue;
    if (const StreamPeerPtr peer = stream.peer.lock())
      outbox_.Add([peer, known] { peer->Close(known); });
  }
}

}  // namespace berth::keys
