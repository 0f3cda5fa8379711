#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/rpc/caller.h"

// These functions word refusals. Their messages go to the audit log, so they quote only names.
namespace berth {

// Whether the error refuses the caller's identity or permissions, and not the request's contents.
inline bool IsRefusal(const absl::Status& status) {
  return absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status);
}

// Returns PERMISSION_DENIED, worded "access key NAME (ID) PROBLEM".
absl::Status Denied(const Caller& caller, absl::string_view problem);

// Refuses a confined key access to a `subject` such as "cluster prod".
absl::Status OutOfScope(const Caller& caller, absl::string_view subject);

// Returns UNAUTHENTICATED, for a caller that has sent no credentials.
absl::Status CredentialsNeeded();

// PERMISSION_DENIED, for a key that lacks the privileged permission, which `what` needs.
absl::Status LacksPrivilege(const Caller& caller, absl::string_view what);

// Refuses a key that lacks the permission to read secrets, which `what` needs.
absl::Status CheckReadsSecrets(const Caller& caller, absl::string_view what);

}  // namespace berth
