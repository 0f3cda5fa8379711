#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "berth/v1/job.pb.h"
#include "berth/v1/task_definition.pb.h"

// Batch's rules for the fields that both a job definition and a submission have. These are pure
// functions.
namespace berth::batch {

using JobRequirements = google::protobuf::RepeatedPtrField<v1::JobResourceRequirement>;

absl::Status CheckRequirements(const std::string& field, const JobRequirements& requirements);
absl::Status CheckRetryStrategy(const v1::RetryStrategy& strategy);
absl::Status CheckJobTimeout(const v1::JobTimeout& timeout);

// Checks that every node is in a range, and that the main node exists.
absl::Status CheckNodes(const std::string& field, const v1::NodeProperties& nodes);

// Checks what Batch requires of a container, beyond what ECS requires of a task's container.
absl::Status CheckJobContainer(const std::string& field, const v1::NodeRangeProperty& range);

// Returns the normalised task definition for a container that has passed CheckJobContainer. It has
// no GPUs, since an override could not take them away. Each job's task asks for its own.
absl::StatusOr<v1::TaskDefinition> TaskDefinitionOf(const std::string& field,
                                                    const std::string& family, bool multi_node,
                                                    const v1::ContainerProperties& container);

// Rewrites an error in a derived task definition so that it names the field of the job's request.
absl::Status WithJobFieldPath(const std::string& field, const absl::Status& fault);

}  // namespace berth::batch
