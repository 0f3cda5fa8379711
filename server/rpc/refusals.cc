#include "server/rpc/refusals.h"

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "server/rpc/errors.h"

namespace berth {
namespace {

constexpr size_t kMaxListBytes = 200;

}  // namespace

absl::Status Denied(const Caller& caller, absl::string_view problem) {
  return absl::PermissionDeniedError(
      absl::StrCat("access key ", caller.key_name, " (", caller.key_id, ") ", problem));
}

absl::Status OutOfScope(const Caller& caller, absl::string_view subject) {
  return Denied(
      caller,
      absl::StrCat("is confined to ", caller.clusters.size() == 1 ? "cluster " : "clusters ",
                   Excerpt(absl::StrJoin(caller.clusters, ", "), kMaxListBytes), ", and ", subject,
                   " is outside that; use a key that has access to it"));
}

absl::Status CredentialsNeeded() {
  return EcsError(absl::StatusCode::kUnauthenticated, "MissingAuthenticationTokenException",
                  "this server needs an access key, and the request has none");
}

absl::Status LacksPrivilege(const Caller& caller, absl::string_view what) {
  return Denied(
      caller, absl::StrCat("lacks the privileged permission, which ", what,
                           " needs; do without it, or use a key that was made with --privileged"));
}

absl::Status CheckReadsSecrets(const Caller& caller, absl::string_view what) {
  if (caller.reads_secrets) return absl::OkStatus();
  return Denied(caller, absl::StrCat("lacks the permission to read secrets, which ", what,
                                     " needs; use a key from `berth key create --read-secrets`"));
}

}  // namespace berth
