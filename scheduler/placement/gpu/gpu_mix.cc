#include "scheduler/placement/gpu/gpu_mix.h"

#include <algorithm>
#include <limits>
#include <tuple>

namespace berth {
namespace {

constexpr size_t kSampleSize = 128;
constexpr size_t kMaxTracked = std::numeric_limits<ConstraintBits>::digits;

// A refusal shows that room for a shape has run out, and a large shape's is the slowest to come
// back. So a refused request counts as this many for each device that it asked for.
constexpr float kRefusalWeight = 4;

// This stands for the size of a request for "ALL".
constexpr int32_t kEveryDevice = std::numeric_limits<int32_t>::max();

int32_t UsableMilli(const FreeGpus& room, int32_t piece_milli) {
  if (piece_milli < kWholeGpu) return room.MilliOnDevicesWith(piece_milli);
  const int32_t whole_milli = room.whole_devices() * kWholeGpu;
  if (piece_milli == kEveryDevice) return room.untouched() ? whole_milli : 0;
  return whole_milli - whole_milli % piece_milli;
}

}  // namespace

void GpuMix::Observe(const std::shared_ptr<const Shape>& shape, bool refused) {
  ++requests_;
  if (sample_.size() < kSampleSize) {
    sample_.push_back({shape, refused});
  } else {
    // This is reservoir sampling, but the count stops at the horizon so that old requests fade.
    const size_t place = random_() % std::min(requests_, kHorizon);
    if (place >= kSampleSize) return;
    sample_[place] = {shape, refused};
  }
  Summarize();
}

bool GpuMix::Track(const Shape& shape, size_t instances) {
  bool changed = false;
  for (const Constraint& constraint : shape.constraints) {
    const Query& query = constraint.query();
    if (!query.ReadsOnlyAttributes()) continue;
    const auto known = std::ranges::find_if(tracked_, [&](const Tracked& tracked) {
      return tracked.constraint.query().text() == query.text();
    });
    if (known != tracked_.end()) {
      known->asked_at = requests_;
    } else if (tracked_.size() < kMaxTracked) {
      tracked_.push_back({Constraint(query), requests_});
      changed = true;
    } else if (requests_ - replaced_at_ > instances) {
      *std::ranges::min_element(tracked_, {}, &Tracked::asked_at) = {Constraint(query), requests_};
      replaced_at_ = requests_;
      changed = true;
    }
  }
  if (changed) Summarize();
  return changed;
}

ConstraintBits GpuMix::RequiredBy(const Shape& shape) const {
  ConstraintBits bits = 0;
  for (const Constraint& constraint : shape.constraints) {
    for (size_t bit = 0; bit < tracked_.size(); ++bit) {
      if (tracked_[bit].constraint.query().text() == constraint.query().text()) bits |= 1U << bit;
    }
  }
  return bits;
}

ConstraintBits GpuMix::MetBy(const Instance& instance) const {
  ConstraintBits bits = 0;
  for (size_t bit = 0; bit < tracked_.size(); ++bit) {
    if (tracked_[bit].constraint.Matches(instance, instance.usage)) bits |= 1U << bit;
  }
  return bits;
}

GpuMix::SampledShape GpuMix::SampleOf(const Request& request) const {
  const Reservation& need = request.shape->reservation;
  const bool all = need.gpus.front().request.all;
  const int32_t piece_milli = LargestPieceMilli(need.gpus);
  // A task that asks for "ALL" takes every GPU, so CPU and memory need only suffice for one task.
  const auto milli = static_cast<float>(all ? kEveryDevice : need.resources.gpu_milli());
  const auto per = [&](int32_t amount) {
    return amount > 0 ? milli / static_cast<float>(amount) : static_cast<float>(kEveryDevice);
  };
  const auto devices = static_cast<float>(std::max(piece_milli / kWholeGpu, 1));
  return {.gpu_milli = all ? kEveryDevice : piece_milli,
          .required = RequiredBy(*request.shape),
          .cpu = need.resources.cpu(),
          .memory_mib = need.resources.memory_mib(),
          .milli_per_cpu = per(need.resources.cpu()),
          .milli_per_mib = per(need.resources.memory_mib()),
          .weight = request.refused ? kRefusalWeight * devices : 1};
}

void GpuMix::Summarize() {
  const auto ask = [](const SampledShape& sampled) {
    return std::tie(sampled.gpu_milli, sampled.required, sampled.cpu, sampled.memory_mib,
                    sampled.milli_per_mib);
  };
  std::vector<SampledShape> each;
  each.reserve(sample_.size());
  float total = 0;
  for (const Request& request : sample_) total += each.emplace_back(SampleOf(request)).weight;
  std::ranges::sort(each, {}, ask);
  shapes_.clear();
  for (const SampledShape& sampled : each) {
    if (!shapes_.empty() && ask(shapes_.back()) == ask(sampled)) {
      shapes_.back().weight += sampled.weight;
    } else {
      shapes_.push_back(sampled);
    }
  }
  for (SampledShape& sampled : shapes_) sampled.weight /= total;
}

float GpuMix::Worth(const FreeCapacity& capacity) const {
  // Adding one keeps a shape that needs no CPU or memory from being limited where none is free.
  const auto cpu = static_cast<float>(capacity.cpu) + 1;
  const auto memory_mib = static_cast<float>(capacity.memory_mib) + 1;
  float worth = 0;
  float usable = 0;
  int32_t usable_for = 0;
  for (const SampledShape& sampled : shapes_) {
    if (sampled.gpu_milli != usable_for) {
      usable_for = sampled.gpu_milli;
      usable = static_cast<float>(UsableMilli(capacity.gpus, usable_for));
    }
    if (usable == 0 || sampled.cpu > capacity.cpu || sampled.memory_mib > capacity.memory_mib ||
        (sampled.required & ~capacity.met) != 0) {
      continue;
    }
    // GPUs that would be left without CPU or memory lower the worth only by the square of their
    // share, since lighter shapes make up for a small shortage.
    const float fed = std::min(cpu * sampled.milli_per_cpu, memory_mib * sampled.milli_per_mib);
    const float starved = std::max(usable - fed, 0.0F);
    worth += sampled.weight * (usable - starved * starved / usable);
  }
  return worth;
}

}  // namespace berth
