#pragma once

#include <optional>
#include <string>

#include "berth/v1/task_definition.pb.h"
#include "server/rpc/call.h"

namespace berth::definitions {

// Returns the path of the first field that would let a task reach out of its containers into its
// host, such as "volumes[0].host.sourcePath". Overrides have no such fields, so the definition
// alone decides.
std::optional<std::string> FirstPrivilegeIn(const v1::TaskDefinition& definition);
std::optional<std::string> FirstPrivilegeIn(const v1::RegisterTaskDefinitionRequest& definition);

// Refuses the caller, which lacks the privileged permission, if the definition has such a field.
absl::Status CheckUnprivileged(const Call& call, const v1::TaskDefinition& definition);
// The same for the definition that `reference` names, if there is one.
absl::Status CheckUnprivileged(const Call& call, absl::string_view reference);

// The same as a check for an AccessRule, for a request with the field `taskDefinition`.
template <typename Request>
absl::Status RunsUnprivileged(Call& call, const Request& request) {
  return CheckUnprivileged(call, request.task_definition());
}

}  // namespace berth::definitions
