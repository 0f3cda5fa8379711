#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "model/instance.h"
#include "model/task.h"
#include "scheduler/placement/query.h"

namespace berth {

// One term of the order among instances that fit. The instance with the least of it is preferred.
struct Preference {
  enum Kind {
    kHasGpus,
    kFreeGpu,
    kFreeCpu,
    kFreeMemory,
    kCohortOnInstance,   // The cohort's tasks on the instance.
    kCohortOnAttribute,  // The cohort's tasks on all instances with the same value of `attribute`.
  };

  bool operator==(const Preference&) const = default;

  Kind kind;
  std::string attribute;
};

// A memberOf expression, which remembers its answer for each class of instance where it can.
class Constraint {
 public:
  explicit Constraint(Query query) : query_(std::move(query)) {}

  const Query& query() const { return query_; }
  bool Matches(const Instance& instance, const Usage& usage) const;

 private:
  static constexpr size_t kMaxAnswers = 4096;

  Query query_;
  mutable absl::flat_hash_map<uint64_t, bool> answers_;
};

// All that placement looks at, ready to use. Tasks of one shape are interchangeable.
struct Shape {
  // INVALID_ARGUMENT if an expression or a strategy is not valid.
  static absl::StatusOr<Shape> Compile(const store::v1::Shape& record);

  // Whether an instance can start to match without gaining room or being changed.
  bool ReadsTasks() const;

  Reservation reservation;
  std::string architecture;
  std::vector<std::string> agent_features;
  std::vector<std::string> subnets;
  std::vector<Constraint> constraints;
  bool distinct_instance = false;
  std::string group;
  std::string cohort;
  bool daemon = false;
  std::string provider;                // Empty for any instance.
  std::vector<std::string> providers;  // Of its strategy, if that has several.
  bool ordered = false;
  std::vector<Preference> preferences;  // Each breaks the ties of the one before.
  bool random = false;                  // Chance breaks the last ties, and not age.
  bool packed = false;  // It names no strategy, so GPU packing goes before the preferences.

  // Shapes with equal order keys sort instances alike, their cohorts aside. Those with equal filter
  // keys also have the same cohort, and accept the same instances, their sizes aside.
  std::string order_key;
  std::string filter_key;
};

// Compiling parses expressions, so recent shapes are kept.
class ShapeCache {
 public:
  absl::StatusOr<std::shared_ptr<const Shape>> Get(const Launch& launch);

 private:
  static constexpr size_t kMaxShapes = 1024;

  absl::flat_hash_map<std::string, std::shared_ptr<const Shape>> shapes_;
};

}  // namespace berth
