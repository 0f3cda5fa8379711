#pragma once

#include "model/instance.h"
#include "scheduler/placement/query/query.h"

namespace berth {

// An instance as queries see it, with the tasks of `usage` on it.
class InstanceSubject final : public QuerySubject {
 public:
  InstanceSubject(const Instance& instance, const Usage& usage)
      : instance_(instance), usage_(usage) {}

  std::optional<absl::string_view> Attribute(absl::string_view name) const override {
    return instance_.attributes->Find(name);
  }

  std::vector<absl::string_view> TaskGroups() const override {
    std::vector<absl::string_view> groups;
    for (const auto& [group, tasks] : usage_.groups) groups.emplace_back(group);
    return groups;
  }

  bool AgentConnected() const override { return instance_.connected; }
  absl::string_view AgentVersion() const override { return instance_.agent_version; }
  absl::string_view Ec2InstanceId() const override { return instance_.host_id; }
  int32_t RunningTasksCount() const override { return usage_.running_tasks; }
  absl::Time RegisteredAt() const override { return instance_.registered_at; }

 private:
  const Instance& instance_;
  const Usage& usage_;
};

}  // namespace berth
