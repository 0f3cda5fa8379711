#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "tests/bench/testbed.h"

namespace berth::bench {

inline constexpr char kEtcdProgram[] = "/usr/bin/etcd";

// Three servers on a new etcd of three members, all on loopback, and the plan's instances, which
// know every server. A server goes by its gRPC address.
class ThreeServers {
 public:
  explicit ThreeServers(const Plan& plan);

  // Its server is one of the three, in either role.
  Testbed& testbed() { return *testbed_; }

  // A server that is the LEADER, or a FOLLOWER.
  std::string Find(absl::string_view role);

  void Kill(const std::string& server);
  // Starts it on its folder again, and returns when it has caught up.
  void Revive(const std::string& server);

 private:
  // Returns the members' addresses for clients, as the items of a YAML list.
  std::string StartEtcd();
  void StartServer(const std::string& server);
  void AwaitFollowers();

  const std::string berth_;
  const Testbed::Folder folder_;
  std::deque<Process> members_;
  std::map<std::string, std::optional<Process>> others_;
  std::optional<Testbed> testbed_;
};

}  // namespace berth::bench
