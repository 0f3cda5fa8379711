#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "berth/store/v1/records.pb.h"
#include "model/instance.h"
#include "model/table.h"
#include "model/task.h"

// Tasks and instances are plain structs in memory, and messages on disk.
namespace berth {

// `scratch` is only there to be reused between calls, which saves most of their allocations.
std::string EncodeTask(const Task& task, store::v1::Task& scratch);

// `task_template` is the decoded `launch` of the record.
absl::StatusOr<Task> TaskFromRecord(store::v1::Task& record,
                                    std::shared_ptr<const TaskTemplate> task_template);

std::string EncodeInstance(const Instance& instance);

// Decodes the stored members, and leaves the derived ones empty.
absl::StatusOr<Instance> DecodeInstance(absl::string_view encoded);

}  // namespace berth
