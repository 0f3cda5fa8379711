#include <arpa/inet.h>

#include <algorithm>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "base/text.h"
#include "model/quantities.h"
#include "server/modules/definitions/definition_checks.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth::definitions {
namespace {

constexpr int32_t kMaxPort = 65535;
constexpr int kMaxPortMappings = 1024;
// In bridge mode each port of a range takes one of the host's ephemeral ports.
constexpr int kMaxBridgePorts = 16384;
constexpr size_t kMaxPortNameLength = 64;
// The first limit is the kernel's, and the second is that of DNS.
constexpr size_t kMaxHostnameLength = 64;
constexpr size_t kMaxDomainLength = 253;

absl::string_view NetworkModeOf(const v1::TaskDefinition& definition) {
  if (definition.network_mode().empty()) return "bridge";
  return definition.network_mode();
}

// The ports taken in one network namespace.
class PortClaims {
 public:
  // With `may_repeat`, a single port can be claimed again, though never as part of a range.
  absl::Status Claim(const std::string& field, absl::string_view protocol, PortRange ports,
                     bool may_repeat = false) {
    for (const Entry& other : entries_) {
      const int32_t shared = std::max(ports.first, other.ports.first);
      if (other.protocol != protocol || shared > std::min(ports.last, other.ports.last)) continue;
      if (may_repeat && ports.first == ports.last && other.ports.first == other.ports.last)
        continue;
      return InvalidParameter(field, "port ", shared, "/", protocol, " is already taken by ",
                              other.field, "; use another");
    }
    entries_.push_back({.field = field, .protocol = protocol, .ports = ports});
    return absl::OkStatus();
  }

 private:
  struct Entry {
    std::string field;
    absl::string_view protocol;
    PortRange ports;
  };

  std::vector<Entry> entries_;
};

// Checks a task's port mappings, a container at a time.
class PortChecker {
 public:
  explicit PortChecker(absl::string_view mode) : mode_(mode) {}

  absl::Status Check(const std::string& path, const Repeated<v1::PortMapping>& mappings) {
    mappings_ += mappings.size();
    if (mappings_ > kMaxPortMappings) {
      return InvalidParameter(path, "the task has more than ", WithCommas(kMaxPortMappings),
                              " port mappings; use containerPortRange");
    }
    of_container_ = PortClaims();
    return CheckEach(path, mappings, [&](const std::string& entry, const v1::PortMapping& mapping) {
      RETURN_IF_ERROR(CheckPortName(entry + ".name", mapping.name()));
      return mapping.container_port_range().empty() ? CheckSinglePort(entry, mapping)
                                                    : CheckPortRange(entry, mapping);
    });
  }

 private:
  absl::Status CheckPortName(const std::string& field, const std::string& name) {
    if (name.empty()) return absl::OkStatus();
    RETURN_IF_ERROR(CheckLength(field, name, kMaxPortNameLength));
    RETURN_IF_ERROR(CheckName(field, name));
    if (names_.insert(name).second) return absl::OkStatus();
    return InvalidParameter(field, Quote(name), " names two port mappings; rename one");
  }

  absl::Status CheckSinglePort(const std::string& path, const v1::PortMapping& mapping) {
    const std::string container_field = path + ".containerPort";
    const std::string host_field = path + ".hostPort";
    const int32_t port = mapping.container_port();
    const int32_t host_port = mapping.host_port();
    if (!mapping.has_container_port()) {
      return InvalidParameter(container_field, "is required, unless containerPortRange is given");
    }
    RETURN_IF_ERROR(CheckRange(container_field, port, 1, kMaxPort));
    RETURN_IF_ERROR(CheckRange(host_field, host_port, 0, kMaxPort));
    if (mode_ != "bridge") {
      if (host_port != port) {
        return InvalidParameter(host_field, host_port, " differs from containerPort, which ", mode_,
                                " mode does not allow; use ", port, ", or leave it out");
      }
      return of_task_.Claim(container_field, mapping.protocol(), {port, port});
    }
    RETURN_IF_ERROR(of_container_.Claim(container_field, mapping.protocol(), {port, port},
                                        /*may_repeat=*/true));
    if (host_port == 0) return absl::OkStatus();
    return of_task_.Claim(host_field, mapping.protocol(), {host_port, host_port});
  }

