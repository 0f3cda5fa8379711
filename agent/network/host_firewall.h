#pragma once

#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "agent/network/firewall.h"
#include "agent/options.h"

// Connects the agent to the nftables of a real host.
namespace berth::agent {

// `metadata_endpoint` is the IP:PORT of the task metadata endpoint, or empty.
FirewallSettings FirewallSettingsFor(const HostOptions& options, std::string metadata_endpoint);

// Runs a script for `table`, and claims its new tasks from the tables of other agents. It blocks.
absl::Status RunFirewallScript(const std::string& table, FirewallRuleset::Script script,
                               const std::stop_token& stop);

// Keeps the containers on the engine's `bridge` from a cloud's metadata service, which would give
// them the host's own credentials. It blocks, needs root and `nft`, and is safe to repeat.
absl::Status GuardCloudMetadata(const std::string& bridge, const std::stop_token& stop);

// Repeats GuardCloudMetadata whenever its table has gone, until `stop` is requested.
void KeepGuardingCloudMetadata(const std::string& bridge, const std::stop_token& stop);

// Returns a table, such as "inet firewalld", that drops forwarded packets unless it has a rule for
// them, and is not the one to which Berth adds such rules. Returns an empty string if there is
// none.
std::string FindForeignForwardFilter(const std::stop_token& stop);

// Deletes one agent's table. With `is_last_agent`, it also deletes the one that all agents share.
absl::Status RemoveFirewall(const std::string& table, bool is_last_agent,
                            const std::stop_token& stop);

// Whether the firmware says that this is an EC2 instance.
bool RunsOnEc2();

}  // namespace berth::agent
