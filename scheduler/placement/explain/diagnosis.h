#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "scheduler/placement/explain/group_finding.h"
#include "scheduler/placement/fit/fit.h"

namespace berth {

enum class Verdict {
  kFits,
  kHeld,            // The room exists, but it is reserved for other work or the instance is closed.
  kFull,            // An instance could hold it, if it had fewer tasks.
  kNeverFits,       // No instance could hold it, even empty.
  kCapacityComing,  // A machine is being launched for it, or is about to be.
};

Verdict VerdictOf(const GroupFinding& finding);

struct NearestMiss {
  InstanceId instance;
  std::string host_id;
  std::vector<Shortfall> shortfalls;
};

// A resource of which the cluster has enough in total, but no instance has enough.
struct Fragmentation {
  Resource resource;
  int64_t total = 0;
  int64_t most = 0;         // The most that is free in one piece.
  bool per_device = false;  // A piece is one GPU, and not one instance.
};

// Why a shape does or does not fit. It points to nothing in the state, so it can be kept. It holds
// facts and no sentences, which wording.h makes from it when a person is to read them.
struct Diagnosis {
  // Returns the group whose finding gave the verdict, or null if the instances gave it.
  const GroupFinding* DecidingGroup() const;
  // Returns the failed check that matters most, or null if there is none.
  const Shortfall* MainShortfall() const;

  Verdict verdict = Verdict::kNeverFits;
  int32_t instances = 0;
  std::array<int32_t, kCheckCount> failing{};  // This counts the instances that fail each check.
  std::optional<NearestMiss> nearest;
  std::vector<Fragmentation> fragmentation;
  std::vector<GroupFinding> groups;  // The one that decides the verdict comes first.
  bool names_no_provider = false;    // The cluster can scale, but this work does not ask it to.
  int64_t tasks_ahead = 0;           // In its own queue.
};

// A site, and how many instances it stands for.
struct AlikeSites {
  Site site;
  int32_t count = 1;
};

// Calls Fit for every site. The result does not depend on their order.
Diagnosis Diagnose(const Shape& shape, std::span<const AlikeSites> sites);

// Measures how far a site is from having room, as the sum of the fractions of the needed CPU,
// memory and GPU that it lacks.
double MissingFraction(const Shape& shape, const Site& site);

}  // namespace berth
