#include "tests/engine/world/endpoints.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/modules/discovery/discovery_pages.h"

namespace berth {

Host& AddHostAt(World& world, const std::string& address, const HostSpec& spec) {
  Host& host = world.AddHost(spec);
  host.Disconnect();
  host.hello.set_address(address);
  host.Connect();
  world.Settle();
  return host;
}

Ids SortedTasksOf(World& world, const std::string& service) {
  Ids ids = world.List("serviceName: " + service);
  std::ranges::sort(ids);
  return ids;
}

Ids Expose(World& world, const std::string& name, const std::string& definition, int count,
           const std::string& more) {
  world.Call<v1::CreateServiceResponse>(absl::StrCat("serviceName: ", name, ", taskDefinition: '",
                                                     definition, "', desiredCount: ", count, ", ",
                                                     more));
  return SortedTasksOf(world, name);
}

Ids Published(const World& world) {
  Ids targets;
  const discovery::EndpointSnapshot::ClusterEndpoints listing =
      world.endpoints()->List("default").value();
  for (const discovery::EndpointPtr& endpoint : listing.endpoints) {
    targets.push_back(absl::StrCat(endpoint->address(), ":", endpoint->ports().at(0).port()));
  }
  return targets;
}

std::string TraefikPage(const World& world, const std::string& query) {
  return world.discovery_pages()
      .Answer({.method = "GET", .path = "/discovery/traefik", .query = query})
      .body;
}

}  // namespace berth
