#include "agent/metadata/address.h"

#include <arpa/inet.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "agent/network/host_address.h"
#include "base/host_and_port.h"
#include "base/status.h"
#include "base/text.h"

namespace berth::agent {
namespace {

// ECS's agent uses this port too, so it is among the reserved ports that no task is given.
constexpr int kDefaultPort = 51679;

}  // namespace

absl::StatusOr<std::string> ParseMetadataAddress(const std::string& text) {
  const auto refusal = [&](absl::string_view why) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the metadata address ", Quote(text), " ", why, "; give --metadata-address one of this ",
        "host's own IPv4 addresses, with or without a port, or \"", kNoMetadata, "\""));
  };
  const std::optional<HostAndPort> given = HostAndPort::Parse(
      absl::StrContains(text, ':') ? text : absl::StrCat(text, ":", kDefaultPort));
  in_addr parsed{};
  if (!given || given->port == 0 || inet_pton(AF_INET, given->host.c_str(), &parsed) != 1) {
    return refusal("is not valid");
  }
  const uint32_t address = ntohl(parsed.s_addr);
  if (address == INADDR_ANY || address >= INADDR_UNSPEC_GROUP) return refusal("is not one host's");
  if (absl::StartsWith(given->host, "169.254.")) {
    return refusal("is link-local, where clouds have their own metadata services");
  }
  return absl::StrCat(given->host, ":", given->port);
}

absl::StatusOr<std::string> DefaultMetadataAddress(DockerClient& engine,
                                                   const std::stop_token& stop) {
  const absl::StatusOr<std::string> bridge = engine.BridgeInterface(stop);
  RETURN_IF_ERROR(IgnoreNotFound(bridge.status()));
  const std::string address = bridge.ok() ? AddressOn(*bridge) : "";
  if (!address.empty()) return ParseMetadataAddress(address);
  return absl::FailedPreconditionError(
      "the engine has no bridge with an address that the agent can see; give --metadata-address an "
      "address of this host that containers can reach");
}

}  // namespace berth::agent
