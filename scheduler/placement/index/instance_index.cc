#include "scheduler/placement/index/instance_index.h"

#include "scheduler/placement/fit/free_gpus.h"

namespace berth {

Resources RoomAt(const Site& site) {
  Resources room = site.FreeScalars();
  if (!site.instance.gpus.empty()) {
    const FreeGpus gpus(site.instance, site.usage);
    room[Resource::kGpu] = std::max(gpus.whole_devices() * kWholeGpu, gpus.largest_share_milli());
  }
  return room;
}

int32_t AmountOf(Preference::Kind kind, const Shape& shape, const Site& site) {
  switch (kind) {
    case Preference::kHasGpus:
      return site.instance.gpus.empty() ? 0 : 1;
    case Preference::kFreeGpu:
      return site.Free(Resource::kGpu);
    case Preference::kFreeCpu:
      return site.Free(Resource::kCpu);
    case Preference::kFreeMemory:
      return site.Free(Resource::kMemory);
    case Preference::kCohortOnInstance:
      return site.usage.TasksOfCohort(shape.cohort);
    case Preference::kCohortOnAttribute:
      break;
  }
  return 0;
}

Resources RoomNeeded(const Reservation& reservation) {
  Resources need = reservation.resources;
  need[Resource::kGpu] = LargestPieceMilli(reservation.gpus);
  return need;
}

InstanceIndex::InstanceIndex(std::shared_ptr<const Shape> shape, bool filtered, size_t slots,
                             const GpuMix& mix)
    : shape_(std::move(shape)), filtered_(filtered), mix_(mix) {
  for (Slot slot = 0; slot < slots; ++slot) MarkStale(slot);
}

void InstanceIndex::Regrade(std::span<const Instance* const> instances) {
  absl::flat_hash_map<uint64_t, ConstraintBits> met_by_class;
  for (Slot slot = 0; slot < entries_.size(); ++slot) {
    const Entry& entry = entries_[slot];
    if (entry.stale || !entry.listed || entry.bucket.grade.kind != GpuGrade::kSomeFree) continue;
    const auto [met, is_new] = met_by_class.try_emplace(entry.attribute_class);
    if (is_new) met->second = mix_.MetBy(*instances[slot]);
    if (met->second != entry.bucket.grade.met) MarkStale(slot);
  }
}

void InstanceIndex::MarkStale(Slot slot) {
  if (slot >= entries_.size()) entries_.resize(slot + 1);
  if (!std::exchange(entries_[slot].stale, true)) stale_.push_back(slot);
}

size_t InstanceIndex::Refresh(std::span<const Instance* const> instances, const Subnets& subnets) {
  for (const Slot slot : stale_) RefreshSlot(slot, instances[slot], subnets);
  const size_t refreshed = stale_.size();
  stale_.clear();
  return refreshed;
}

void InstanceIndex::RefreshSlot(Slot slot, const Instance* instance, const Subnets& subnets) {
  Entry& entry = entries_[slot];
  entry.stale = false;
  const auto unlist = [&] {
    const auto bucket = buckets_.find(entry.bucket);
    treap_.Erase(bucket->second, slot);
    if (bucket->second == kNoSlot) buckets_.erase(bucket);
    entry.listed = false;
  };
  if (instance == nullptr || !Admits({*instance, instance->usage, subnets})) {
    if (entry.listed) unlist();
    return;
  }
  const Site site{*instance, instance->usage, subnets};
  const SortKey key = KeyOf(site);
  const Resources room = RoomAt(site);
  const bool same_class = entry.attribute_class == instance->attributes->id;
  const GpuGrade grade = shape_->packed ? GpuGrade::Of(site, mix_) : GpuGrade();
  const bool same_bucket = same_class && entry.bucket.grade == grade;
  if (entry.listed && same_bucket && treap_.Unchanged(slot, key, room)) return;
  if (entry.listed) unlist();
  entry.bucket.grade = grade;
  if (!same_class) {
    entry.attribute_class = instance->attributes->id;
    entry.bucket.values.clear();
    for (const Preference& preference : shape_->preferences) {
      if (preference.kind != Preference::kCohortOnAttribute) continue;
      entry.bucket.values.emplace_back(
          instance->attributes->Find(preference.attribute).value_or(""));
    }
  }
  treap_.Insert(buckets_.try_emplace(entry.bucket, kNoSlot).first->second, slot, key, room);
  entry.listed = true;
}

bool InstanceIndex::Admits(const Site& site) const {
  if (!filtered_) return TakesWork(site.instance);
  // The shapes that share the index may be barred from different instances.
  return (Fit(*shape_, site) - kRoomChecks - Checks{Check::kFailedStart}).empty();
}

SortKey InstanceIndex::KeyOf(const Site& site) const {
  // Multiplying by the golden ratio spaces the ordinals evenly round a circle, so that the next one
  // after a random point is a fair choice.
  SortKey key{.tie = shape_->random ? site.instance.ordinal * 0x9E3779B1U : site.instance.ordinal};
  size_t term = 0;
  for (const Preference& preference : shape_->preferences) {
    if (preference.kind == Preference::kCohortOnAttribute) continue;
    const bool counted = filtered_ || preference.kind != Preference::kCohortOnInstance;
    key.terms.at(term++) = counted ? AmountOf(preference.kind, *shape_, site) : 0;
  }
  return key;
}

}  // namespace berth
