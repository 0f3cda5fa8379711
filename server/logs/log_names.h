#pragma once

#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include <string>

#include "berth/store/v1/records.pb.h"
#include "berth/v1/container_definition.pb.h"
#include "model/ids.h"
#include "server/logs/log_stream.h"

// The group and the stream that a container's output goes to.
namespace berth {

inline constexpr size_t kMaxLogNameCharacters = 512;

// The groups of containers that name none. The first is followed by a cluster's name.
inline constexpr absl::string_view kClusterLogGroupPrefix = "/berth/";
inline constexpr absl::string_view kJobLogGroup = "/aws/batch/job";

inline constexpr absl::string_view kLogGroupNameRule =
    "use up to 512 letters, digits and any of . _ - / #";
bool IsLogGroupName(absl::string_view name);

// Returns the stream's name. `family` is that of a task definition, or the name of a job
// definition.
std::string LogStreamName(const v1::LogConfiguration& logs, absl::string_view family,
                          absl::string_view container, TaskId task);

// Fills in all but the instance, the times, and what comes from the group's record.
LogOrigin LogOriginOf(TaskId task, const store::v1::Launch& launch,
                      const v1::ContainerDefinition& container);

std::string LogOwnerOfService(absl::string_view cluster, absl::string_view service);
std::string LogOwnerOfJob(absl::string_view job);

}  // namespace berth
