#pragma once

#include "berth/v1/task.pb.h"
#include "berth/v1/task_definition.pb.h"

namespace berth {

// Returns the definition that a task really runs. Each override must name one of its containers.
v1::TaskDefinition ApplyOverrides(const v1::TaskDefinition& definition,
                                  const v1::TaskOverride& overrides);

// Returns whether each override names one of the definition's containers.
bool OverridesApplyTo(const v1::TaskDefinition& definition, const v1::TaskOverride& overrides);

}  // namespace berth
