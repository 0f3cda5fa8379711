#pragma once

#include <google/protobuf/message.h>

#include "server/access/audit.h"

// What the audit log keeps of a message: only fields whose names are known to hold no secret, so
// that a new field is left out until someone adds it. Any thread may call these.
namespace berth {

void AddRequestSubjects(const google::protobuf::Message& request, AuditEntry& entry);

// The ids of what the call made or changed, as the subject "result".
void AddResult(const google::protobuf::Message& response, AuditEntry& entry);

}  // namespace berth
