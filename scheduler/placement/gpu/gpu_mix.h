#pragma once

#include <cstdint>
#include <memory>
#include <random>
#include <vector>

#include "scheduler/placement/fit/free_gpus.h"
#include "scheduler/placement/fit/shape.h"

namespace berth {

// A set of the constraints that a GpuMix tracks, with one bit for each.
using ConstraintBits = uint16_t;

// What an instance has free, as it is or as it would be.
struct FreeCapacity {
  int32_t cpu = 0;
  int32_t memory_mib = 0;
  FreeGpus gpus;
  ConstraintBits met = 0;
};

// Learns what one cluster's GPU tasks ask for from a sample of recent requests, and from that
// estimates what an instance's free GPUs are worth. It only ranks instances that fit, so its
// simplifications can make packing less tight but never prevent a placement. The page on GPU
// packing in the docs has the reasoning.
class GpuMix {
 public:
  // A request stays in the sample for about this many later ones.
  static constexpr uint64_t kHorizon = 4096;

  // Learns from a request for GPUs.
  void Observe(const std::shared_ptr<const Shape>& shape, bool refused);

  // Starts to track the shape's constraints on attributes, and returns whether any of them is new.
  // A new one costs a pass over the fleet. So once every bit is in use, a bit is given to another
  // constraint at most once in `instances` requests.
  bool Track(const Shape& shape, size_t instances);

  ConstraintBits RequiredBy(const Shape& shape) const;
  ConstraintBits MetBy(const Instance& instance) const;

  // Returns the thousandths of a GPU that tasks of one shape could use in this capacity, averaged
  // over the sampled shapes.
  float Worth(const FreeCapacity& capacity) const;

 private:
  struct Request {
    std::shared_ptr<const Shape> shape;
    bool refused = false;
  };

  // The sampled requests that ask for the same resources and constraints.
  struct SampledShape {
    int32_t gpu_milli = 0;  // This much must be free in one piece.
    ConstraintBits required = 0;
    int32_t cpu = 0;
    int32_t memory_mib = 0;
    float milli_per_cpu = 0;
    float milli_per_mib = 0;
    float weight = 0;
  };

  struct Tracked {
    Constraint constraint;
    uint64_t asked_at = 0;
  };

  SampledShape SampleOf(const Request& request) const;
  void Summarize();

  std::vector<Request> sample_;
  std::vector<SampledShape> shapes_;  // These are sorted by GPU, and their weights add up to 1.
  std::vector<Tracked> tracked_;      // The index is the constraint's bit.
  // The number of requests so far serves as the clock for `asked_at` and `replaced_at_`.
  uint64_t requests_ = 0;
  uint64_t replaced_at_ = 0;
  // The mix has its own generator, so that what it learns depends on the requests alone.
  std::minstd_rand random_;
};

}  // namespace berth