  absl::Status CheckPortRange(const std::string& path, const v1::PortMapping& mapping) {
    const std::string field = path + ".containerPortRange";
    const std::string text = Quote(mapping.container_port_range());
    const std::optional<PortRange> range = ParsePortRange(mapping.container_port_range());
    if (!range) {
      return InvalidParameter(field, text,
                              " is not a range; write rising ports from 1 to 65535, as 8000-8010");
    }
    if (mapping.container_port() != 0 || mapping.host_port() != 0) {
      return InvalidParameter(field, text, " replaces containerPort and hostPort; leave them out");
    }
    if (mode_ == "host") {
      return InvalidParameter(field, text, " needs bridge or awsvpc mode; list the ports instead");
    }
    if (mode_ == "awsvpc") return of_task_.Claim(field, mapping.protocol(), *range);
    bridge_ports_ += range->last - range->first + 1;
    if (bridge_ports_ > kMaxBridgePorts) {
      return InvalidParameter(field, text, " takes the task past ", WithCommas(kMaxBridgePorts),
                              " ports of the host; narrow it, or use awsvpc mode");
    }
    return of_container_.Claim(field, mapping.protocol(), *range);
  }

  const absl::string_view mode_;
  PortClaims of_task_;       // These are the host's ports, or in awsvpc mode the task's own.
  PortClaims of_container_;  // A container has ports of its own only in bridge mode.
  absl::flat_hash_set<absl::string_view> names_;
  int mappings_ = 0;
  int bridge_ports_ = 0;
};

absl::Status CheckModeAllows(const std::string& path, const v1::ContainerDefinition& container,
                             absl::string_view mode) {
  const bool awsvpc = mode == "awsvpc";
  const struct {
    absl::string_view field;
    bool forbidden;
  } options[] = {
      {"links", !container.links().empty() && mode != "bridge"},
      {"portMappings", !container.port_mappings().empty() && mode == "none"},
      {"hostname", !container.hostname().empty() && awsvpc},
      {"disableNetworking", container.disable_networking() && awsvpc},
      {"dnsServers", !container.dns_servers().empty() && awsvpc},
      {"dnsSearchDomains", !container.dns_search_domains().empty() && awsvpc},
      {"extraHosts", !container.extra_hosts().empty() && awsvpc},
  };
  for (const auto& [field, forbidden] : options) {
    if (!forbidden) continue;
    return InvalidParameter(absl::StrCat(path, ".", field), "is not allowed when networkMode is ",
                            mode, "; remove it, or use bridge");
  }
  if (container.disable_networking() &&
      (!container.links().empty() || !container.port_mappings().empty())) {
    return InvalidParameter(path + ".disableNetworking",
                            "is true, but the container has links or portMappings; remove one or "
                            "the other");
  }
  return absl::OkStatus();
}

absl::Status CheckAddress(const std::string& field, const std::string& text) {
  in6_addr address;
  if (inet_pton(AF_INET, text.c_str(), &address) == 1 ||
      inet_pton(AF_INET6, text.c_str(), &address) == 1) {
    return absl::OkStatus();
  }
  return InvalidParameter(field, Quote(text), " is not an IP address; write one such as 10.0.0.2");
}

absl::Status CheckNamesAndAddresses(const std::string& path,
                                    const v1::ContainerDefinition& container) {
  if (!container.hostname().empty()) {
    RETURN_IF_ERROR(CheckLength(path + ".hostname", container.hostname(), kMaxHostnameLength));
    RETURN_IF_ERROR(CheckDomain(path + ".hostname", container.hostname()));
  }
  RETURN_IF_ERROR(CheckEach(path + ".dnsServers", container.dns_servers(), CheckAddress));
  RETURN_IF_ERROR(
      CheckEach(path + ".dnsSearchDomains", container.dns_search_domains(), CheckDomain));
  return CheckEach(path + ".extraHosts", container.extra_hosts(),
                   [](const std::string& entry, const v1::HostEntry& host) {
                     RETURN_IF_ERROR(CheckDomain(entry + ".hostname", host.hostname()));
                     // This is Docker's name for the host's own address.
                     if (host.ip_address() == "host-gateway") return absl::OkStatus();
                     return CheckAddress(entry + ".ipAddress", host.ip_address());
                   });
}

}  // namespace

absl::Status CheckDomain(absl::string_view field, absl::string_view name) {
  RETURN_IF_ERROR(CheckPresent(field, name));
  RETURN_IF_ERROR(CheckLength(field, name, kMaxDomainLength));
  const auto is_valid = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("-._", c);
  };
  if (std::ranges::all_of(name, is_valid)) return absl::OkStatus();
  return InvalidParameter(field, Quote(name),
                          " is not a host name; use letters, digits, hyphens and dots");
}

absl::Status CheckNetworking(const v1::TaskDefinition& definition) {
  const absl::string_view mode = NetworkModeOf(definition);
  PortChecker ports(mode);
  return CheckEach("containerDefinitions", definition.container_definitions(),
                   [&](const std::string& path, const v1::ContainerDefinition& container) {
                     RETURN_IF_ERROR(CheckModeAllows(path, container, mode));
                     RETURN_IF_ERROR(CheckNamesAndAddresses(path, container));
                     return ports.Check(path + ".portMappings", container.port_mappings());
                   });
}

}  // namespace berth::definitions
