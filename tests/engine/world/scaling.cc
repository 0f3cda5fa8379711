#include "tests/engine/world/scaling.h"

#include "absl/strings/str_join.h"

namespace berth {

void Provide(World& world, const std::string& group, const std::string& scaling,
             const std::string& more) {
  world.Call<v1::CreateCapacityProviderResponse>(
      absl::StrCat("name: ", group, ", autoScalingGroupProvider: {autoScalingGroupArn: ", group,
                   ", managedScaling: {", scaling, "}", more.empty() ? "" : ", ", more, "}"));
  const auto& attached = world.state().FindCluster("default")->record.capacity_providers();
  std::vector<std::string> names(attached.begin(), attached.end());
  names.push_back(group);
  world.Call<v1::PutClusterCapacityProvidersResponse>(absl::StrCat(
      "cluster: default, capacityProviders: [", absl::StrJoin(names, ", "),
      "], defaultCapacityProviderStrategy: [{capacityProvider: ", names[0], ", weight: 1}]"));
}

int CountWith(World& world, const Ids& tasks, const std::string& status) {
  return static_cast<int>(std::ranges::count_if(
      tasks, [&](const std::string& task) { return world.StatusOf(task) == status; }));
}

}  // namespace berth
