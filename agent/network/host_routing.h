#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/agent/v1/messages.pb.h"

// The host's side of the built-in network. Each task is connected to its host by a veth pair. A
// subnet is on-link at every host's uplink, and each host answers ARP there for its own tasks. So
// tasks reach each other on any host, and the network sees one hardware address for each host.
// These functions block, run `ip` and `iptables`, and are safe to repeat.
namespace berth::agent {

struct Subnet {
  std::string cidr;
  std::string task_address;  // With the subnet's prefix length.
  // Every host uses this address on its end of each veth pair. It is the subnet's fourth address,
  // which leaves the second free for a router.
  std::string gateway;
};

// Fails unless the interface's address and range are IPv4, and agree.
absl::StatusOr<Subnet> SubnetOf(const v1::Interface& interface);

struct Uplink {
  std::string name;  // Empty if the host has no interface that could be one.
  int mtu = 1500;
};

// The interface named `wanted`; or else the one that the host would use to reach the subnet, or
// failing that its first with an address.
absl::StatusOr<Uplink> FindUplink(const std::string& wanted, const Subnet& subnet,
                                  const std::stop_token& stop);

// Lets the subnet's packets through the host, and masquerades those that leave the subnet.
absl::Status AllowForwarding(const Subnet& subnet, bool host_local, const std::stop_token& stop);

// Makes `address` reachable from the uplink's network, and the rest of the subnet from this host.
absl::Status AddProxyArp(const Subnet& subnet, const std::vector<std::string>& addresses,
                         const std::string& uplink, const std::stop_token& stop);
absl::Status RemoveProxyArp(const std::string& address, const std::string& uplink,
                            const std::stop_token& stop);

// Makes the kernel forget the connections to and from an address, which would otherwise pass the
// security groups of the next task to have it.
absl::Status ForgetConnections(const std::string& address, const std::stop_token& stop);

// Undoes AllowForwarding and AddProxyArp's route, for every subnet on the host.
absl::Status RemoveSubnets(const std::stop_token& stop);

}  // namespace berth::agent
