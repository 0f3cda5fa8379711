#pragma once

#include <optional>
#include <string>

#include "berth/v1/task_definition.pb.h"

namespace berth {

// The path of the first field by which a task could reach past its containers into its host, such
// as "volumes[0].host.sourcePath". Overrides have no such fields, so the definition alone decides.
std::optional<std::string> FirstPrivilegeIn(const v1::TaskDefinition& definition);
std::optional<std::string> FirstPrivilegeIn(const v1::RegisterTaskDefinitionRequest& definition);

}  // namespace berth
