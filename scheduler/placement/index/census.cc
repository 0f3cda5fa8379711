#include "scheduler/placement/index/census.h"

#include <algorithm>
#include <optional>

namespace berth {

void Census::MarkStale(const Instance& instance) {
  for (auto& [inputs, grouping] : groupings_) grouping.stale.insert(instance.ordinal);
}

const Census::Grouping& Census::CatchUp(FitInputs inputs) {
  const auto [entry, is_new] = groupings_.try_emplace(inputs);
  Grouping& grouping = entry->second;
  const auto add = [&](const Instance& instance) {
    const size_t hash = grouping.hashes[instance.ordinal] = inputs.HashOf(instance);
    grouping.members[hash].emplace(instance.ordinal, &instance);
  };
  if (is_new) {
    for (const auto& [ordinal, instance] : cluster_.instances) add(*instance);
  }
  for (const uint32_t ordinal : std::exchange(grouping.stale, {})) {
    if (const auto before = grouping.hashes.extract(ordinal)) {
      const auto group = grouping.members.find(before.mapped());
      group->second.erase(ordinal);
      if (group->second.empty()) grouping.members.erase(group);
    }
    const auto instance = cluster_.instances.find(ordinal);
    if (instance != cluster_.instances.end()) add(*instance->second);
  }
  return grouping;
}

std::vector<Census::Group> Census::GroupsFor(const Shape& shape, const Instances& apart) {
  std::vector<Group> groups;
  const std::optional<FitInputs> inputs = FitInputs::Of(shape);
  if (!inputs) {
    for (const auto& [ordinal, instance] : cluster_.instances) groups.push_back({instance, 1});
    return groups;
  }

  const Grouping& grouping = CatchUp(*inputs);
  absl::flat_hash_map<size_t, int32_t> left_out;  // By hash.
  for (const Instance* instance : apart) {
    groups.push_back({instance, 1});
    ++left_out[grouping.hashes.at(instance->ordinal)];
  }
  for (const auto& [hash, members] : grouping.members) {
    const auto fewer = left_out.find(hash);
    const auto size = static_cast<int32_t>(members.size());
    if (fewer == left_out.end()) {
      groups.push_back({members.begin()->second, size});
    } else if (fewer->second < size) {
      const auto first = std::find_if(members.begin(), members.end(), [&](const auto& member) {
        return !apart.contains(member.second);
      });
      groups.push_back({first->second, size - fewer->second});
    }
  }
  return groups;
}

}  // namespace berth
