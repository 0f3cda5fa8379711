#pragma once

#include <cstdint>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/client/connection.h"

namespace berth::cli {

// Creates the demo's services, jobs and tasks through the public API. Call the methods in the order
// of their declaration.
class DemoWorkload {
 public:
  DemoWorkload(absl::string_view server, std::stop_token stop)
      : connection_(server), stop_(std::move(stop)) {}

  // Creates the clusters, and deregisters the simulated instances that an earlier run left in the
  // store.
  absl::Status PrepareClusters();

  absl::Status AwaitHosts(const std::map<std::string, int>& count_by_cluster);

  // Creates whatever an earlier run has not created. Returns the id of the task that can never fit.
  absl::StatusOr<std::string> Deploy();

  // Call it once a second: it starts deployments, drains, jobs and short tasks in turn.
  absl::Status Step(int64_t second);

 private:
  // `request` is YAML.
  absl::Status Send(absl::string_view method, absl::string_view request,
                    google::protobuf::Message* response = nullptr);
  absl::StatusOr<std::vector<std::string>> Instances(absl::string_view cluster,
                                                     absl::string_view filter);
  absl::Status CreateAll();
  absl::Status SetDrainState(absl::string_view status);

  Connection connection_;
  const std::stop_token stop_;
  std::string drained_;  // The ARN of the instance that is being drained.
};

}  // namespace berth::cli
