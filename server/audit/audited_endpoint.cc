#include "server/audit/audited_endpoint.h"

#include "server/audit/audit_subjects.h"
#include "server/rpc/refusals.h"

namespace berth {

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
                 if (audited || IsRefusal(result.status())) {
                   entry.outcome = result.status();
                   if (result.ok()) AddResult(**result, entry);
                   log.Record(std::move(entry));
                 }
                 reply(std::move(result));
               });
}

}  // namespace berth
