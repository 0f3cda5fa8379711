#include "scheduler/placement/index/gpu_packing.h"

#include <cmath>

namespace berth {
namespace {

// Losses are compared in steps of a twentieth of a device. A sample cannot tell them apart more
// finely, and the fuller instance is then the better choice, since it leaves others empty.
constexpr float kLossStepMilli = 50;

int32_t Loss(const Reservation& need, const Site& site, ConstraintBits met, const GpuMix& mix) {
  FreeCapacity capacity{site.Free(Resource::kCpu), site.Free(Resource::kMemory),
                        FreeGpus(site.instance, site.usage), met};
  const float before = mix.Worth(capacity);
  capacity.cpu -= need.resources.cpu();
  capacity.memory_mib -= need.resources.memory_mib();
  capacity.gpus.Take(need.gpus);
  return static_cast<int32_t>(std::lround((before - mix.Worth(capacity)) / kLossStepMilli));
}

}  // namespace

const Instance* ChooseByGpuPacking(const Shape& shape, const InstanceIndex& index,
                                   const GpuMix& mix, FitTest fits) {
  const Resources need = RoomNeeded(shape.reservation);
  const ConstraintBits required = mix.RequiredBy(shape);
  const Instance* best = nullptr;
  // The rank leaves out age, so the order in which instances joined does not choose between grades.
  std::pair<int32_t, decltype(SortKey::terms)> best_rank;
  for (const auto& [bucket, root] : index.buckets()) {
    const GpuGrade& grade = bucket.grade;
    const bool has_free = grade.kind == GpuGrade::kSomeFree;
    if (has_free && (required & ~grade.met) != 0) continue;
    index.treap().Walk(root, {}, need, [&](Slot slot, const SortKey& key) {
      const std::optional<Site> site = fits(slot);
      if (!site) return true;
      const int32_t loss = has_free ? Loss(shape.reservation, *site, grade.met, mix) : 0;
      if (const std::pair rank(loss, key.terms); best == nullptr || rank < best_rank) {
        best = &site->instance;
        best_rank = rank;
      }
      return false;
    });
    if (best != nullptr && !has_free) break;
  }
  return best;
}

}  // namespace berth
