#pragma once

#include <map>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "berth/config/v1/config.pb.h"

namespace berth::cli {

// The demo's simulated instances. They are threads of this process, so they cannot outlive it. The
// driver of the demo's instance group only creates and removes one file for each machine, and
// SyncWithDriver starts and stops instances to match those files.
class DemoHosts {
 public:
  // Makes the folder, and returns the config of a server whose driver uses it.
  static absl::StatusOr<config::v1::ServerConfig> Configure(const std::string& folder);

  explicit DemoHosts(std::string folder) : folder_(std::move(folder)) {}

  // Starts the hosts that are always there. Returns how many each cluster has.
  std::map<std::string, int> Start(const std::string& server);

  // Boots the machines that were launched a while ago, and ends those that were terminated.
  void SyncWithDriver();

 private:
  struct Machine {
    absl::Time boots_at;
    std::jthread agent;
  };

  const std::string folder_;
  std::string server_;
  std::vector<std::jthread> fleets_;
  std::map<std::string, Machine> machines_;
};

}  // namespace berth::cli
