#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/state.h"

// The rules of placement by brute force: it looks at every instance, adds up its tasks afresh, and
// shares no code with the real placer. It knows hosts with a zone and a rack, and subnets that are
// named after their zones.
namespace berth {

struct Requirements {
  int cpu = 0;
  int memory = 0;
  int gpu_milli = 0;
  bool port = false;  // There is only one.
  bool distinct = false;
  std::string subnet;
  std::string rack;
  std::string group;
  std::string provider;
  bool daemon = false;
  bool volume = false;  // There is only one.
};

// What an instance has free.
struct HostCapacity {
  const Instance* instance = nullptr;
  int cpu = 0;
  int memory = 0;
  int enis = 0;
  bool port = false;
  int group = 0;
  int wanted_in_group = 0;          // What spreading counts.
  std::map<std::string, int> gpus;  // Those in service.
  std::string zone;
  std::string rack;
};

class PlacementOracle {
 public:
  PlacementOracle(const State& state, Requirements ask);

  // By instance id.
  const std::map<std::string, HostCapacity>& hosts() const { return hosts_; }
  // The names of the checks that it fails, but for those that keep room for others.
  std::vector<std::string> Failures(const HostCapacity& host) const;
  // How many instances fail each check.
  std::map<std::string, int> Failing() const;
  bool FitsWhenEmpty(const HostCapacity& host) const;

 private:
  void TakeUnknownTasks(HostCapacity& host);

  const Requirements ask_;
  std::map<std::string, HostCapacity> hosts_;
  int64_t free_addresses_ = 1;
};

}  // namespace berth
