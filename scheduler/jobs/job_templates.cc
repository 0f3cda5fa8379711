#include "scheduler/jobs/job_templates.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/check.h"
#include "base/status.h"
#include "protocol/overrides.h"

namespace berth {
namespace {

using absl::StrCat;

store::v1::Launch RecordIn(const store::v1::JobPart& part, const std::string& cluster) {
  store::v1::Launch record;
  BERTH_CHECK(record.ParseFromString(part.launch()));
  record.set_cluster(cluster);
  return record;
}

std::shared_ptr<const TaskTemplate> Intern(const State& state, const store::v1::Launch& record) {
  absl::StatusOr<std::shared_ptr<const TaskTemplate>> task_template =
      state.InternTaskTemplate(record.SerializeAsString());
  BERTH_CHECK(task_template.ok());
  return *std::move(task_template);
}

void AddInstanceTypes(const v1::NodeRangeProperty& range, store::v1::Shape& shape) {
  const std::string types = range.instance_types().empty()
                                ? range.container().instance_type()
                                : absl::StrJoin(range.instance_types(), ", ");
  if (types.empty()) return;
  shape.add_member_of(StrCat("attribute:", kInstanceTypeAttribute, " in [", types, "]"));
}

}  // namespace

store::v1::JobNeeds NeedsOf(const State& state, const JobSpec& spec,
                            std::span<const std::string> clusters) {
  const JobDefinition& definition = spec.definition();
  const v1::NodeProperties nodes = spec.Nodes();
  const std::vector<int32_t> ranges = RangesOfNodes(nodes);
  store::v1::JobNeeds needs;
  needs.set_queue(spec.request().job_queue());
  needs.set_share(spec.request().share_identifier());
  needs.set_gang(spec.multi_node());
  for (int32_t index = 0; index < nodes.node_range_properties_size(); ++index) {
    const auto count = static_cast<int32_t>(std::ranges::count(ranges, index));
    if (count == 0) continue;
    const v1::NodeRangeProperty& range = nodes.node_range_properties(index);
    store::v1::Launch task_template;
    task_template.set_family(definition.family());
    task_template.set_revision(definition.task_revisions(index));
    task_template.set_group(spec.multi_node() ? std::string(kNodeGroup) : "job:" + needs.queue());
    task_template.set_launch_type("EC2");
    task_template.set_max_run_seconds(spec.timeout().attempt_duration_seconds());
    const v1::TaskDefinition& document =
        *state.FindDefinition(task_template.family(), task_template.revision())->document;
    store::v1::Shape& shape = *task_template.mutable_shape();
    *shape.mutable_reservation() =
        ReservationOf(ApplyOverrides(document, OverridesFor(range.container())));
    shape.set_architecture(absl::AsciiStrToLower(document.runtime_platform().cpu_architecture()));
    shape.set_any_provider(true);
    if (spec.multi_node()) {
      shape.set_distinct_instance(true);
      shape.set_group(task_template.group());
    }
    AddInstanceTypes(range, shape);
    AddHostNeeds(state.host_access(), document, clusters, task_template);
    const v1::ContainerProperties& container = range.container();
    task_template.set_job_refuses_exec(container.has_enable_execute_command() &&
                                       !container.enable_execute_command());
    store::v1::JobPart& part = *needs.add_parts();
    part.set_launch(task_template.SerializeAsString());
    part.set_count(count);
  }
  return needs;
}

absl::Status CheckShapes(const State& state, Placers& placers, const store::v1::JobNeeds& needs) {
  for (const store::v1::JobPart& part : needs.parts()) {
    if (RecordIn(part, "").shape().member_of().empty()) continue;
    RETURN_IF_ERROR(placers.Compile(*SampleTemplate(state, part, "", 0)).status());
  }
  return absl::OkStatus();
}

std::shared_ptr<const TaskTemplate> SampleTemplate(const State& state,
                                                   const store::v1::JobPart& part,
                                                   const std::string& cluster, int32_t priority) {
  store::v1::Launch record = RecordIn(part, cluster);
  record.set_priority(priority);
  return Intern(state, record);
}

AttemptTemplates::AttemptTemplates(const State& state, const Job& job, int32_t index,
                                   const ComputeEnvironment& environment, int32_t attempt,
                                   std::span<const Placement> placements)
    : state_(state),
      job_(job),
      index_(index),
      environment_(environment),
      attempt_(attempt),
      placements_(placements),
      spec_(JobSpec::Of(state.jobs(), job)),
      nodes_(spec_.Nodes()),
      slots_(nodes_.num_nodes()) {
  // As in NeedsOf, a range that has no node has no part.
  const std::vector<int32_t> ranges = RangesOfNodes(nodes_);
  NodeSlot next;
  for (; next.range < nodes_.node_range_properties_size(); ++next.range) {
    const int32_t first_placement = next.placement;
    for (size_t node = 0; node < ranges.size(); ++node) {
      if (ranges[node] != next.range) continue;
      slots_[node] = next;
      ++next.placement;
    }
    if (next.placement > first_placement) ++next.part;
  }
}

const std::string& AttemptTemplates::AddressOf(int32_t node) const {
  const Instance& instance = *state_.FindInstance(placements_[PlacementIndexOf(node)].instance);
  return instance.address.empty() ? instance.host_id : instance.address;
}

void AttemptTemplates::AddVariables(const JobRef& ref, v1::ContainerOverride& container) const {
  const auto add = [&](absl::string_view name, const absl::AlphaNum& value) {
    v1::KeyValuePair& variable = *container.add_environment();
    variable.set_name(StrCat("AWS_BATCH_", name));
    variable.set_value(StrCat(value));
  };
  add("JOB_ID", ref.ToString());
  add("JOB_ATTEMPT", attempt_);
  add("JQ_NAME", job_.needs->record.queue());
  add("CE_NAME", environment_.document().compute_environment_name());
  if (ref.child) add("JOB_ARRAY_INDEX", *ref.child);
  if (!ref.node) return;
  add("JOB_NODE_INDEX", *ref.node);
  add("JOB_NUM_NODES", nodes_.num_nodes());
  add("JOB_MAIN_NODE_INDEX", main_node());
  if (*ref.node != main_node()) add("JOB_MAIN_NODE_PRIVATE_IPV4_ADDRESS", AddressOf(main_node()));
}

std::shared_ptr<const TaskTemplate> AttemptTemplates::TemplateOf(int32_t node) const {
  const NodeSlot& slot = slots_[node];
  JobRef ref = job_.RefTo(index_);
  if (spec_.multi_node()) ref.node = node;
  store::v1::Launch record = RecordIn(job_.needs->record.parts(slot.part), environment_.cluster());
  record.set_started_by(ref.ToString());
  *record.mutable_overrides() = OverridesFor(nodes_.node_range_properties(slot.range).container());
  AddVariables(ref, *record.mutable_overrides()->mutable_container_overrides(0));
  if (spec_.propagates_tags()) {
    for (const auto& [key, value] : spec_.AllTags()) {
      if (absl::StartsWith(key, "berth:")) continue;
      v1::Tag& tag = *record.add_tags();
      tag.set_key(key);
      tag.set_value(value);
    }
  }
  return Intern(state_, record);
}

}  // namespace berth
