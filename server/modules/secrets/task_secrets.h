#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "berth/agent/v1/secrets.pb.h"
#include "berth/v1/task_definition.pb.h"
#include "server/modules/secrets/secret_reference.h"

// These turn a definition's references to secrets into the values that its containers get. No error
// from them contains any part of a value.
namespace berth::secrets {

inline constexpr size_t kMaxSecretBytes = 64 << 10;
inline constexpr size_t kMaxTaskSecretsBytes = 256 << 10;

// Checks that an environment variable can hold the value: 1 to kMaxSecretBytes of UTF-8, with no
// NUL. An error's message continues "the value".
absl::Status CheckSecretValue(absl::string_view value);

// Removes the line break that `echo` and editors add to a single line. Text of several lines, such
// as a PEM file, is left as it is.
std::string WithoutLoneLineEnd(absl::string_view text);

// Returns the valid references that a task of the definition resolves.
std::vector<SecretReference> ReferencesIn(const v1::TaskDefinition& definition);

// Returns a secret's whole value. An error's message continues `the secret "NAME"`.
using SecretSource = absl::FunctionRef<absl::StatusOr<std::string>(const SecretReference&)>;

// Asks `source` for every reference, even after a failure, and returns the first error.
absl::StatusOr<agent::v1::TaskSecrets> ResolveSecrets(const v1::TaskDefinition& definition,
                                                      SecretSource source);

}  // namespace berth::secrets
