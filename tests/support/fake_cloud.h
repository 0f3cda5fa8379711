#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "server/drivers/instance_driver.h"

namespace berth {

// The machines behind every group's driver. In a group that picks its own machines, it behaves as
// an Auto Scaling group does. A subclass says how long calls take and what runs on a machine.
class FakeCloud : public InstanceDriver {
 public:
  struct Server {
    std::string group;
    std::string type;
    std::string zone;
    bool scale_in_protected = false;
    bool leaving = false;
  };

  int size(const std::string& group = "") const;

  // Makes a machine as a launch would, or ends one, without the server's knowing.
  void Boot(const DriverCall& call, const std::string& id);
  void Destroy(const std::string& id);

  std::map<std::string, Server> servers;
  GroupSize own_size{.max = 1000};
  std::string launch_failure;  // While it is set, a group that picks its machines cannot grow.

  // Each can make a call fail, or a listing lie.
  std::function<absl::Status(const DriverCall&)> admit;
  std::function<void(std::vector<ListedMachine>&)> distort;

 protected:
  DriverResult Carry(const DriverCall& call, const GroupSpec& spec);

  virtual void PowerOn(const DriverCall& call, const std::string& id) = 0;
  virtual void PowerOff(const std::string& id) = 0;

 private:
  void Grow(const DriverCall& call, const GroupSpec& spec);

  int picked_ = 0;
};

}  // namespace berth
