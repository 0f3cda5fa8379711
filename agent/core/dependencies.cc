#include "agent/core/dependencies.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "protocol/firelens.h"

namespace berth::agent {
namespace {

using Verdict = Readiness::Verdict;

// How long an UNHEALTHY container without a startTimeout has to recover, counted from its start.
constexpr absl::Duration kDefaultHealthyTimeout = absl::Minutes(3);

// kAddressed is a start that must come before the dependant is even created.
enum class Condition { kCreated, kStarted, kLinked, kAddressed, kComplete, kSuccess, kHealthy };

struct Dependency {
  int on = 0;
  Condition condition = Condition::kStarted;

  bool PrecedesCreate() const {
    return condition == Condition::kCreated || condition == Condition::kLinked ||
           condition == Condition::kAddressed;
  }
  bool PrecedesStart() const { return condition != Condition::kCreated; }
};

Condition ConditionNamed(absl::string_view name) {
  if (name == "COMPLETE") return Condition::kComplete;
  if (name == "SUCCESS") return Condition::kSuccess;
  return name == "HEALTHY" ? Condition::kHealthy : Condition::kStarted;
}

std::vector<Dependency> DeclaredDependenciesOf(const TaskSpec& spec, int index) {
  std::vector<Dependency> dependencies;
  const auto add = [&](absl::string_view name, Condition condition) {
    if (const std::optional<int> on = spec.IndexOf(name)) dependencies.push_back({*on, condition});
  };
  const ContainerDefinition& container = spec.container(index);
  for (const auto& dependency : container.depends_on()) {
    add(dependency.container_name(), ConditionNamed(dependency.condition()));
  }
  for (const absl::string_view link : container.links()) {
    add(link.substr(0, link.find(':')), Condition::kLinked);
  }
  for (const auto& source : container.volumes_from()) {
    add(source.source_container(), Condition::kCreated);
  }
  return dependencies;
}

// Whether a chain of declared dependencies, each of which `counts`, leads from `from` to `to`.
bool WaitsFor(const TaskSpec& spec, int from, int to, bool (*counts)(const Dependency&)) {
  std::vector<bool> reached(spec.container_count());
  for (std::vector<int> open = {from}; !open.empty();) {
    const int index = open.back();
    open.pop_back();
    for (const Dependency& dependency : DeclaredDependenciesOf(spec, index)) {
      if (!counts(dependency) || reached[dependency.on]) continue;
      reached[dependency.on] = true;
      open.push_back(dependency.on);
    }
  }
  return reached[to];
}

// A container that logs to a router waits for it, as far as that closes no circle with the order
// that the definition declares. A router may well need the container's volumes, or its result.
std::optional<Dependency> DependencyOnRouter(const TaskSpec& spec, int index) {
  if (!firelens::SendsToRouter(spec.container(index).log_configuration())) return std::nullopt;
  const std::optional<int> router = firelens::RouterOf(*spec.definition);
  if (!router || *router == index ||
      WaitsFor(spec, *router, index, [](const Dependency& d) { return d.PrecedesStart(); })) {
    return std::nullopt;
  }
  const bool must_exist = WaitsFor(spec, *router, index, [](const Dependency&) { return true; });
  return Dependency{*router, must_exist ? Condition::kStarted : Condition::kAddressed};
}

std::vector<Dependency> DependenciesOf(const TaskSpec& spec, int index) {
  std::vector<Dependency> dependencies = DeclaredDependenciesOf(spec, index);
  if (const auto on_router = DependencyOnRouter(spec, index)) dependencies.push_back(*on_router);
  return dependencies;
}

bool IsMet(Condition condition, const v1::ContainerStatus& status, bool has_started) {
  const bool has_exited = status.phase() == v1::PHASE_STOPPED && status.has_exit_code();
  switch (condition) {
    case Condition::kCreated:
      return !status.runtime_id().empty();
    case Condition::kStarted:
    case Condition::kLinked:
    case Condition::kAddressed:
      return has_started;
    case Condition::kComplete:
      return has_exited;
    case Condition::kSuccess:
      return has_exited && status.exit_code() == 0;
    case Condition::kHealthy:
      return status.phase() == v1::PHASE_RUNNING && status.health() == v1::HEALTH_HEALTHY;
  }
  return false;
}

std::optional<absl::Duration> TimeoutOf(const ContainerDefinition& awaited, Condition condition,
                                        const v1::ContainerStatus& status) {
  if (awaited.start_timeout() > 0) return absl::Seconds(awaited.start_timeout());
  if (condition == Condition::kHealthy && status.health() == v1::HEALTH_UNHEALTHY) {
    return kDefaultHealthyTimeout;
  }
  return std::nullopt;
}

Readiness CheckDependency(const TaskSpec& spec, const v1::TaskProgress& progress,
                          Dependency dependency, int64_t now) {
  const v1::ContainerStatus& status = progress.status().containers(dependency.on);
  const int64_t started_at = progress.containers(dependency.on).started_at();
  if (IsMet(dependency.condition, status, started_at != 0)) return {};

  const ContainerDefinition& awaited = spec.container(dependency.on);
  const auto because = [&](const std::string& what) {
    return absl::StrCat("DependencyError: container ", Quote(awaited.name()), " ", what);
  };
  if (status.phase() == v1::PHASE_STOPPED) {
    return {.verdict = Verdict::kNever,
            .reason = because(status.has_exit_code()
                                  ? absl::StrCat("exited with code ", status.exit_code())
                                  : absl::StrCat("did not run: ", status.reason()))};
  }
  const std::optional<absl::Duration> timeout = TimeoutOf(awaited, dependency.condition, status);
  if (started_at == 0 || !timeout) return {.verdict = Verdict::kWaiting};
  const int64_t deadline = started_at + absl::ToInt64Microseconds(*timeout);
  if (now < deadline) return {.verdict = Verdict::kWaiting, .deadline = deadline};
  const char* goal = dependency.condition == Condition::kHealthy ? "become healthy" : "exit";
  return {.verdict = Verdict::kTimedOut,
          .reason = because(absl::StrCat("did not ", goal, " within its start timeout of ",
                                         ShortDuration(*timeout)))};
}

// Returns whether the containers can be ordered without a cycle, counting only the dependencies
// that `waits` selects.
bool HasOrder(const TaskSpec& spec, bool (Dependency::*waits)() const) {
  std::vector<bool> done(spec.container_count());
  for (bool advanced = true; advanced;) {
    advanced = false;
    for (int index = 0; index < spec.container_count(); ++index) {
      const auto blocks = [&](const Dependency& d) { return (d.*waits)() && !done[d.on]; };
      if (done[index] || std::ranges::any_of(DependenciesOf(spec, index), blocks)) continue;
      done[index] = advanced = true;
    }
  }
  return std::find(done.begin(), done.end(), false) == done.end();
}

}  // namespace

bool MayCreate(const TaskSpec& spec, const v1::TaskProgress& progress, int index) {
  return std::ranges::none_of(DependenciesOf(spec, index), [&](const Dependency& dependency) {
    if (dependency.condition == Condition::kAddressed) {
      return progress.containers(dependency.on).started_at() == 0;
    }
    return dependency.PrecedesCreate() &&
           progress.status().containers(dependency.on).runtime_id().empty();
  });
}

Readiness ReadinessToStart(const TaskSpec& spec, const v1::TaskProgress& progress, int index,
                           int64_t now) {
  Readiness worst;
  std::optional<int64_t> earliest;
  for (const Dependency& dependency : DependenciesOf(spec, index)) {
    Readiness one = CheckDependency(spec, progress, dependency, now);
    if (one.deadline && (!earliest || *one.deadline < *earliest)) earliest = one.deadline;
    if (one.verdict > worst.verdict) worst = std::move(one);
  }
  worst.deadline = earliest;
  return worst;
}

bool MayStop(const TaskSpec& spec, const v1::TaskProgress& progress, int index) {
  const auto needs_it = [&](const Dependency& d) { return d.on == index && d.PrecedesStart(); };
  for (int other = 0; other < spec.container_count(); ++other) {
    if (progress.status().containers(other).phase() != v1::PHASE_STOPPED &&
        std::ranges::any_of(DependenciesOf(spec, other), needs_it)) {
      return false;
    }
  }
  return true;
}

bool HasCircularDependency(const TaskSpec& spec) {
  return !HasOrder(spec, &Dependency::PrecedesCreate) ||
         !HasOrder(spec, &Dependency::PrecedesStart);
}

}  // namespace berth::agent
