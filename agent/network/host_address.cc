#include "agent/network/host_address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <sys/socket.h>

#include <cstdint>
#include <limits>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/host_and_port.h"
#include "base/text.h"

namespace berth::agent {
namespace {

// The columns of /proc/net/route.
enum RouteColumn { kInterface = 0, kMetric = 6, kMask = 7 };

// Any port would do, because connecting a datagram socket only chooses its route.
constexpr uint16_t kDiscardPort = 9;

std::string Format(const sockaddr_in& address) {
  char text[INET_ADDRSTRLEN] = {};
  inet_ntop(AF_INET, &address.sin_addr, text, sizeof(text));
  return text;
}

std::string DefaultInterface() {
  const std::string table = ReadFile("/proc/net/route").value_or("");
  std::string best;
  int64_t lowest = std::numeric_limits<int64_t>::max();
  for (const absl::string_view line : absl::StrSplit(table, '\n')) {
    const std::vector<absl::string_view> route = absl::StrSplit(line, '\t');
    int64_t metric = 0;
    if (route.size() > kMask && route[kMask] == "00000000" && route[kInterface] != "*" &&
        absl::SimpleAtoi(route[kMetric], &metric) && metric < lowest) {
      best = std::string(route[kInterface]);
      lowest = metric;
    }
  }
  return best;
}

std::string AddressTowards(const std::string& host) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(kDiscardPort)};
  if (inet_pton(AF_INET, host == "localhost" ? "127.0.0.1" : host.c_str(), &address.sin_addr) !=
      1) {
    return "";
  }
  const FileDescriptor probe(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  if (!probe.ok() || connect(probe.number(), generic, size) != 0 ||
      getsockname(probe.number(), generic, &size) != 0) {
    return "";
  }
  return Format(address);
}

}  // namespace

std::string AddressOn(const std::string& interface) {
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return "";
  const absl::Cleanup release = [all] { freeifaddrs(all); };
  for (const ifaddrs* one = all; one != nullptr; one = one->ifa_next) {
    if (one->ifa_name == interface && one->ifa_addr && one->ifa_addr->sa_family == AF_INET) {
      return Format(*reinterpret_cast<const sockaddr_in*>(one->ifa_addr));
    }
  }
  return "";
}

bool IsOwnAddress(const std::string& address) {
  sockaddr_in parsed{.sin_family = AF_INET};
  const FileDescriptor probe(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return inet_pton(AF_INET, address.c_str(), &parsed.sin_addr) == 1 && probe.ok() &&
         bind(probe.number(), reinterpret_cast<const sockaddr*>(&parsed), sizeof(parsed)) == 0;
}

absl::Status CheckAdvertisedAddress(const std::string& address) {
  if (in_addr parsed{}; inet_pton(AF_INET, address.c_str(), &parsed) == 1 &&
                        parsed.s_addr != INADDR_ANY && parsed.s_addr != INADDR_NONE) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("--advertise-address: ", Quote(address), " is not valid; give the IPv4 address ",
                   "at which load balancers reach this host, with no port"));
}

std::string FindHostAddress(std::span<const std::string> servers) {
  std::string address = AddressOn(DefaultInterface());
  for (const std::string& server : servers) {
    if (address.empty()) address = AddressTowards(std::string(HostOf(server)));
  }
  return address;
}

}  // namespace berth::agent
