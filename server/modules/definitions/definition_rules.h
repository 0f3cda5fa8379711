#pragma once

#include "absl/status/statusor.h"
#include "berth/v1/task.pb.h"
#include "berth/v1/task_definition.pb.h"

// ECS's rules for task definitions. These are pure functions, which the CLI also runs without a
// server.
namespace berth::definitions {

// Checks a registration, tags included, and returns the definition as it was given, plus ECS's
// defaults and `compatibilities`, with cpu and memory as plain numbers. The caller adds what only
// the store knows: ARN, revision, status and times.
absl::StatusOr<v1::TaskDefinition> NormalizeDefinition(
    const v1::RegisterTaskDefinitionRequest& request);

// Checks a request's overrides against a normalised definition, including the rules for sizes.
// Returns the overrides with cpu and memory as plain numbers.
absl::StatusOr<v1::TaskOverride> NormalizeOverrides(const v1::TaskDefinition& definition,
                                                    const v1::TaskOverride& overrides);

}  // namespace berth::definitions
