#include "server/audit/audited_endpoint.h"

#include "server/audit/audit_subjects.h"
#include "server/rpc/refusals.h"

namespace berth {

namespace {

void RecordAndReply(AuditLog& log, AuditEntry entry, absl::StatusOr<MessagePtr> result,
                    Reply reply) {
  entry.outcome = result.status();
  if (result.ok()) AddResult(**result, entry);
  const auto held = std::make_shared<absl::StatusOr<MessagePtr>>(std::move(result));
  log.RecordThen(std::move(entry), [held, reply = std::move(reply)](const absl::Status& written) {
    if (written.ok() || !held->ok()) return reply(std::move(*held));
    reply(absl::UnavailableError(
        "the call was carried out, but the audit log cannot be written; see the server's log"));
  });
}

}  // namespace

absl::Status AuditedEndpoint::CheckRoom() const {
  if (!log_.backlogged()) return check_room_ != nullptr ? check_room_() : absl::OkStatus();
  return absl::ResourceExhaustedError(
      "the audit log cannot be written, so the server takes no changes; see the server's log");
}

void AuditedEndpoint::Submit(const Method& method, Wire wire, CallerPtr caller, MessagePtr request,
                             Reply reply) {
  const bool audited = method.rule.audited;
  if (const absl::Status refusal = audited ? CheckRoom() : absl::OkStatus(); !refusal.ok()) {
    next_.CountRefusal(&method, wire, refusal.code());
    return reply(refusal);
  }
  AuditEntry entry{caller, method.name};
  if (audited) AddRequestSubjects(*request, entry);
  next_.Submit(method, wire, std::move(caller), std::move(request),
               [&log = log_, audited, entry = std::move(entry),
                reply = std::move(reply)](absl::StatusOr<MessagePtr> result) mutable {
                 if (!audited && !IsRefusal(result.status())) return reply(std::move(result));
                 RecordAndReply(log, std::move(entry), std::move(result), std::move(reply));
               });
}

}  // namespace berth
