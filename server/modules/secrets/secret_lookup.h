#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "server/modules/secrets/secret_store.h"
#include "server/rpc/access_rule.h"
#include "server/rpc/call.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/page.h"

// What Berth's own calls and those of Secrets Manager and SSM share. AWS's calls name no cluster,
// so they work among all the secrets that the caller's key reaches.
namespace berth::secrets {

inline constexpr size_t kMaxDescriptionLength = 2048;

// The rule of a call that returns a value.
extern const AccessRule kReadValues;

// Refuses a change of a secret that has no cluster, unless the caller reaches all who can use it.
absl::Status CheckMayChange(const Caller& caller, bool has_cluster, bool unshared);

// Each parses a name or an ARN in a request. The second refuses one with a version or a JSON key.
absl::StatusOr<SecretReference> ReferenceIn(absl::string_view field, absl::string_view text);
absl::StatusOr<SecretReference> WholeSecretIn(absl::string_view field, absl::string_view text);

// Each finds a secret, even in its recovery window. A name that several of the caller's clusters
// have is refused. An unconfined key finds a secret that a team made only by Berth's own ARN for
// it. The last also checks that the caller may change the secret.
absl::StatusOr<const Secret*> RequireSecret(const SecretStore& store, const Call& call,
                                            absl::string_view field,
                                            const SecretReference& reference);
absl::StatusOr<const Secret*> RequireSecret(const SecretStore& store, const Call& call,
                                            absl::string_view field, absl::string_view id);
absl::StatusOr<const Secret*> RequireOwnSecret(const SecretStore& store, const Call& call,
                                               absl::string_view field, absl::string_view id);

// Refuses a secret that is in its recovery window.
absl::Status CheckNotDeleted(const Secret& secret);
// Returns a copy of a secret that the caller may change, and that is not in its recovery window.
absl::StatusOr<Secret> SecretToChange(const SecretStore& store, const Call& call,
                                      absl::string_view field, absl::string_view id);

// Returns a record that is not stored yet. Its cluster is the one in the tag berth:clusters, or
// else the key's only one. An unconfined key's secret has no cluster, and is shared only if the tag
// is "*".
absl::StatusOr<Secret> NewSecret(SecretStore& store, const Call& call, absl::string_view name,
                                 const Tags& tags);

// Sets and removes tags. berth:clusters cannot be changed.
absl::Status Retag(SecretStore& store, const Call& call, absl::string_view field,
                   absl::string_view id, const Tags& added,
                   const Repeated<std::string>& removed_keys);

// Refuses a key other than a service's default, since Berth seals every value with its master key.
absl::Status CheckKmsKey(absl::string_view field, absl::string_view key,
                         absl::string_view default_key);

// Fails with the names of the services and jobs that need the secret. If `arn` is given, only
// those that name it by that ARN count.
absl::Status CheckUnused(const SecretStore& store, const State& state, const Secret& secret,
                         absl::string_view arn = "");

// Shows one page of the secrets that the caller sees and `matches` accepts. If `only_cluster` is
// given, the secrets of other clusters are not looked at.
void ShowPageOfSecrets(const SecretStore& store, const Call& call, Page& page,
                       absl::FunctionRef<bool(const Secret&)> matches,
                       absl::FunctionRef<void(const Secret&)> show,
                       absl::string_view only_cluster = "");

// The name without the rest of the ARN, for a secret that was stored under one.
std::string PlainNameOf(const Secret& secret);

}  // namespace berth::secrets
