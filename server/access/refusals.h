#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/access/caller.h"

// The wording of refusals. Their messages go to the audit log, so they repeat only names.
namespace berth {

// Whether a caller was turned away for who it is, and not for what it asked.
inline bool IsRefusal(const absl::Status& status) {
  return absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status);
}

// PERMISSION_DENIED, worded "access key NAME (ID) PROBLEM".
absl::Status Denied(const Caller& caller, absl::string_view problem);

// For a confined key and a `subject` such as "cluster prod".
absl::Status OutOfReach(const Caller& caller, absl::string_view subject);

// UNAUTHENTICATED, for a caller that has shown nothing.
absl::Status CredentialsNeeded();

// UNAUTHENTICATED, for an id that is not that of a key in force.
absl::Status UnknownKey(absl::string_view id);

}  // namespace berth
