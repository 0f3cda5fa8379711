#include "server/modules/batch/job_rules.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "model/job_spec.h"
#include "server/modules/definitions/definition_checks.h"
#include "server/modules/definitions/definition_rules.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth::batch {
namespace {

using absl::StrCat;

constexpr int32_t kMaxAttempts = 10;
constexpr int kMaxRetryRules = 5;
constexpr size_t kMaxPatternLength = 512;
constexpr int32_t kMaxTimeoutSeconds = 366 * 24 * 3600;
constexpr int32_t kMaxNodes = 1000;
constexpr int kMaxRanges = 5;
constexpr int kMaxInstanceTypes = 50;

absl::Status CheckAmount(const std::string& field, absl::string_view type,
                         const std::string& value) {
  if (type == "VCPU") {
    const std::optional<int32_t> cpu = ParseVcpus(value);
    if (cpu && *cpu <= definitions::kMaxCpuUnits) return absl::OkStatus();
    return InvalidParameter(field, Quote(value), " is not a number of vCPUs; use up to ",
                            WithCommas(definitions::kMaxCpuUnits / kCpuUnitsPerVcpu),
                            R"(, such as "4" or "0.25")");
  }
  if (type == "MEMORY") {
    if (ParseMemoryMib(value)) return absl::OkStatus();
    return InvalidParameter(field, Quote(value),
                            R"( is not an amount of memory; use MiB, such as "2048")");
  }
  const std::optional<GpuRequest> gpus = ParseGpuRequest(value);
  if (value == "0" || (gpus && !gpus->all)) return absl::OkStatus();
  return InvalidParameter(field, Quote(value),
                          " is not an amount of GPU; use a whole number up to ",
                          "64, or a share of one device from 0.001 to 0.999");
}

absl::Status CheckRetryRule(const std::string& field, const v1::EvaluateOnExit& rule) {
  if (!absl::EqualsIgnoreCase(rule.action(), "RETRY") &&
      !absl::EqualsIgnoreCase(rule.action(), "EXIT")) {
    return InvalidParameter(field + ".action", Quote(rule.action()),
                            " is not valid; use RETRY or EXIT");
  }
  for (const auto& [name, pattern] : {std::pair(".onStatusReason", &rule.on_status_reason()),
                                      {".onReason", &rule.on_reason()},
                                      {".onExitCode", &rule.on_exit_code()}}) {
    RETURN_IF_ERROR(CheckLength(field + name, *pattern, kMaxPatternLength));
    if (absl::StrContains(absl::StripSuffix(*pattern, "*"), '*')) {
      return InvalidParameter(field + name, Quote(*pattern),
                              " has a * inside it; only the last character can be one");
    }
  }
  if (std::ranges::all_of(absl::StripSuffix(rule.on_exit_code(), "*"), absl::ascii_isdigit)) {
    return absl::OkStatus();
  }
  return InvalidParameter(field + ".onExitCode", Quote(rule.on_exit_code()),
                          " could match no exit code; use digits, and * at the end if you like");
}

// Instance types end up in a placement constraint, so they must be plain names.
absl::Status CheckInstanceType(const std::string& field, const std::string& type) {
  return CheckName(field, absl::StrReplaceAll(type, {{".", "-"}}));
}

void CopyLinuxParameters(const v1::JobLinuxParameters& from, v1::LinuxParameters& to) {
  for (const v1::JobDevice& given : from.devices()) {
    v1::Device& device = *to.add_devices();
    device.set_host_path(given.host_path());
    device.set_container_path(given.container_path());
    for (const std::string& each : given.permissions())
      device.add_permissions(absl::AsciiStrToLower(each));
  }
  *to.mutable_tmpfs() = from.tmpfs();
  if (from.has_init_process_enabled()) to.set_init_process_enabled(from.init_process_enabled());
  if (from.has_shared_memory_size()) to.set_shared_memory_size(from.shared_memory_size());
  if (from.has_max_swap()) to.set_max_swap(from.max_swap());
  if (from.has_swappiness()) to.set_swappiness(from.swappiness());
}

void CopyContainer(const v1::ContainerProperties& from, v1::ContainerDefinition& to) {
  const v1::ContainerOverride sizes = OverridesFor(from).container_overrides(0);
  to.set_name(sizes.name());
  to.set_cpu(sizes.cpu());
  to.set_memory(sizes.memory());
  to.set_image(from.image());
  to.set_user(from.user());
  *to.mutable_command() = from.command();
  *to.mutable_environment() = from.environment();
  *to.mutable_mount_points() = from.mount_points();
  *to.mutable_ulimits() = from.ulimits();
  *to.mutable_secrets() = from.secrets();
  if (from.privileged()) to.set_privileged(true);
  if (from.readonly_root_filesystem()) to.set_readonly_root_filesystem(true);
  if (from.has_log_configuration()) *to.mutable_log_configuration() = from.log_configuration();
  if (from.has_repository_credentials())
    *to.mutable_repository_credentials() = from.repository_credentials();
  if (from.has_linux_parameters())
    CopyLinuxParameters(from.linux_parameters(), *to.mutable_linux_parameters());
}

}  // namespace

absl::Status CheckRequirements(const std::string& field, const JobRequirements& requirements) {
  RETURN_IF_ERROR(CheckCount(field, requirements.size(), 0, 3));
  return CheckEach(
      field, requirements, [&](const std::string& path, const v1::JobResourceRequirement& each) {
        if (each.type().empty())
          return InvalidParameter(path + ".type", "is required; use VCPU, MEMORY or GPU");
        if (std::ranges::count(requirements, each.type(), &v1::JobResourceRequirement::type) > 1) {
          return InvalidParameter(path + ".type", each.type(), " is given twice; keep one");
        }
        return CheckAmount(path + ".value", each.type(), each.value());
      });
}

