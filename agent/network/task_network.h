#pragma once

#include <filesystem>
#include <set>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "agent/options.h"
#include "base/mutex.h"
#include "berth/agent/v1/messages.pb.h"

namespace berth::agent {

// Gives tasks in awsvpc mode their interfaces, through CNI plugins. What was asked of the plugins
// is written down first, so that it can be undone after a crash or a change of configuration. Calls
// block, and any thread may make them.
class TaskNetwork {
 public:
  TaskNetwork(NetworkOptions options, std::filesystem::path records)
      : options_(std::move(options)), records_(std::move(records)) {}

  // Checks that the host can run awsvpc tasks. An error says what is missing, and how to get it.
  absl::Status CheckUsable() const;
  // Whether each of the operator's configurations is valid, and has its plugins.
  absl::Status CheckOperatorConfigs() const;
  // Whether the task's network is the operator's own, and may not be routed by the host.
  bool MayBypassHost(const v1::Interface& interface) const;

  // Sets up the network namespace of the process `pid`. Detach has to follow, even after an error.
  absl::Status Attach(const std::string& task_id, const v1::Interface& interface, int pid,
                      const std::stop_token& stop);
  // Writes down what Attach would have, if the task's record is missing because the state folder
  // was lost. Detach can then undo it.
  absl::Status Adopt(const std::string& task_id, const v1::Interface& interface,
                     const std::stop_token& stop);
  // `pid` is 0 if the process has gone. Does nothing for a task that was never attached. A failure
  // is only logged, since the interface goes with its namespace in any case.
  void Detach(const std::string& task_id, int pid, const std::stop_token& stop);

  // Keeps putting back the routes, proxy ARP entries and iptables rules of the attached tasks,
  // until `stop` is requested. A restart of the host's network manager or firewall removes them.
  void KeepRepairing(const std::stop_token& stop);

 private:
  struct Plan;

  absl::Status Repair(const std::stop_token& stop);
  void SetDetaching(const std::string& task_id, bool is_detaching);

  absl::StatusOr<Plan> PlanFor(const v1::Interface& interface, const std::stop_token& stop) const;
  // Returns the operator's CNI configuration, or NOT_FOUND if the built-in network applies.
  absl::StatusOr<std::string> OperatorConfig(const v1::Interface& interface) const;

  const NetworkOptions options_;
  const std::filesystem::path records_;
  // Guards the host's iptables rules, because checking for a rule and adding it is not atomic.
  Mutex host_rules_;
  std::set<std::string> detaching_ ABSL_GUARDED_BY(host_rules_);  // No repair is for these tasks.
};

}  // namespace berth::agent
