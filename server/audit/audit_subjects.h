#pragma once

#include <google/protobuf/message.h>

#include "server/audit/audit.h"

// These functions choose what the audit log keeps of a message. They take only fields that are
// known to hold no secret, so a new field is left out until someone lists it. Any thread may call
// them.
namespace berth {

void AddRequestSubjects(const google::protobuf::Message& request, AuditEntry& entry);

// Adds the ids of what the call made or changed, as the subject "result".
void AddResult(const google::protobuf::Message& response, AuditEntry& entry);

}  // namespace berth
