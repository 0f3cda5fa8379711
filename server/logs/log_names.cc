#include "server/logs/log_names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "model/job_spec.h"
#include "model/task.h"

namespace berth {
namespace {

absl::string_view AwslogsOption(const v1::LogConfiguration& logs, const std::string& name) {
  const auto option = logs.options().find(name);
  if (logs.log_driver() != "awslogs" || option == logs.options().end()) return "";
  return option->second;
}

}  // namespace

bool IsLogGroupName(absl::string_view name) {
  return !name.empty() && name.size() <= kMaxLogNameCharacters &&
         std::ranges::all_of(name, [](char letter) {
           return absl::ascii_isalnum(letter) || absl::StrContains("._-/#", letter);
         });
}

std::string LogStreamName(const v1::LogConfiguration& logs, absl::string_view family,
                          absl::string_view container, TaskId task) {
  const absl::string_view prefix = AwslogsOption(logs, "awslogs-stream-prefix");
  return absl::StrCat(prefix.empty() ? family : prefix, "/", container, "/", task.ToString());
}

LogOrigin LogOriginOf(TaskId task, const store::v1::Launch& launch,
                      const v1::ContainerDefinition& container) {
  LogOrigin origin;
  origin.set_task_id(task.ToString());
  origin.set_container(container.name());
  origin.set_cluster(launch.cluster());
  origin.set_family(launch.family());
  absl::string_view family = launch.family();
  if (IsOfJob(launch)) {
    absl::ConsumePrefix(&family, kJobFamilyPrefix);
    origin.set_owner(LogOwnerOfJob(launch.started_by()));
    origin.set_group(std::string(kJobLogGroup));
  } else {
    if (!launch.service().empty())
      origin.set_owner(LogOwnerOfService(launch.cluster(), launch.service()));
    origin.set_group(absl::StrCat(kClusterLogGroupPrefix, launch.cluster()));
  }
  const absl::string_view group = AwslogsOption(container.log_configuration(), "awslogs-group");
  if (IsLogGroupName(group)) origin.set_group(std::string(group));
  origin.set_name(LogStreamName(container.log_configuration(), family, container.name(), task));
  return origin;
}

std::string LogOwnerOfService(absl::string_view cluster, absl::string_view service) {
  return absl::StrCat("service/", cluster, "/", service);
}

std::string LogOwnerOfJob(absl::string_view job) { return absl::StrCat("job/", job); }

}  // namespace berth