absl::Status CheckRetryStrategy(const v1::RetryStrategy& strategy) {
  if (strategy.has_attempts()) {
    RETURN_IF_ERROR(CheckRange("retryStrategy.attempts", strategy.attempts(), 1, kMaxAttempts));
  }
  RETURN_IF_ERROR(CheckCount("retryStrategy.evaluateOnExit", strategy.evaluate_on_exit_size(), 0,
                             kMaxRetryRules));
  return CheckEach("retryStrategy.evaluateOnExit", strategy.evaluate_on_exit(), CheckRetryRule);
}

absl::Status CheckJobTimeout(const v1::JobTimeout& timeout) {
  if (!timeout.has_attempt_duration_seconds()) return absl::OkStatus();
  return CheckRange("timeout.attemptDurationSeconds", timeout.attempt_duration_seconds(), 1,
                    kMaxTimeoutSeconds);
}

absl::Status CheckNodes(const std::string& field, const v1::NodeProperties& nodes) {
  RETURN_IF_ERROR(CheckRange(field + ".numNodes", nodes.num_nodes(), 1, kMaxNodes));
  RETURN_IF_ERROR(
      CheckRange("nodeProperties.mainNode", nodes.main_node(), 0, nodes.num_nodes() - 1));
  const std::string ranges = "nodeProperties.nodeRangeProperties";
  RETURN_IF_ERROR(CheckCount(ranges, nodes.node_range_properties_size(), 1, kMaxRanges));
  RETURN_IF_ERROR(CheckEach(
      ranges, nodes.node_range_properties(),
      [&](const std::string& path, const v1::NodeRangeProperty& range) {
        if (NodeRange::Parse(range.target_nodes(), nodes.num_nodes())) return absl::OkStatus();
        return InvalidParameter(path + ".targetNodes", Quote(range.target_nodes()),
                                R"( is not a range of nodes; use one such as "0", "0:3" or "1:")");
      }));
  const std::vector<int32_t> range_of = RangesOfNodes(nodes);
  const auto missing = std::ranges::find(range_of, -1);
  if (missing == range_of.end()) return absl::OkStatus();
  return InvalidParameter(field + ".numNodes", "node ", missing - range_of.begin(), " of ",
                          nodes.num_nodes(),
                          R"( is in no range; add one, or leave one open, as in "1:")");
}

absl::Status CheckJobContainer(const std::string& field, const v1::NodeRangeProperty& range) {
  const v1::ContainerProperties& container = range.container();
  RETURN_IF_ERROR(
      CheckRequirements(field + ".resourceRequirements", container.resource_requirements()));
  for (const auto& [type, older] : {std::pair("VCPU", ".vcpus"), {"MEMORY", ".memory"}}) {
    const std::string value = RequirementOf(container, type);
    if (value.empty()) {
      return InvalidParameter(field + ".resourceRequirements", "has no ", type,
                              "; a job needs both VCPU and MEMORY");
    }
    RETURN_IF_ERROR(CheckAmount(field + older, type, value));
  }
  for (const v1::KeyValuePair& variable : container.environment()) {
    if (!absl::StartsWith(variable.name(), "AWS_BATCH")) continue;
    return InvalidParameter(field + ".environment", Quote(variable.name()),
                            " starts with AWS_BATCH, which is reserved; rename it");
  }
  if (!container.instance_type().empty()) {
    RETURN_IF_ERROR(CheckInstanceType(field + ".instanceType", container.instance_type()));
  }
  RETURN_IF_ERROR(CheckCount("instanceTypes", range.instance_types_size(), 0, kMaxInstanceTypes));
  return CheckEach("instanceTypes", range.instance_types(), CheckInstanceType);
}

absl::StatusOr<v1::TaskDefinition> TaskDefinitionOf(const std::string& field,
                                                    const std::string& family, bool multi_node,
                                                    const v1::ContainerProperties& container) {
  v1::RegisterTaskDefinitionRequest request;
  request.set_family(family);
  if (multi_node) request.set_network_mode("host");
  request.set_task_role_arn(container.job_role_arn());
  request.set_execution_role_arn(container.execution_role_arn());
  *request.mutable_volumes() = container.volumes();
  if (container.has_ephemeral_storage())
    *request.mutable_ephemeral_storage() = container.ephemeral_storage();
  if (container.has_runtime_platform())
    *request.mutable_runtime_platform() = container.runtime_platform();
  CopyContainer(container, *request.add_container_definitions());
  absl::StatusOr<v1::TaskDefinition> definition = definitions::NormalizeDefinition(request);
  if (!definition.ok()) return WithJobFieldPath(field, definition.status());
  return definition;
}

absl::Status WithJobFieldPath(const std::string& field, const absl::Status& fault) {
  if (fault.ok()) return fault;
  absl::string_view message = fault.message();
  const bool is_container = absl::ConsumePrefix(&message, "containerDefinitions[0]") ||
                            absl::ConsumePrefix(&message, "overrides.containerOverrides[0]") ||
                            absl::ConsumePrefix(&message, "overrides");
  return {fault.code(), StrCat(field, is_container ? "" : ".", message)};
}

}  // namespace berth::batch
