#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "scheduler/placement/fit/fit.h"

namespace berth {

enum class Verdict {
  kFits,
  kHeld,            // The room exists, but it is reserved for other work or the instance is closed.
  kFull,            // An instance could hold it, if it had fewer tasks.
  kNeverFits,       // No instance could hold it, even empty.
  kCapacityComing,  // A machine is being launched for it, or is about to be.
};

// "NEVER_FITS" and so on.
absl::string_view NameOf(Verdict verdict);

struct NearestMiss {
  InstanceId instance;
  std::string host_id;
  std::vector<Shortfall> shortfalls;
};

// What an instance group can do for tasks of one shape.
struct GroupFinding {
  std::string provider;
  std::string group;
  std::string state;  // For example, "m5.large, 0 of 10 running".
  Verdict verdict = Verdict::kNeverFits;
  absl::string_view cause;
  std::string detail;  // For example, "it is at its maximum of 10 machines".
  // If none of the group's types could run the shape, these are the nearest type's failures.
  std::vector<Shortfall> shortfalls;
  std::string remedy;
};

// Why a shape does or does not fit. It points to nothing in the state, so it can be kept.
struct Diagnosis {
  // Returns the name of the check that matters most, a group's cause, or NO_INSTANCES. It is empty
  // if the shape fits.
  absl::string_view Cause() const;
  // Returns that cause as ECS spells it in failures[].reason.
  absl::string_view EcsReason() const;

  Verdict verdict = Verdict::kNeverFits;
  int32_t instances = 0;
  std::array<int32_t, kCheckCount> failing{};  // This counts the instances that fail each check.
  std::optional<NearestMiss> nearest;
  std::vector<std::string> fragmentation;
  std::vector<GroupFinding> groups;  // The one that decides the verdict comes first.
  std::string remedy;
  std::string summary;  // This tells a person all that matters of the above.
};

// Calls Fit for every site, so it costs a scan of the fleet.
Diagnosis Diagnose(const Shape& shape, std::span<const Site> sites);

// Rewrites the summary and the remedy after findings about groups have been added.
void SummarizeWithGroups(Diagnosis& diagnosis);

// Returns text like "GPU (needs 1; it has none) and memory (needs 2,048 MiB; 512 of 4,096 free)".
std::string Describe(const std::vector<Shortfall>& shortfalls);

// Measures how far a site is from having room, as the sum of the fractions of the needed CPU,
// memory and GPU that it lacks.
double MissingFraction(const Shape& shape, const Site& site);

}  // namespace berth
