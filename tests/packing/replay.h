#pragma once

#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "tests/packing/workload.h"

// Plays a workload against a policy, and keeps its own books. It shares no code with the scheduler.
namespace berth::packing {

// What is free on one host.
struct FreeResources {
  HostType type;
  int cpu = 0;
  int memory_mib = 0;
  std::vector<int> device_milli;
};

// Indexes into the workload's hosts, and into that host's devices.
struct Assignment {
  bool operator==(const Assignment&) const = default;

  int host = 0;
  std::vector<int> devices;
};

class Policy {
 public:
  virtual ~Policy() = default;

  // How many requests it can be sent ahead of their answers.
  virtual int window() const { return 1; }
  // The requests that Place is asked for next. Whether each has room does not depend on the order
  // in which they are served, so a wrong refusal cannot hide behind another request.
  virtual void Send(std::span<const Request> /*requests*/) {}
  // Nothing if the request is refused.
  virtual std::optional<Assignment> Place(const Request& request,
                                          const std::vector<FreeResources>& fleet) = 0;
  // Returns once these requests, all of which were placed, have given back what they held. They are
  // numbered as in Step.
  virtual void Remove(const std::vector<int>& /*requests*/) {}
};

// The percentage of the fleet's GPUs that is allocated, as a mean over the measured steps. An error
// if a request is put where it does not fit, or is refused though it fits somewhere.
absl::StatusOr<double> Play(const Workload& workload, Policy& policy);

// The same for two well-known policies, which both give a share the fullest device that has room.
// First fit takes the host that joined first. Best fit, as in Weng et al., takes the one with least
// left, where CPU and GPU weigh the same and each is a fraction of the largest host's.
double FirstFit(const Workload& workload);
double BestFit(const Workload& workload);

}  // namespace berth::packing
