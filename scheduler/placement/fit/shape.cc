#include "scheduler/placement/fit/shape.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "scheduler/placement/query/instance_subject.h"

namespace berth {
namespace {

absl::StatusOr<Preference> PreferenceOf(const v1::PlacementStrategy& strategy) {
  absl::string_view field = strategy.field();
  const auto is = [&](absl::string_view name) { return absl::EqualsIgnoreCase(field, name); };
  if (strategy.type() == "binpack") {
    if (is("cpu")) return Preference{Preference::kFreeCpu};
    if (is("memory")) return Preference{Preference::kFreeMemory};
    return absl::InvalidArgumentError(
        absl::StrCat("field: binpack cannot use ", Quote(field), "; use cpu or memory"));
  }
  if (strategy.type() != "spread") {
    return absl::InvalidArgumentError(
        absl::StrCat("type: ", Quote(strategy.type()), " is not one of random, spread, binpack"));
  }
  if (is("instanceId") || is("host")) return Preference{Preference::kCohortOnInstance};
  if (absl::ConsumePrefix(&field, "attribute:") && IsAttributeName(field)) {
    return Preference{Preference::kCohortOnAttribute, std::string(field)};
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "field: spread cannot use ", Quote(strategy.field()),
      "; use instanceId, host, or an attribute such as attribute:ecs.availability-zone"));
}

absl::Status CompileStrategies(const store::v1::Shape& record, Shape& shape) {
  const auto prefer = [&](Preference preference) {
    if (shape.random || std::ranges::count(shape.preferences, preference) > 0) return;
    absl::StrAppend(&shape.order_key, preference.kind, preference.attribute, "\n");
    shape.preferences.push_back(std::move(preference));
  };
  for (int index = 0; index < record.strategies_size(); ++index) {
    if (record.strategies(index).type() == "random") {
      shape.random = true;
      continue;
    }
    absl::StatusOr<Preference> preference = PreferenceOf(record.strategies(index));
    if (!preference.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("placementStrategy[", index, "].", preference.status().message()));
    }
    prefer(*std::move(preference));
  }
  // The remaining ties are broken so as to fill GPU hosts one by one with GPU work, keep other work
  // off them, and pack tightly. Packed shapes take both GPU terms, so that they all share one
  // order.
  shape.packed = record.strategies().empty();
  const bool needs_gpus = !shape.reservation.gpus.empty();
  if (shape.packed || !needs_gpus) prefer({Preference::kHasGpus});
  if (shape.packed || needs_gpus) prefer({Preference::kFreeGpu});
  prefer({Preference::kFreeMemory});
  prefer({Preference::kFreeCpu});
  if (shape.random) shape.order_key += "random";
  if (shape.packed) shape.order_key += "packed";
  return absl::OkStatus();
}

void SetKeys(store::v1::Shape record, Shape& shape) {
  store::v1::Reservation& reservation = *record.mutable_reservation();
  WriteScalarResources(Resources(), reservation);
  reservation.clear_gpus();
  shape.filter_key = absl::StrCat(shape.order_key, "|", record.SerializeAsString());
  record.clear_strategies();
  record.clear_cohort();
  record.clear_distinct_instance();
  record.clear_group();
  shape.match_key = record.SerializeAsString();
}

}  // namespace

bool Constraint::Matches(const Instance& instance, const Usage& usage) const {
  if (!query_.ReadsOnlyAttributes()) return query_.Matches(InstanceSubject(instance, usage));
  if (answers_.size() >= kMaxAnswers) answers_.clear();
  const auto [answer, is_new] = answers_.try_emplace(instance.attributes->id);
  if (is_new) answer->second = query_.Matches(InstanceSubject(instance, usage));
  return answer->second;
}

absl::StatusOr<Shape> Shape::Compile(const store::v1::Shape& record) {
  Shape shape{.reservation = Reservation::FromRecord(record.reservation()),
              .dynamic_ports = record.dynamic_ports(),
              .architecture = record.architecture(),
              .subnets = {record.subnets().begin(), record.subnets().end()},
              .features = {record.features().begin(), record.features().end()},
              .volumes = {record.volumes().begin(), record.volumes().end()},
              .distinct_instance = record.distinct_instance(),
              .group = record.group(),
              .cohort = record.cohort(),
              .daemon = record.daemon(),
              .provider = record.provider(),
              .providers = {record.providers().begin(), record.providers().end()},
              .ordered = record.ordered()};
  for (const std::string& expression : record.member_of()) {
    absl::StatusOr<Query> query = Query::Parse(expression);
    if (!query.ok()) {
      return absl::InvalidArgumentError(absl::StrCat("placementConstraints: in ", Quote(expression),
                                                     ", ", query.status().message()));
    }
    shape.constraints.emplace_back(*std::move(query));
  }
  RETURN_IF_ERROR(CompileStrategies(record, shape));
  SetKeys(record, shape);
  return shape;
}

bool Shape::ReadsTasks() const {
  return std::ranges::any_of(
      constraints, [](const Constraint& constraint) { return constraint.query().ReadsTasks(); });
}

absl::StatusOr<std::shared_ptr<const Shape>> ShapeCache::Get(const TaskTemplate& task_template) {
  if (const auto known = shapes_.find(task_template.shape_key); known != shapes_.end()) {
    return known->second;
  }
  ASSIGN_OR_RETURN(Shape shape, Shape::Compile(task_template.record.shape()));
  if (shapes_.size() >= kMaxShapes) shapes_.clear();
  return shapes_[task_template.shape_key] = std::make_shared<const Shape>(std::move(shape));
}

}  // namespace berth
