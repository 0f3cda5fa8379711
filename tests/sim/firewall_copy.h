#pragma once

#include <map>
#include <set>
#include <string>

#include "base/ipv4.h"
#include "berth/agent/v1/firewall.pb.h"

namespace berth {
class State;
}  // namespace berth

namespace berth::sim {

// The one security group of a run. It has a rule that names itself.
inline constexpr char kSecurityGroup[] = "sg-web";

// What a host knows of kSecurityGroup, from the server's updates alone. Every host watches it.
class FirewallCopy {
 public:
  static agent::v1::FirewallWatch Watch();

  void Apply(const agent::v1::FirewallUpdate& update);
  // Describes how the copy differs from the records. Returns "" if it does not.
  std::string DifferenceFrom(const State& state) const;

 private:
  std::set<std::string> rules_;  // Each is encoded.
  std::map<std::string, std::set<Ipv4>> sets_;
};

}  // namespace berth::sim
