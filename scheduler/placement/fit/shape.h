#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "model/instance.h"
#include "model/task.h"
#include "scheduler/placement/query/query.h"

namespace berth {

// One criterion for choosing among instances that fit. The instance with the lowest value wins.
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

// A memberOf expression. If it reads only attributes, it caches its answer for each class of
// instance.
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

// The instances that some work stays off for now, because its starts have failed there.
struct BarredHosts {
  using Reasons = absl::btree_map<InstanceId, std::string>;

  uint64_t id = 0;  // No two sets have the same id.
  Reasons reasons;
};

// Everything about a task that placement looks at, in compiled form. Tasks of one shape are
// interchangeable.
struct Shape {
  // Returns INVALID_ARGUMENT if an expression or a strategy is not valid.
  static absl::StatusOr<Shape> Compile(const store::v1::Shape& record);

  // Returns whether a constraint depends on an instance's tasks, so that the instance can start to
  // match without gaining room.
  bool ReadsTasks() const;

  Reservation reservation;
  bool dynamic_ports = false;
  std::string architecture;
  std::vector<std::string> subnets;
  std::vector<std::string> features;
  std::vector<std::string> volumes;
  std::vector<Constraint> constraints;
  bool distinct_instance = false;
  std::string group;
  std::string cohort;
  bool daemon = false;
  std::string provider;                // If this is empty, any instance will do.
  std::vector<std::string> providers;  // These are its strategy's providers, if it has several.
  bool ordered = false;
  std::vector<Preference> preferences;  // Each breaks the ties of the one before.
  bool random = false;                  // The last ties are broken at random, and not by age.
  bool packed = false;  // It names no strategy, so GPU packing goes before the preferences.

  // Only the copy that Placers::ShapeOf makes for work that has failed to start has these.
  std::shared_ptr<const BarredHosts> barred;

  // Shapes with equal order keys sort instances alike, apart from their cohorts. Shapes with equal
  // filter keys also have the same cohort, and accept the same instances apart from size.
  std::string order_key;
  std::string filter_key;
  // Shapes with equal match keys fail the same checks everywhere, apart from kOwnChecks and bars.
  std::string match_key;
};

// Keeps recent shapes, since compiling one parses its expressions.
class ShapeCache {
 public:
  absl::StatusOr<std::shared_ptr<const Shape>> Get(const TaskTemplate& task_template);

 private:
  static constexpr size_t kMaxShapes = 1024;

  absl::flat_hash_map<std::string, std::shared_ptr<const Shape>> shapes_;
};

}  // namespace berth
