#pragma once

#include <string>

#include "tests/engine/world/world.h"

namespace berth {

// One service of a World.
class TestService {
 public:
  // Registers a definition of the service's name from `container`, and creates the service.
  static TestService Replicas(World& world, const std::string& name, int count,
                              const std::string& container = "memory: 64",
                              const std::string& more = "");
  // `tags` is like "drain=keep gate=false".
  static TestService Daemon(World& world, const std::string& name,
                            const std::string& container = "memory: 64",
                            const std::string& tags = "", const std::string& more = "");

  void Update(const std::string& request);
  // Deploys a new revision, and returns the deployment's id.
  std::string Deploy(const std::string& container, const std::string& more = "");

  v1::Service Describe() const;
  v1::Explanation Explain() const { return world_.Explain(name_); }
  std::string Events() const;
  std::string Rollout() const { return Describe().deployments(0).rollout_state(); }

  // Those that are wanted and placed.
  Ids Tasks() const;
  // Its one task on the host that has not stopped; empty if it has none.
  std::string TaskOn(const Host& host) const;
  // How many wanted tasks each host has, in the order in which the hosts were added.
  std::vector<int> PerHost() const;
  // Counted from the state itself: its tasks that are ready, and all that have not stopped.
  int Ready() const;
  int Present() const;

 private:
  TestService(World& world, std::string name) : world_(world), name_(std::move(name)) {}

  std::vector<const Task*> Live() const;

  World& world_;
  std::string name_;
};

void SetState(World& world, const Host& host, const std::string& status,
              const std::string& more = "");

}  // namespace berth
