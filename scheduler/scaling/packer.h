#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "scheduler/scaling/demand.h"
#include "scheduler/scaling/offerings.h"

namespace berth {

// A machine, real or not, and the work that is planned for it.
struct Bin {
  struct Item {
    size_t demand = 0;  // This is an index into the packer's demand.
    int32_t count = 0;
  };

  explicit Bin(const Instance& instance) : instance(&instance), usage(instance.usage) {}
  explicit Bin(const Offering& offering) : Bin(offering.instance) { this->offering = &offering; }

  const Instance* instance;
  const Offering* offering = nullptr;
  Usage usage;
  std::vector<Item> load;  // This is in the order of assignment, which matters for shared GPUs.
};

// Packs demand onto machines. Its arithmetic only chooses what to try. Every task is assigned
// through Fit and Grant, so a plan passes every check that placement makes.
//
// A machine starts with one seed task, and is filled with whatever best matches the room that is
// left, so that work that is heavy on CPU meets work that is heavy on memory. Of the types that can
// take the seed, the one that carries most for its price wins, and its load is repeated for as long
// as the demand lasts. So the cost of choosing grows with the number of shapes, and not of tasks.
class Packer {
 public:
  using Indexes = std::vector<size_t>;
  using ZoneCounts = absl::btree_map<std::string, int32_t>;

  struct Order {
    std::span<const Offering* const> offerings;  // Sorted by type.
    ZoneCounts zones;  // This counts the existing machines, so that zones can be evened out.
    int32_t limit = 0;
    bool in_queue_order = false;  // Not all work will fit, so the seeds are taken in queue order.
    bool fewest = false;          // The fewest machines are wanted, whatever they cost.
  };

  // `demand` must be sorted by queue position, and must outlive the packer.
  Packer(std::span<const Demand> demand, const Subnets& subnets);

  // Returns how many tasks of a demand have no place yet.
  int32_t left(size_t demand) const { return left_[demand]; }
  int64_t Left(const Indexes& demands) const;

  // Adds as many of `count` as are left and fit. Returns whether that was all of them.
  bool Assign(Bin& bin, Bin::Item item);
  void Fill(Bin& bin, const Indexes& demands);
  // Makes the work that was planned for a machine unplaced again.
  void Unload(const Bin& bin);

  // Returns the new machines that the demands need.
  std::vector<Bin> Pack(const Indexes& demands, Order order);

  // Returns the fewest machines that the unplaced work could fit on, judging by its amounts alone.
  int32_t LowerBound(const Indexes& demands, std::span<const Offering* const> offerings) const;

 private:
  using Amounts = BasicResources<double>;
  class Run;

  static Amounts RoomOf(const Bin& bin);
  // These are like Assign and Fill, but the work that they add still counts as unplaced.
  int32_t TryAssign(Bin& bin, Bin::Item item, bool take_addresses);
  void TryFill(Bin& bin, const Indexes& demands);

  std::span<const Demand> demand_;
  std::vector<Amounts> needs_;
  std::vector<int32_t> left_;
  Subnets subnets_;  // This copy includes the addresses that the plan has taken.
};

}  // namespace berth
