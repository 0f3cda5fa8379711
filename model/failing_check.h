#pragma once

#include <optional>
#include <span>
#include <string>

#include "berth/agent/v1/status.pb.h"
#include "berth/v1/container_definition.pb.h"
#include "berth/v1/task_definition.pb.h"

namespace berth {

// A health check or a probe that a container does not pass, by its agent's report.
struct FailingCheck {
  // These are in order of gravity.
  enum Kind { kNoAnswerYet, kStoppedAnswering, kHealthCheck };

  static std::optional<FailingCheck> Of(const v1::ContainerDefinition& container,
                                        const agent::v1::ContainerStatus& status);
  // Returns the gravest of those that keep a task from being ready, and of equals the first that
  // has a `detail`. The health checks of containers that are not essential do not count.
  static std::optional<FailingCheck> OfTask(const v1::TaskDefinition& definition,
                                            std::span<const agent::v1::ContainerStatus> containers);

  bool is_probe() const { return kind != kHealthCheck; }

  // Returns what to say of its container or its task, such as "has not answered yet (port 80:
  // connection refused)".
  std::string Phrase() const;
  // Returns what to say of a task that was stopped for it, such as "app never answered on port 80:
  // connection refused". It is empty for a health check that printed nothing.
  std::string StopDetail() const;
  // Returns what follows ECS's words in a service's event. It may be empty too.
  std::string EventDetail() const;

  Kind kind = kHealthCheck;
  std::string container;
  std::string detail;  // What the check printed, or how the probe failed. It may be empty.
};

}  // namespace berth
