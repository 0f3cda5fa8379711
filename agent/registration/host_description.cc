#include "agent/registration/host_description.h"

#include <sys/sysinfo.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include "absl/strings/str_cat.h"
#include "agent/network/host_address.h"
#include "agent/registration/hello.h"
#include "base/status.h"
#include "base/text.h"
#include "protocol/agent_features.h"
#include "protocol/cpu_units.h"

namespace berth::agent {
namespace {

absl::StatusOr<int32_t> LessReserve(int64_t total, int32_t reserve, absl::string_view flag) {
  if (reserve >= 0 && reserve < total) return static_cast<int32_t>(total - reserve);
  return absl::InvalidArgumentError(absl::StrCat(flag, " is ", reserve, ", but this host has ",
                                                 total, " in all; reserve less than that"));
}

}  // namespace

absl::StatusOr<v1::Hello> DescribeHost(const HostOptions& options, int32_t enis,
                                       const std::vector<v1::Gpu>& gpus) {
  if (!options.advertise_address.empty()) {
    RETURN_IF_ERROR(CheckAdvertisedAddress(options.advertise_address));
  }
  struct sysinfo system {};
  char host_name[HOST_NAME_MAX + 1] = {};
  if (sysinfo(&system) != 0 || gethostname(host_name, HOST_NAME_MAX) != 0) {
    return absl::ErrnoToStatus(errno, "cannot read the host's name and memory");
  }
  const auto total_mib = static_cast<int64_t>((uint64_t{system.totalram} * system.mem_unit) >> 20);
  ASSIGN_OR_RETURN(const int32_t cpu, LessReserve(int64_t{get_nprocs()} * kCpuUnitsPerVcpu,
                                                  options.reserved_cpu, "--reserved-cpu"));
  ASSIGN_OR_RETURN(const int32_t memory_mib,
                   LessReserve(total_mib, options.reserved_memory_mib, "--reserved-memory"));

  v1::Hello hello = BasicHello(options.join, gpus);
  hello.set_host_id(Printable(options.join.host_id.empty() ? host_name : options.join.host_id));
  hello.set_address(options.advertise_address);
  hello.set_cpu(cpu);
  hello.set_memory_mib(memory_mib);
  hello.set_enis(enis);
  hello.add_features(std::string(kPrefetchFeature));
  if (enis > 0) hello.add_features(std::string(kSecurityGroupsFeature));
  return hello;
}

}  // namespace berth::agent
