#include <optional>

#include "base/text.h"
#include "model/quantities.h"
#include "server/modules/definitions/definition_checks.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth::definitions {
namespace {

// These are ECS's own lower bounds.
constexpr int32_t kMinTaskCpuUnits = 128;
constexpr int32_t kMinMemoryLimitMib = 4;

absl::Status CheckContainerSize(const std::string& path, const v1::ContainerDefinition& container,
                                std::optional<int32_t> task_memory_mib) {
  RETURN_IF_ERROR(CheckRange(path + ".cpu", container.cpu(), 0, kMaxCpuUnits));
  if (container.has_memory_reservation()) {
    RETURN_IF_ERROR(
        CheckRange(path + ".memoryReservation", container.memory_reservation(), 1, kMaxMemoryMib));
  }
  if (!container.has_memory()) {
    if (task_memory_mib || container.has_memory_reservation()) return absl::OkStatus();
    return InvalidParameter(path + ".memory", "container ", Quote(container.name()),
                            " has no size; give it memory or memoryReservation, or give the task "
                            "memory");
  }
  RETURN_IF_ERROR(
      CheckRange(path + ".memory", container.memory(), kMinMemoryLimitMib, kMaxMemoryMib));
  if (container.memory_reservation() > container.memory()) {
    return InvalidParameter(path + ".memoryReservation", container.memory_reservation(),
                            " MiB is more than the container's memory, ", container.memory(),
                            " MiB; lower it, or raise memory");
  }
  if (task_memory_mib && container.memory() > *task_memory_mib) {
    return InvalidParameter(path + ".memory", container.memory(),
                            " MiB is more than the task's memory, ", *task_memory_mib,
                            " MiB; lower it, or raise the task's");
  }
  return absl::OkStatus();
}

absl::Status CheckSum(const std::string& field, absl::string_view unit, int64_t sum,
                      std::optional<int32_t> task_size, int32_t max) {
  if (sum <= task_size.value_or(max)) return absl::OkStatus();
  return InvalidParameter(field, "the containers reserve ", sum, " ", unit, " together, but ",
                          task_size ? "the task has " : "a task may have at most ",
                          task_size.value_or(max),
                          task_size ? "; raise it, or lower theirs" : "; lower theirs");
}

absl::Status CheckOtherDevice(const std::string& path, const v1::ResourceRequirement& requirement,
                              const v1::TaskDefinition& definition) {
  RETURN_IF_ERROR(CheckPresent(path + ".type", requirement.type()));
  RETURN_IF_ERROR(CheckPresent(path + ".value", requirement.value()));
  if (requirement.type() != "InferenceAccelerator") return absl::OkStatus();
  for (const v1::InferenceAccelerator& accelerator : definition.inference_accelerators()) {
    if (accelerator.device_name() == requirement.value()) return absl::OkStatus();
  }
  return InvalidParameter(path + ".value", Quote(requirement.value()),
                          " is not a device of the task; add it to inferenceAccelerators");
}

absl::Status CheckDevices(const v1::TaskDefinition& definition,
                          const std::vector<std::string>& container_paths) {
  std::optional<int> last_with_gpus;
  bool all_are_taken = false;
  for (int i = 0; i < definition.container_definitions_size(); ++i) {
    const auto check = [&](const std::string& path, const v1::ResourceRequirement& requirement) {
      if (requirement.type() != "GPU") return CheckOtherDevice(path, requirement, definition);
      const std::optional<GpuRequest> request = ParseGpuRequest(requirement.value());
      if (!request) {
        return InvalidParameter(path + ".value", Quote(requirement.value()),
                                " is not an amount of GPU; use a whole number from 1 to 64, a "
                                "share of one device from 0.001 to 0.999, or ALL");
      }
      if (last_with_gpus == i) {
        return InvalidParameter(path, "is the container's second GPU requirement; keep one");
      }
      if (last_with_gpus && (all_are_taken || request->all)) {
        return InvalidParameter(
            path + ".value", Quote(requirement.value()), " and the GPUs of ",
            Quote(definition.container_definitions(*last_with_gpus).name()),
            " clash, since ALL must be the task's only GPU request; use numbers");
      }
      last_with_gpus = i;
      all_are_taken = request->all;
      return absl::OkStatus();
    };
    RETURN_IF_ERROR(CheckEach(container_paths[i] + ".resourceRequirements",
                              definition.container_definitions(i).resource_requirements(), check));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status NormalizeTaskCpu(absl::string_view field, std::string& cpu) {
  if (cpu.empty()) return absl::OkStatus();
  const std::optional<int32_t> units = ParseCpuUnits(cpu);
  if (!units || *units < kMinTaskCpuUnits || *units > kMaxCpuUnits) {
    return InvalidParameter(field, Quote(cpu), " is not a task's CPU; use ", kMinTaskCpuUnits,
                            " to ", WithCommas(kMaxCpuUnits),
                            R"( units, written as "512" or "0.5 vCPU")");
  }
  cpu = absl::StrCat(*units);
  return absl::OkStatus();
}

absl::Status NormalizeTaskMemory(absl::string_view field, std::string& memory) {
  if (memory.empty()) return absl::OkStatus();
  const std::optional<int32_t> mib = ParseMemoryMib(memory);
  if (!mib || *mib < kMinMemoryLimitMib || *mib > kMaxMemoryMib) {
    return InvalidParameter(field, Quote(memory), " is not a task's memory; use ",
                            kMinMemoryLimitMib, " to ", WithCommas(kMaxMemoryMib),
                            R"( MiB, written as "2048" or "2 GB")");
  }
  memory = absl::StrCat(*mib);
  return absl::OkStatus();
}

absl::Status CheckSizes(const v1::TaskDefinition& definition, absl::string_view task_prefix,
                        const std::vector<std::string>& container_paths) {
  const std::optional<int32_t> task_memory_mib = ParseMemoryMib(definition.memory());
  int64_t cpu_units = 0;
  int64_t memory_mib = 0;
  for (int i = 0; i < definition.container_definitions_size(); ++i) {
    const v1::ContainerDefinition& container = definition.container_definitions(i);
    RETURN_IF_ERROR(CheckContainerSize(container_paths[i], container, task_memory_mib));
    cpu_units += container.cpu();
    memory_mib +=
        container.has_memory_reservation() ? container.memory_reservation() : container.memory();
  }
  RETURN_IF_ERROR(CheckSum(absl::StrCat(task_prefix, "cpu"), "CPU units", cpu_units,
                           ParseCpuUnits(definition.cpu()), kMaxCpuUnits));
  RETURN_IF_ERROR(CheckSum(absl::StrCat(task_prefix, "memory"), "MiB", memory_mib, task_memory_mib,
                           kMaxMemoryMib));
  return CheckDevices(definition, container_paths);
}

}  // namespace berth::definitions
