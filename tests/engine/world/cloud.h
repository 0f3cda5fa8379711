#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tests/engine/world/host.h"
#include "tests/support/fake_cloud.h"

namespace berth {

class World;

// The driver of every group of a World. A machine's Host joins `boot_time` after its launch.
class Cloud final : public FakeCloud {
 public:
  explicit Cloud(World& world) : world_(world) {}

  void Start(DriverCall call) override;

  // The calls with this verb so far, in one group or in all.
  std::vector<DriverCall> Calls(DriverCall::Verb verb, const std::string& group = "") const;
  int launches(const std::string& group = "") const;
  // The hosts of the machines that exist, in the order in which they joined.
  std::vector<Host*> Hosts(const std::string& group = "") const;

  absl::Duration boot_time = absl::Minutes(1);
  absl::Duration call_time = absl::ZeroDuration();
  std::map<std::string, absl::Duration> call_times;  // By group, in place of that.

  // It can make a machine differ from its type, or never join.
  std::function<bool(const DriverCall&, HostSpec&)> build;
  std::function<void(Host&)> on_join;

 private:
  void PowerOn(const DriverCall& call, const std::string& id) override;
  void PowerOff(const std::string& id) override;

  World& world_;
  std::vector<DriverCall> calls_;
  std::map<std::string, Host*> hosts_;  // By machine.
};

}  // namespace berth
