#include "tests/packing/workload.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace berth::packing {
namespace {

constexpr double kOverload = 1.3;

// With departures, the tasks that would be alive at once ask for this much of the fleet's GPUs.
constexpr double kSteadyLoad = 1.1;
constexpr int kStepsInMeanLife = 20;
constexpr int kSteps = 4 * kStepsInMeanLife;

class SeededRandom {
 public:
  explicit SeededRandom(uint64_t seed) : random_(seed) {}

  int Below(size_t bound) { return static_cast<int>(random_() % bound); }
  double Between(double low, double high) { return low + (high - low) * Below(1'000'000) / 1e6; }
  template <typename T>
  T OneOf(const std::vector<T>& choices) {
    return choices[Below(choices.size())];
  }
  template <typename T>
  void Shuffle(std::vector<T>& items) {
    for (size_t left = items.size(); left > 1; --left) {
      std::swap(items[left - 1], items[Below(left)]);
    }
  }

 private:
  std::mt19937_64 random_;
};

template <typename T>
double Sum(const std::vector<T>& items, int T::*amount) {
  double sum = 0;
  for (const T& item : items) sum += item.*amount;
  return sum;
}

// Two to five types in equal numbers. The first has eight devices, so that any request has a home.
std::vector<HostType> RandomFleet(int size, SeededRandom& rng) {
  std::vector<HostType> types(2 + rng.Below(4));
  for (size_t index = 0; index < types.size(); ++index) {
    const int gpus = index == 0 ? 8 : rng.OneOf<int>({1, 2, 4, 8});
    const int cpu = 1024 * gpus * rng.OneOf<int>({6, 8, 12, 16, 24, 32});
    types[index] = {gpus, cpu, cpu * rng.OneOf<int>({4, 4, 6, 8}), absl::StrCat("m", index)};
  }
  std::vector<HostType> hosts(size);
  for (int host = 0; host < size; ++host) hosts[host] = types[host % types.size()];
  return hosts;
}

int RandomGpuMilli(Kind kind, bool may_be_none, SeededRandom& rng) {
  const int share = 50 + 10 * rng.Below(86);
  if (kind == Kind::kSharesOnly) return share;
  if (kind == Kind::kMultiGpu) return kDeviceMilli * rng.OneOf<int>({1, 2, 2, 4, 4, 8});
  const int percentile = rng.Below(100);
  if (may_be_none && percentile < (kind == Kind::kCpuHeavy ? 35 : 15)) return 0;
  if (percentile < 55) return share;
  return kDeviceMilli * (percentile < 88 ? 1 : rng.OneOf<int>({2, 4, 8}));
}

// Up to 47 shapes, whose popularity follows Zipf's law. CPU and memory are scaled so that requests
// for all of the fleet's GPUs ask for a chosen part of those too.
std::vector<Request> RandomRequests(Kind kind, const std::vector<HostType>& hosts,
                                    SeededRandom& rng) {
  std::vector<Request> requests;
  const int shapes = 8 + rng.Below(40);
  for (int rank = 1; rank <= shapes; ++rank) {
    const int gpu_milli = RandomGpuMilli(kind, rank > 1, rng);
    const double cpu = (gpu_milli > 0 ? gpu_milli : kDeviceMilli) * std::exp(rng.Between(-1, 1));
    const double memory = cpu * std::exp(rng.Between(-0.6, 0.6));
    requests.insert(requests.end(), 1 + 100 / rank,
                    {static_cast<int>(cpu), static_cast<int>(memory), gpu_milli});
  }
  const double fleets =
      Sum(requests, &Request::gpu_milli) / (kDeviceMilli * Sum(hosts, &HostType::gpus));
  const auto scale = [&](int Request::*amount, int HostType::*capacity, double load) {
    const double factor = load * fleets * Sum(hosts, capacity) / Sum(requests, amount);
    for (Request& request : requests) request.*amount = static_cast<int>(request.*amount * factor);
  };
  scale(&Request::cpu, &HostType::cpu,
        kind == Kind::kCpuHeavy ? rng.Between(0.9, 1.2) : rng.Between(0.5, 0.9));
  scale(&Request::memory_mib, &HostType::memory_mib, rng.Between(0.4, 0.8));
  return requests;
}

// Appends random requests, as long as all together ask for no more than `gpu_milli`.
void DrawUpTo(double gpu_milli, const std::vector<Request>& population, SeededRandom& rng,
              std::vector<Request>& requests) {
  for (double asked = Sum(requests, &Request::gpu_milli);;) {
    Request next = rng.OneOf(population);
    asked += next.gpu_milli;
    if (asked > gpu_milli) return;
    requests.push_back(std::move(next));
  }
}

// Lives are spread evenly up to twice their mean. Only the second half is measured, by which time
// as many leave as arrive.
std::vector<Step> WithDepartures(const std::vector<Request>& arrivals, SeededRandom& rng) {
  std::vector<Step> steps(kSteps);
  for (size_t number = 0; number < arrivals.size(); ++number) {
    const size_t start = number * kSteps / arrivals.size();
    steps[start].arrivals.push_back(arrivals[number]);
    const size_t end = start + 1 + rng.Below(2 * kStepsInMeanLife - 1);
    if (end < steps.size()) steps[end].departures.push_back(static_cast<int>(number));
  }
  for (int step = 0; step < kSteps / 2; ++step) steps[step].measured = false;
  return steps;
}

}  // namespace

std::string Request::GpuValue() const {
  return gpu_milli == 0 ? "" : absl::StrCat(static_cast<double>(gpu_milli) / kDeviceMilli);
}

std::string Request::Expression() const {
  return models.empty() ? ""
                        : absl::StrCat("attribute:model in [", absl::StrJoin(models, ", "), "]");
}

Workload Overload(Scenario scenario, uint64_t seed) {
  SeededRandom rng(seed);
  Step step{.arrivals = scenario.requests};
  rng.Shuffle(step.arrivals);
  DrawUpTo(kOverload * kDeviceMilli * Sum(scenario.hosts, &HostType::gpus), scenario.requests, rng,
           step.arrivals);
  return {std::move(scenario.hosts), {std::move(step)}};
}

Workload Generate(Kind kind, int hosts, uint64_t seed) {
  SeededRandom rng(seed);
  Workload workload{.hosts = RandomFleet(hosts, rng)};
  const std::vector<Request> population = RandomRequests(kind, workload.hosts, rng);
  const bool leave = kind == Kind::kDepartures;
  const double load = leave ? kSteadyLoad * kSteps / kStepsInMeanLife : kOverload;
  Step all;
  DrawUpTo(load * kDeviceMilli * Sum(workload.hosts, &HostType::gpus), population, rng,
           all.arrivals);
  workload.steps = leave ? WithDepartures(all.arrivals, rng) : std::vector{all};
  return workload;
}

void Arrange(std::vector<HostType>& hosts, JoinOrder order, uint64_t seed, int batch) {
  std::ranges::sort(hosts);
  if (order == JoinOrder::kLargestFirst) std::ranges::reverse(hosts);
  if (order != JoinOrder::kShuffled) return;
  std::vector<std::vector<HostType>> batches;
  for (const HostType& host : hosts) {
    if (batches.empty() || batches.back().front() != host || std::ssize(batches.back()) == batch) {
      batches.emplace_back();
    }
    batches.back().push_back(host);
  }
  SeededRandom(seed).Shuffle(batches);
  hosts.clear();
  for (const auto& together : batches) hosts.insert(hosts.end(), together.begin(), together.end());
}

}  // namespace berth::packing
