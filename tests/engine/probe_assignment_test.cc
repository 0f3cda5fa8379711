// Which ports an agent is told to probe.

#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "server/modules/agents/probes.h"
#include "tests/engine/world/services.h"

namespace berth {
namespace {

constexpr char kMappedPorts[] =
    "memory: 64, portMappings: [{containerPort: 53, protocol: udp}, {containerPort: 80}, "
    "{containerPort: 81}]";

std::string BalancerAt(int port) {
  return absl::StrCat("{targetGroupArn: g", port, ", containerName: app, containerPort: ", port,
                      "}");
}

Ids ProbesIn(const agent::v1::Assignment& assignment) {
  Ids probes;
  for (const agent::v1::Probe& probe : assignment.probes()) {
    probes.push_back(absl::StrCat(probe.container(), ":", probe.port(), probe.http_path()));
  }
  return probes;
}

Ids ProbesOfService(const std::string& traffic, const std::string& container = kMappedPorts) {
  World world;
  const Host& host = world.AddHost();
  const TestService web = TestService::Replicas(world, "web", 1, container, traffic);
  return ProbesIn(host.AssignmentOf(web.TaskOn(host)));
}

TEST(ProbeAssignment, HasEachTcpPortOfATargetGroupOrANameOnce) {
  EXPECT_THAT(ProbesOfService(""), IsEmpty());
  EXPECT_THAT(ProbesOfService("loadBalancers: [" + BalancerAt(53) + "]"), IsEmpty());
  EXPECT_THAT(
      ProbesOfService(
          "loadBalancers: [" + BalancerAt(81) + ", " + BalancerAt(80) +
          "], serviceRegistries: [{registryArn: a, containerName: app, containerPort: 81}]"),
      ElementsAre("app:81", "app:80"));
}

TEST(ProbeAssignment, ANameWithoutAPortStandsForTheFirstTcpMapping) {
  const std::string name = "serviceRegistries: [{registryArn: web}]";
  EXPECT_THAT(ProbesOfService(name), ElementsAre("app:80"));
  EXPECT_THAT(ProbesOfService(name, "memory: 64"), IsEmpty());
}

TEST(ProbeAssignment, ThePathIsForTheTargetGroupsOrElseForTheNames) {
  auto definition = std::make_shared<v1::TaskDefinition>();
  definition->set_network_mode("awsvpc");
  v1::ContainerDefinition& sidecar = *definition->add_container_definitions();
  sidecar.set_name("sidecar");
  sidecar.set_essential(false);
  sidecar.add_port_mappings()->set_container_port(9000);
  v1::ContainerDefinition& app = *definition->add_container_definitions();
  app.set_name("app");
  app.set_essential(true);
  app.add_port_mappings()->set_container_port(80);
  TaskTemplate web{.definition = definition};
  web.record.set_health_path("/ready");
  const auto probes = [&] {
    agent::v1::Assignment assignment;
    agents::AddProbes(web, assignment);
    return ProbesIn(assignment);
  };

  v1::ServiceRegistry& name = *web.record.add_registries();
  EXPECT_THAT(probes(), ElementsAre("app:80/ready"));
  name.set_port(5432);
  v1::LoadBalancer& balancer = *web.record.add_load_balancers();
  balancer.set_container_name("app");
  balancer.set_container_port(80);
  EXPECT_THAT(probes(), ElementsAre("app:80/ready", "app:5432"));
}

}  // namespace
}  // namespace berth
