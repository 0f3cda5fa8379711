#include "server/access/audited_endpoint.h"

#include "server/access/audit_subjects.h"
#include "server/access/refusals.h"

namespace berth {

void AuditedEndpoint::Submit(const Method& method, Wire wire, CallerPtr caller, MessagePtr request,
                             Reply reply) {
  const bool audited = method.rule.audited;
  if (audited && log_.backlogged()) {
    const absl::Status refusal = absl::ResourceExhaustedError(
        "the audit log cannot be written, so the server takes no changes; see the server's log");
    next_.CountRefusal(&method, wire, refusal.code());
    return reply(refusal);
  }
  AuditEntry entry{caller, method.descriptor->name()};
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
