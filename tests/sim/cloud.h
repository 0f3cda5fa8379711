#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/sim/stage.h"
#include "tests/support/fake_cloud.h"

namespace berth::sim {

class Fleet;
class Server;

// Drivers that fail, hang and lie, and the machines behind them. A call goes on when the server
// dies, and only its answer is lost.
class Cloud final : public FakeCloud {
 public:
  Cloud(Stage& stage, sim::Server& server, Fleet& fleet);

  void Start(DriverCall call) override;

  // The group takes the machine away by itself, after showing it as leaving for a while.
  void Reclaim(const std::string& id, absl::Duration notice);
  // How many listings have wrongly lacked the machine.
  int omissions(const std::string& id) const {
    return omissions_.contains(id) ? omissions_.at(id) : 0;
  }
  // Schedules something that the cloud is not quiet without.
  void Later(absl::Duration delay, std::function<void()> action);
  // Whether no call is under way, and no machine is booting or about to be taken away.
  bool quiet() const { return under_way_ == 0; }

  // Hears of each machine that is about to be terminated at the server's request.
  std::function<void(const std::string& id)> on_terminate;

 private:
  void PowerOn(const DriverCall& call, const std::string& id) override;
  void PowerOff(const std::string& id) override;

  DriverResult Act(DriverCall call);
  DriverResult Misbehave(const DriverCall& call);
  void Distort(const DriverCall& call, std::vector<Member>& members);
  void Answer(const DriverCall& call, int life, DriverResult result);

  Stage& stage_;
  sim::Server& server_;
  Fleet& fleet_;
  const size_t odds_;  // Against each fault, at each call.
  int under_way_ = 0;
  std::map<std::string, int> omissions_;
  std::map<std::string, std::vector<Member>> last_listings_;  // By group.
};

}  // namespace berth::sim
