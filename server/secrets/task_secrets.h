#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "berth/agent/v1/secrets.pb.h"
#include "berth/v1/task_definition.pb.h"
#include "server/secrets/secret_reference.h"

// From a definition's references to the values that its containers get. No error here holds a
// value, or a part of one.
namespace berth {

inline constexpr size_t kMaxSecretBytes = 64 << 10;
inline constexpr size_t kMaxTaskSecretsBytes = 256 << 10;

// Whether a variable can hold it: 1 to kMaxSecretBytes of UTF-8, with no NUL. An error's message
// follows "the value".
absl::Status CheckSecretValue(absl::string_view value);

// One line loses its line break, which `echo` and editors add. More, such as a PEM file, keep it.
std::string WithoutLoneLineEnd(absl::string_view text);

// The whole value. An error's message follows `the secret "NAME"`.
using SecretSource = absl::FunctionRef<absl::StatusOr<std::string>(const SecretReference&)>;

// Asks `source` about every reference, also after a failure. Returns the first error.
absl::StatusOr<agent::v1::TaskSecrets> ResolveSecrets(const v1::TaskDefinition& definition,
                                                      SecretSource source);

}  // namespace berth
