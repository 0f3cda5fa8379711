#pragma once

#include <vector>

#include "berth/v1/task.pb.h"
#include "cli/framework/command.h"

// The flags that override parts of a task definition for one `berth run`.
namespace berth::cli {

std::vector<Parameter> OverrideParameters();

// Returns the overrides that those flags and the words in COMMAND ask for. They apply to
// --container, or else to the first essential container. If the definition has a task size and no
// container is named, --cpu and --memory change the task size instead.
absl::StatusOr<v1::TaskOverride> OverridesFrom(const Arguments& arguments,
                                               const v1::TaskDefinition& definition);

}  // namespace berth::cli
