#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

// Fleets and streams of requests that GPU packing is judged on. A seed always gives the same one.
namespace berth::packing {

inline constexpr int kDeviceMilli = 1000;

struct HostType {
  auto operator<=>(const HostType&) const = default;

  int gpus = 0;
  int cpu = 0;
  int memory_mib = 0;
  std::string model;  // The value of its attribute `model`.
};

struct Request {
  auto operator<=>(const Request&) const = default;

  // As a container's GPU requirement and as a memberOf expression. Each is empty if there is none.
  std::string GpuValue() const;
  std::string Expression() const;

  int cpu = 0;
  int memory_mib = 0;
  int gpu_milli = 0;                // A share of one device, or a number of whole ones.
  std::vector<std::string> models;  // Empty if any will do.
};

// What a fleet has, and the population that requests are drawn from.
struct Scenario {
  std::vector<HostType> hosts;
  std::vector<Request> requests;
};

struct Step {
  std::vector<int> departures;  // Earlier requests, numbered from 0 in the order of their arrival.
  std::vector<Request> arrivals;
  bool measured = true;  // Whether the allocation at its end counts towards the result.
};

struct Workload {
  std::vector<HostType> hosts;  // In the order in which they join.
  std::vector<Step> steps;
};

// The protocol of Weng et al., USENIX ATC 2023: the requests are shuffled, and more are drawn from
// them until they ask for 130% of the fleet's GPUs. None leaves, and none is tried twice.
Workload Overload(Scenario scenario, uint64_t seed);

enum class Kind { kCpuHeavy, kMultiGpu, kSharesOnly, kDepartures };

// The seed also picks the types of host and the shapes of request.
Workload Generate(Kind kind, int hosts, uint64_t seed);

enum class JoinOrder { kShuffled, kSmallestFirst, kLargestFirst };

// A shuffle moves up to `batch` hosts of a type together.
void Arrange(std::vector<HostType>& hosts, JoinOrder order, uint64_t seed, int batch = 1);

}  // namespace berth::packing
