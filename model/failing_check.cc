#include "model/failing_check.h"

#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace berth {
namespace {

std::optional<FailingCheck> FailingProbeOf(const v1::ContainerDefinition& container,
                                           const agent::v1::ContainerStatus& status) {
  const bool is_new = status.probe() == agent::v1::PROBE_STATE_WAITING;
  if (!is_new && status.probe() != agent::v1::PROBE_STATE_FAILING) return std::nullopt;
  return FailingCheck{is_new ? FailingCheck::kNoAnswerYet : FailingCheck::kStoppedAnswering,
                      container.name(), status.probe_failure()};
}

std::string FramedIfAny(absl::string_view before, absl::string_view detail,
                        absl::string_view after = "") {
  return detail.empty() ? "" : absl::StrCat(before, detail, after);
}

}  // namespace

std::optional<FailingCheck> FailingCheck::Of(const v1::ContainerDefinition& container,
                                             const agent::v1::ContainerStatus& status) {
  if (status.health() != agent::v1::HEALTH_UNHEALTHY) return FailingProbeOf(container, status);
  return FailingCheck{kHealthCheck, container.name(), status.health_output()};
}

std::optional<FailingCheck> FailingCheck::OfTask(
    const v1::TaskDefinition& definition, std::span<const agent::v1::ContainerStatus> containers) {
  const auto rank = [](const FailingCheck& check) {
    return std::pair(check.kind, !check.detail.empty());
  };
  std::optional<FailingCheck> gravest;
  for (int index = 0; index < std::ssize(containers); ++index) {
    const v1::ContainerDefinition& container = definition.container_definitions(index);
    std::optional<FailingCheck> check = container.essential() && container.has_health_check()
                                            ? Of(container, containers[index])
                                            : FailingProbeOf(container, containers[index]);
    if (check && (!gravest || rank(*check) > rank(*gravest))) gravest = std::move(check);
  }
  return gravest;
}

std::string FailingCheck::Phrase() const {
  if (!is_probe())
    return "fails its health check" + FramedIfAny(", which printed \"", detail, "\"");
  return absl::StrCat(kind == kNoAnswerYet ? "has not answered yet" : "has stopped answering",
                      FramedIfAny(" (", detail, ")"));
}

std::string FailingCheck::StopDetail() const {
  if (!is_probe()) return FramedIfAny("the check of " + container + " printed \"", detail, "\"");
  return absl::StrCat(container, kind == kNoAnswerYet ? " never answered" : " stopped answering",
                      FramedIfAny(" on ", detail));
}

std::string FailingCheck::EventDetail() const {
  return is_probe() ? "Health checks failed" + FramedIfAny(": ", detail)
                    : FramedIfAny("The check printed \"", detail, "\".");
}

}  // namespace berth
