#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "model/quantities.h"

// The resources that instances offer and tasks take. Fit, the index, the packer, the totals and the
// metrics all loop over the table below, so none of them needs a change for a new resource.
namespace berth {

// A new resource goes at the end, because the API lists resources in this order.
enum class Resource : uint8_t { kCpu, kMemory, kGpu, kEni };

struct ResourceInfo {
  const char* name;      // The API, the metrics and ECS's reasons use this name.
  const char* label;     // This names it in a sentence.
  const char* unit;      // This follows a number where the sentence has named the resource.
  const char* noun;      // This follows a number where the sentence has not.
  const char* variable;  // An exec driver finds a machine's amount in this variable.
  int32_t scale = 1;     // Users see amounts divided by this.
  // Whether it counts when judging how near an instance is to having room for a task.
  bool measures_size = true;
};

// The rows are in the order of Resource.
inline constexpr std::array kResourceTable{
    ResourceInfo{"CPU", "CPU", "units", "CPU units", "BERTH_CPU"},
    ResourceInfo{"MEMORY", "memory", "MiB", "MiB of memory", "BERTH_MEMORY"},
    ResourceInfo{"GPU", "GPUs", "", "", "BERTH_GPUS", kWholeGpu},
    ResourceInfo{"ENI", "ENI slots", "slot", "ENI slot", "BERTH_ENIS", 1, false},
};
inline constexpr size_t kResourceCount = kResourceTable.size();

constexpr const ResourceInfo& InfoOf(Resource resource) {
  return kResourceTable[static_cast<size_t>(resource)];
}

inline constexpr auto kAllResources = [] {
  std::array<Resource, kResourceCount> all{};
  for (size_t index = 0; index < all.size(); ++index) all[index] = static_cast<Resource>(index);
  return all;
}();

// For these, one number says all that there is to know. GPUs are the exception, because a task gets
// particular devices, and shares on different devices do not add up to a whole one.
inline constexpr auto kScalarResources = [] {
  std::array<Resource, kResourceCount - 1> scalars{};
  std::ranges::remove_copy(kAllResources, scalars.begin(), Resource::kGpu);
  return scalars;
}();

// An amount of every resource. The loops have constant bounds and are unrolled, so this costs the
// same as a struct with a member for each.
template <typename Amount>
struct BasicResources {
  constexpr Amount& operator[](Resource resource) { return amounts[static_cast<size_t>(resource)]; }
  constexpr Amount operator[](Resource resource) const {
    return amounts[static_cast<size_t>(resource)];
  }

  Amount cpu() const { return (*this)[Resource::kCpu]; }
  Amount memory_mib() const { return (*this)[Resource::kMemory]; }
  Amount gpu_milli() const { return (*this)[Resource::kGpu]; }
  Amount enis() const { return (*this)[Resource::kEni]; }

  // Returns the amount in the unit that users see, rounded down.
  Amount Whole(Resource resource) const { return (*this)[resource] / InfoOf(resource).scale; }

  // Adds `other` that many times. A negative number subtracts.
  template <typename Other>
  BasicResources& Add(const BasicResources<Other>& other, Amount times = 1) {
#pragma GCC unroll 8
    for (size_t at = 0; at < kResourceCount; ++at) amounts[at] += times * other.amounts[at];
    return *this;
  }

  // Raises each amount that is less than `other`'s.
  void RaiseTo(const BasicResources& other) {
#pragma GCC unroll 8
    for (size_t at = 0; at < kResourceCount; ++at) {
      amounts[at] = std::max(amounts[at], other.amounts[at]);
    }
  }

  // Lowers each amount that is more than `other`'s, but not below zero.
  void LowerTo(const BasicResources& other) {
    for (size_t at = 0; at < kResourceCount; ++at) {
      amounts[at] = std::clamp<Amount>(other.amounts[at], 0, amounts[at]);
    }
  }

  // Returns whether there is at least `need` of every resource.
  bool Covers(const BasicResources& need) const {
#pragma GCC unroll 8
    for (size_t at = 0; at < kResourceCount; ++at) {
      if (amounts[at] < need.amounts[at]) return false;
    }
    return true;
  }

  // This order is for sorting and for keys. Covers says whether one is enough for another.
  auto operator<=>(const BasicResources&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const BasicResources& resources) {
    return Hash::combine(std::move(hash), resources.amounts);
  }

  std::array<Amount, kResourceCount> amounts{};
};

// The amounts of one task or one instance.
using Resources = BasicResources<int32_t>;
// A sum over many tasks or instances.
using ResourceTotals = BasicResources<int64_t>;

// Stored records, the agent's Hello and the API's messages give the scalar resources the same field
// names. Each of them describes GPUs in its own way, so these two leave GPUs out.
template <typename Message>
Resources ReadScalarResources(const Message& message) {
  Resources resources;
  resources[Resource::kCpu] = message.cpu();
  resources[Resource::kMemory] = message.memory_mib();
  resources[Resource::kEni] = message.enis();
  return resources;
}

template <typename Message>
void WriteScalarResources(const Resources& resources, Message& message) {
  message.set_cpu(resources[Resource::kCpu]);
  message.set_memory_mib(resources[Resource::kMemory]);
  message.set_enis(resources[Resource::kEni]);
}

}  // namespace berth
