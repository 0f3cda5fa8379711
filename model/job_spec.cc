#include "model/job_spec.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/check.h"

namespace berth {
namespace {

using StringMap = google::protobuf::Map<std::string, std::string>;

absl::btree_map<std::string, std::string> Overlaid(const StringMap& under, const StringMap& over) {
  absl::btree_map<std::string, std::string> result(over.begin(), over.end());
  result.insert(under.begin(), under.end());
  return result;
}

void SetRequirement(absl::string_view type, const std::string& value,
                    v1::ContainerProperties& container) {
  if (type == "VCPU") container.clear_vcpus();
  if (type == "MEMORY") container.clear_memory();
  auto& requirements = *container.mutable_resource_requirements();
  const auto found = std::ranges::find(requirements, type, &v1::JobResourceRequirement::type);
  v1::JobResourceRequirement& requirement =
      found != requirements.end() ? *found : *requirements.Add();
  requirement.set_type(std::string(type));
  requirement.set_value(value);
}

void ApplyToContainer(const v1::ContainerOverrides& overrides, v1::ContainerProperties& container) {
  if (!overrides.command().empty()) *container.mutable_command() = overrides.command();
  if (!overrides.instance_type().empty()) container.set_instance_type(overrides.instance_type());
  if (!overrides.environment().empty()) {
    absl::btree_set<absl::string_view> replaced;
    for (const v1::KeyValuePair& variable : overrides.environment())
      replaced.insert(variable.name());
    auto& environment = *container.mutable_environment();
    environment.erase(std::remove_if(environment.begin(), environment.end(),
                                     [&](const v1::KeyValuePair& each) {
                                       return replaced.contains(each.name());
                                     }),
                      environment.end());
    environment.MergeFrom(overrides.environment());
  }
  if (overrides.vcpus() != 0) SetRequirement("VCPU", absl::StrCat(overrides.vcpus()), container);
  if (overrides.memory() != 0)
    SetRequirement("MEMORY", absl::StrCat(overrides.memory()), container);
  for (const v1::JobResourceRequirement& requirement : overrides.resource_requirements()) {
    SetRequirement(requirement.type(), requirement.value(), container);
  }
}

void SubstituteParameters(const absl::btree_map<std::string, std::string>& parameters,
                          v1::ContainerProperties& container) {
  // A command this long is refused, and need not be built in full first.
  constexpr size_t kMaxBytes = size_t{64} << 10;
  size_t bytes = 0;
  for (std::string& argument : *container.mutable_command()) {
    absl::string_view name = argument;
    const auto found =
        absl::ConsumePrefix(&name, "Ref::") ? parameters.find(name) : parameters.end();
    if (found != parameters.end()) argument = found->second;
    if ((bytes += argument.size()) > kMaxBytes) return;
  }
}

}  // namespace

std::optional<NodeRange> NodeRange::Parse(absl::string_view text, int32_t nodes) {
  const size_t colon = text.find(':');
  const absl::string_view first = text.substr(0, colon);
  const absl::string_view last = colon == text.npos ? text : text.substr(colon + 1);
  NodeRange range{0, std::max(nodes, 1) - 1};
  if (text.empty() || (!first.empty() && !absl::SimpleAtoi(first, &range.first)) ||
      (!last.empty() && !absl::SimpleAtoi(last, &range.last))) {
    return std::nullopt;
  }
  if (range.first < 0 || (!last.empty() && range.last < range.first)) return std::nullopt;
  return range;
}

std::vector<int32_t> RangesOfNodes(const v1::NodeProperties& properties) {
  const int32_t nodes = properties.num_nodes();
  std::vector<int32_t> ranges(nodes, -1);
  std::vector<int32_t> widths(nodes, nodes);
  for (int32_t index = 0; index < properties.node_range_properties_size(); ++index) {
    const std::optional<NodeRange> range =
        NodeRange::Parse(properties.node_range_properties(index).target_nodes(), nodes);
    if (!range) continue;
    const int32_t last = std::min(range->last, nodes - 1);
    for (int32_t node = range->first; node <= last; ++node) {
      if (last - range->first > widths[node]) continue;
      ranges[node] = index;
      widths[node] = last - range->first;
    }
  }
  return ranges;
}

std::string RequirementOf(const v1::ContainerProperties& container, absl::string_view type) {
  for (const v1::JobResourceRequirement& requirement : container.resource_requirements()) {
    if (requirement.type() == type) return requirement.value();
  }
  if (type == "VCPU" && container.vcpus() != 0) return absl::StrCat(container.vcpus());
  if (type == "MEMORY" && container.memory() != 0) return absl::StrCat(container.memory());
  return "";
}

std::optional<int32_t> ParseVcpus(absl::string_view text) {
  return ParseCpuUnits(absl::StrCat(text, " vCPU"));
}

v1::TaskOverride OverridesFor(const v1::ContainerProperties& container) {
  v1::TaskOverride overrides;
  v1::ContainerOverride& changes = *overrides.add_container_overrides();
  changes.set_name(std::string(kJobContainer));
  *changes.mutable_command() = container.command();
  *changes.mutable_environment() = container.environment();
  changes.set_cpu(ParseVcpus(RequirementOf(container, "VCPU")).value_or(0));
  changes.set_memory(ParseMemoryMib(RequirementOf(container, "MEMORY")).value_or(0));
  if (const std::string gpus = RequirementOf(container, "GPU"); ParseGpuRequest(gpus)) {
    v1::ResourceRequirement& requirement = *changes.add_resource_requirements();
    requirement.set_type("GPU");
    requirement.set_value(gpus);
  }
  return overrides;
}

JobSpec::JobSpec(const JobDefinition& definition, v1::SubmitJobRequest request)
    : definition_(definition), request_(std::move(request)) {}

JobSpec JobSpec::Of(const JobState& jobs, const Job& job) {
  v1::SubmitJobRequest request;
  BERTH_CHECK(request.ParseFromString(job.request));
  const JobDefinition* definition = jobs.FindDefinition(request.job_definition());
  BERTH_CHECK(definition != nullptr);
  return {*definition, std::move(request)};
}

const v1::RetryStrategy& JobSpec::retry() const {
  return request_.has_retry_strategy() ? request_.retry_strategy()
                                       : definition_.document().retry_strategy();
}

const v1::JobTimeout& JobSpec::timeout() const {
  return request_.timeout().has_attempt_duration_seconds() ? request_.timeout()
                                                           : definition_.document().timeout();
}

std::optional<int32_t> JobSpec::scheduling_priority() const {
  if (request_.has_scheduling_priority_override()) return request_.scheduling_priority_override();
  if (!definition_.document().has_scheduling_priority()) return std::nullopt;
  return definition_.document().scheduling_priority();
}

bool JobSpec::propagates_tags() const {
  return request_.has_propagate_tags() ? request_.propagate_tags()
                                       : definition_.document().propagate_tags();
}

absl::btree_map<std::string, std::string> JobSpec::Parameters() const {
  return Overlaid(definition_.document().parameters(), request_.parameters());
}

absl::btree_map<std::string, std::string> JobSpec::AllTags() const {
  return Overlaid(definition_.document().tags(), request_.tags());
}

const v1::LogConfiguration& JobSpec::LogsOf(std::optional<int32_t> node) const {
  const auto& document = definition_.document();
  if (!multi_node()) return document.container_properties().log_configuration();
  const int32_t range =
      RangesOfNodes(Nodes()).at(node.value_or(document.node_properties().main_node()));
  return document.node_properties().node_range_properties(range).container().log_configuration();
}

v1::NodeProperties JobSpec::Nodes() const {
  v1::NodeProperties nodes = definition_.document().node_properties();
  if (!multi_node()) {
    nodes.set_num_nodes(1);
    v1::NodeRangeProperty& range = *nodes.add_node_range_properties();
    range.set_target_nodes("0");
    *range.mutable_container() = definition_.document().container_properties();
    ApplyToContainer(request_.container_overrides(), *range.mutable_container());
  }
  const v1::NodeOverrides& overrides = request_.node_overrides();
  if (overrides.has_num_nodes()) nodes.set_num_nodes(overrides.num_nodes());
  const auto parameters = Parameters();
  for (v1::NodeRangeProperty& range : *nodes.mutable_node_range_properties()) {
    for (const v1::NodePropertyOverride& changes : overrides.node_property_overrides()) {
      if (NodeRange::Parse(changes.target_nodes(), nodes.num_nodes()) !=
          NodeRange::Parse(range.target_nodes(), nodes.num_nodes())) {
        continue;
      }
      ApplyToContainer(changes.container_overrides(), *range.mutable_container());
      if (!changes.instance_types().empty())
        *range.mutable_instance_types() = changes.instance_types();
    }
    SubstituteParameters(parameters, *range.mutable_container());
  }
  return nodes;
}

}  // namespace berth
