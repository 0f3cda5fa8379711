#pragma once

#include <optional>
#include <string>

#include "berth/v1/task_definition.pb.h"

namespace berth {

// Returns the path of the first field that would let a task reach out of its containers into its
// host, such as "volumes[0].host.sourcePath". Overrides have no such fields, so the definition
// alone decides.
std::optional<std::string> FirstPrivilegeIn(const v1::TaskDefinition& definition);
std::optional<std::string> FirstPrivilegeIn(const v1::RegisterTaskDefinitionRequest& definition);

}  // namespace berth
