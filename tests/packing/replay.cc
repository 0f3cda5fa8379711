#include "tests/packing/replay.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"

namespace berth::packing {
namespace {

int DevicesOf(const Request& request) {
  return (request.gpu_milli + kDeviceMilli - 1) / kDeviceMilli;
}

int MilliOnEach(const Request& request) { return std::min(request.gpu_milli, kDeviceMilli); }

bool Fits(const Request& request, const FreeResources& host) {
  const auto has_room = [&](int free) { return free >= MilliOnEach(request); };
  return request.cpu <= host.cpu && request.memory_mib <= host.memory_mib &&
         std::ranges::count_if(host.device_milli, has_room) >= DevicesOf(request) &&
         (request.models.empty() || std::ranges::count(request.models, host.type.model) > 0);
}

class Books {
 public:
  explicit Books(const std::vector<HostType>& hosts) {
    for (const HostType& type : hosts) {
      fleet_.push_back({type, type.cpu, type.memory_mib, std::vector(type.gpus, kDeviceMilli)});
      capacity_milli_ += type.gpus * kDeviceMilli;
    }
  }

  double allocated_percent() const { return 100 * allocated_milli_ / capacity_milli_; }

  // The longest start of `requests`, up to `window`, in which each request either fits nowhere, or
  // fits more hosts than the others could take.
  std::span<const Request> Independent(std::span<const Request> requests, int window) const {
    if (window == 1) return requests.first(1);
    int fitting = 0;
    int fewest_hosts = window;
    size_t length = 0;
    for (; length < requests.size() && std::cmp_less(length, window); ++length) {
      const int hosts = HostsFor(requests[length], fewest_hosts);
      if (hosts == 0) continue;
      if (++fitting > hosts) break;
      fewest_hosts = hosts;
    }
    return requests.first(length);
  }

  absl::Status Arrive(const Request& request, Policy& policy) {
    const int number = arrivals_++;
    const auto wrong = [&](const auto&... words) {
      return absl::InternalError(absl::StrCat("request ", number, words...));
    };
    const std::optional<Assignment> seat = policy.Place(request, fleet_);
    if (!seat) {
      return HostsFor(request, 1) > 0 ? wrong(" was refused, though it fits") : absl::OkStatus();
    }
    const FreeResources& host = fleet_.at(seat->host);
    if (!Fits(request, host)) return wrong(" does not fit host ", seat->host);
    if (std::ssize(seat->devices) != DevicesOf(request)) {
      return wrong(" got ", seat->devices.size(), " devices");
    }
    Book(request, *seat, 1);
    if (std::ranges::any_of(host.device_milli, [](int free) { return free < 0; })) {
      return wrong(" overbooks a device of host ", seat->host);
    }
    placed_[number] = {request, *seat};
    return absl::OkStatus();
  }

  void Depart(const std::vector<int>& requests, Policy& policy) {
    std::vector<int> leaving;
    for (const int number : requests) {
      if (const auto entry = placed_.extract(number)) {
        Book(entry.mapped().first, entry.mapped().second, -1);
        leaving.push_back(number);
      }
    }
    if (!leaving.empty()) policy.Remove(leaving);
  }

 private:
  int HostsFor(const Request& request, int enough) const {
    int hosts = 0;
    for (const FreeResources& host : fleet_) {
      if (Fits(request, host) && ++hosts == enough) break;
    }
    return hosts;
  }

  void Book(const Request& request, const Assignment& seat, int sign) {
    FreeResources& host = fleet_[seat.host];
    host.cpu -= sign * request.cpu;
    host.memory_mib -= sign * request.memory_mib;
    for (const int device : seat.devices)
      host.device_milli.at(device) -= sign * MilliOnEach(request);
    allocated_milli_ += sign * request.gpu_milli;
  }

  std::vector<FreeResources> fleet_;
  std::map<int, std::pair<Request, Assignment>> placed_;
  int arrivals_ = 0;
  double capacity_milli_ = 0;
  double allocated_milli_ = 0;
};

// Of the hosts that fit, takes the first whose cost is least.
class LeastCost final : public Policy {
 public:
  explicit LeastCost(std::function<double(const FreeResources&)> cost) : cost_(std::move(cost)) {}

  std::optional<Assignment> Place(const Request& request,
                                  const std::vector<FreeResources>& fleet) override {
    const FreeResources* best = nullptr;
    double least = INFINITY;
    for (const FreeResources& host : fleet) {
      if (!Fits(request, host)) continue;
      if (const double cost = cost_(host); cost < least)
        std::tie(best, least) = std::pair(&host, cost);
    }
    if (best == nullptr) return std::nullopt;
    Assignment seat{static_cast<int>(best - fleet.data())};
    for (int device = 0; device < best->type.gpus; ++device) {
      if (best->device_milli[device] >= MilliOnEach(request)) seat.devices.push_back(device);
    }
    std::ranges::sort(seat.devices, {},
                      [&](int device) { return std::pair(best->device_milli[device], device); });
    seat.devices.resize(DevicesOf(request));
    return seat;
  }

 private:
  const std::function<double(const FreeResources&)> cost_;
};

}  // namespace

absl::StatusOr<double> Play(const Workload& workload, Policy& policy) {
  Books books(workload.hosts);
  double sum = 0;
  int measured = 0;
  for (const Step& step : workload.steps) {
    books.Depart(step.departures, policy);
    for (std::span<const Request> rest = step.arrivals; !rest.empty();) {
      const std::span<const Request> together = books.Independent(rest, policy.window());
      rest = rest.subspan(together.size());
      policy.Send(together);
      for (const Request& request : together) {
        if (absl::Status status = books.Arrive(request, policy); !status.ok()) return status;
      }
    }
    if (!step.measured) continue;
    sum += books.allocated_percent();
    ++measured;
  }
  return sum / measured;
}

double FirstFit(const Workload& workload) {
  LeastCost policy([](const FreeResources&) { return 0.0; });
  return Play(workload, policy).value();
}

double BestFit(const Workload& workload) {
  const double most_cpu = std::ranges::max(workload.hosts, {}, &HostType::cpu).cpu;
  const double most_milli =
      std::ranges::max(workload.hosts, {}, &HostType::gpus).gpus * kDeviceMilli;
  LeastCost policy([&](const FreeResources& host) {
    return host.cpu / most_cpu +
           std::accumulate(host.device_milli.begin(), host.device_milli.end(), 0) / most_milli;
  });
  return Play(workload, policy).value();
}

}  // namespace berth::packing
