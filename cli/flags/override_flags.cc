#include "cli/flags/override_flags.h"

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "model/quantities.h"

namespace berth::cli {
namespace {

absl::Status NotA(const Arguments& arguments, absl::string_view flag, absl::string_view expected) {
  return absl::InvalidArgumentError(
      absl::StrCat(flag, ": ", Quote(arguments.Text(flag)), " is not ", expected));
}

absl::StatusOr<const v1::ContainerDefinition*> Target(const Arguments& arguments,
                                                      const v1::TaskDefinition& definition) {
  std::vector<std::string> names;
  for (const v1::ContainerDefinition& container : definition.container_definitions()) {
    if (arguments.Has("--container") ? container.name() == arguments.Text("--container")
                                     : container.essential()) {
      return &container;
    }
    names.push_back(container.name());
  }
  return NotA(arguments, "--container", "one of " + absl::StrJoin(names, ", "));
}

// Applies --cpu and --memory. If a task's only container has a size of its own, that size changes
// with the task's, since the old one would otherwise still limit it.
absl::Status Resize(const Arguments& arguments, const v1::TaskDefinition& definition,
                    const v1::ContainerDefinition& target, v1::TaskOverride& task,
                    v1::ContainerOverride& container) {
  const bool alone = definition.container_definitions_size() == 1;
  const bool whole_task = alone || !arguments.Has("--container");
  if (arguments.Has("--cpu")) {
    const std::optional<int32_t> units = ParseCpuUnits(arguments.Text("--cpu"));
    if (!units) return NotA(arguments, "--cpu", "an amount of CPU, such as 512 or \"2 vCPU\"");
    if (whole_task && !definition.cpu().empty()) task.set_cpu(absl::StrCat(*units));
    if (task.cpu().empty() || (alone && target.cpu() > 0)) container.set_cpu(*units);
  }
  if (arguments.Has("--memory")) {
    const std::optional<int32_t> mib = ParseMemoryMib(arguments.Text("--memory"));
    if (!mib) return NotA(arguments, "--memory", "an amount of memory, such as 512 or 2GB");
    if (whole_task && !definition.memory().empty()) task.set_memory(absl::StrCat(*mib));
    if (task.memory().empty() || alone) {
      if (target.has_memory_reservation()) container.set_memory_reservation(*mib);
      if (target.has_memory() || (task.memory().empty() && !target.has_memory_reservation())) {
        container.set_memory(*mib);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<Parameter> OverrideParameters() {
  return {{.name = "--env",
           .value = "NAME=VALUE",
           .help = "An environment variable",
           .kind = ValueKind::kPair,
           .repeated = true,
           .short_name = "-e"},
          {.name = "--cpu", .value = "UNITS", .help = "The CPU to reserve: 512, or \"2 vCPU\""},
          {.name = "--memory", .value = "MIB", .help = "The memory to reserve: 512, or 2GB"},
          {.name = "--gpus", .value = "N", .help = "Whole GPUs, ALL, or a share such as 0.25"},
          {.name = "--container",
           .value = "NAME",
           .help = "The container that COMMAND, the four options above and the exit code apply to; "
                   "by default the essential one"}};
}

absl::StatusOr<v1::TaskOverride> OverridesFrom(const Arguments& arguments,
                                               const v1::TaskDefinition& definition) {
  ASSIGN_OR_RETURN(const v1::ContainerDefinition* target, Target(arguments, definition));
  v1::TaskOverride task;
  v1::ContainerOverride container;
  for (const std::string& word : arguments.List("COMMAND")) container.add_command(word);
  for (const auto& [name, value] : arguments.Pairs("--env")) {
    v1::KeyValuePair& variable = *container.add_environment();
    variable.set_name(name);
    variable.set_value(value);
  }
  if (arguments.Has("--gpus")) {
    if (!ParseGpuRequest(arguments.Text("--gpus"))) {
      return NotA(arguments, "--gpus", "1 to 64, ALL, or a share of one GPU such as 0.25");
    }
    v1::ResourceRequirement& gpus = *container.add_resource_requirements();
    gpus.set_type("GPU");
    gpus.set_value(arguments.Text("--gpus"));
  }
  RETURN_IF_ERROR(Resize(arguments, definition, *target, task, container));
  if (container.ByteSizeLong() > 0) {
    container.set_name(target->name());
    *task.add_container_overrides() = std::move(container);
  }
  return task;
}

}  // namespace berth::cli
