#include "base/text.h"
#include "scheduler/jobs/job_controller.h"
#include "scheduler/jobs/job_templates.h"
#include "scheduler/scheduler.h"
#include "server/modules/batch/batch_lookup.h"
#include "server/modules/batch/job_rules.h"
#include "server/modules/batch/module.h"
#include "server/modules/definitions/definition_notes.h"
#include "server/modules/definitions/definition_rules.h"
#include "server/modules/definitions/volume_rules.h"
#include "server/modules/networking/group_lookup.h"
#include "server/rpc/errors.h"

namespace berth::batch {
namespace {

using absl::StrCat;

constexpr size_t kMaxKindsOfJob = 100'000;
constexpr absl::string_view kContinueTag = "berth:continue-on-failure";
constexpr int kMaxDependencies = 20;
constexpr size_t kMaxLiveJobs = 10'000'000;

absl::Status CheckFields(const v1::SubmitJobRequest& request) {
  RETURN_IF_ERROR(CheckBatchName("jobName", request.job_name()));
  RETURN_IF_ERROR(CheckBatchBytes("job", request));
  if (request.array_properties().has_size()) {
    RETURN_IF_ERROR(CheckRange("arrayProperties.size", request.array_properties().size(), 2,
                               Job::kMaxChildren));
  }
  RETURN_IF_ERROR(CheckRange("schedulingPriorityOverride", request.scheduling_priority_override(),
                             0, Job::kMaxPriority));
  RETURN_IF_ERROR(CheckCount("dependsOn", request.depends_on_size(), 0, kMaxDependencies));
  RETURN_IF_ERROR(CheckRetryStrategy(request.retry_strategy()));
  RETURN_IF_ERROR(CheckJobTimeout(request.timeout()));
  RETURN_IF_ERROR(CheckBatchTags("tags", request.tags(), {kContinueTag}));
  const absl::string_view continues = TagValue(request.tags(), kContinueTag);
  if (continues.empty() || continues == "true" || continues == "false") return absl::OkStatus();
  return InvalidParameter(StrCat("tags[", kContinueTag, "]"), Quote(continues),
                          " is not valid; use true or false");
}

// Checks a job's share. Returns the share that must be forgotten to make room for it, or null.
absl::StatusOr<const Share*> CheckShare(const JobQueue& queue, const std::string& identifier) {
  if (queue.policy == nullptr) {
    if (identifier.empty()) return nullptr;
    return InvalidParameter("shareIdentifier", "queue ", queue.name(),
                            " has no scheduling policy; leave it out");
  }
  if (identifier.empty()) {
    return InvalidParameter("shareIdentifier", "is required, since queue ", queue.name(),
                            " has a scheduling policy");
  }
  RETURN_IF_ERROR(CheckName("shareIdentifier", identifier));
  if (queue.shares.size() < JobQueue::kMaxShares || queue.shares.contains(identifier))
    return nullptr;
  const auto stalest = std::ranges::min_element(queue.shares, {}, [](const auto& entry) {
    return std::pair(entry.second.load.unfinished > 0, entry.second.record.at());
  });
  if (stalest->second.load.unfinished == 0) return &stalest->second;
  return InvalidParameter("shareIdentifier", "queue ", queue.name(), " has jobs of ",
                          JobQueue::kMaxShares, " shares, which is the limit; use one of those");
}

absl::Status CheckNodeOverrides(const JobSpec& spec, const v1::NodeProperties& nodes) {
  const v1::SubmitJobRequest& request = spec.request();
  if (!spec.multi_node()) {
    if (request.node_overrides().ByteSizeLong() == 0) {
      return CheckRequirements("containerOverrides.resourceRequirements",
                               request.container_overrides().resource_requirements());
    }
    return InvalidParameter("nodeOverrides",
                            "is only for a multinode definition; use containerOverrides");
  }
  if (request.container_overrides().ByteSizeLong() > 0) {
    return InvalidParameter("containerOverrides",
                            "is not for a multinode definition; use nodeOverrides");
  }
  if (request.array_properties().has_size()) {
    return InvalidParameter("arrayProperties",
                            "a multi-node job cannot be an array; submit several");
  }
  RETURN_IF_ERROR(CheckNodes("nodeOverrides", nodes));
  const auto& overrides = request.node_overrides().node_property_overrides();
  for (int index = 0; index < overrides.size(); ++index) {
    const std::string field = StrCat("nodeOverrides.nodePropertyOverrides[", index, "].");
    const auto target = NodeRange::Parse(overrides[index].target_nodes(), nodes.num_nodes());
    if (std::ranges::none_of(
            nodes.node_range_properties(), [&](const v1::NodeRangeProperty& range) {
              return NodeRange::Parse(range.target_nodes(), nodes.num_nodes()) == target;
            })) {
      return InvalidParameter(field + "targetNodes", Quote(overrides[index].target_nodes()),
                              " is not one of the definition's ranges; give one of those");
    }
    RETURN_IF_ERROR(
        CheckRequirements(field + "containerOverrides.resourceRequirements",
                          overrides[index].container_overrides().resource_requirements()));
  }
  return absl::OkStatus();
}

absl::Status CheckContainers(const Call& call, const JobSpec& spec,
                             std::span<const std::string> clusters) {
  const v1::NodeProperties nodes = spec.Nodes();
  RETURN_IF_ERROR(CheckNodeOverrides(spec, nodes));
  const std::string field =
      spec.multi_node() ? "nodeOverrides.containerOverrides" : "containerOverrides";
  for (int index = 0; index < nodes.node_range_properties_size(); ++index) {
    const v1::NodeRangeProperty& range = nodes.node_range_properties(index);
    const v1::TaskDefinition& task =
        *call.state
             .FindDefinition(spec.definition().family(), spec.definition().task_revisions(index))
             ->document;
    RETURN_IF_ERROR(definitions::CheckRunnable(task));
    for (const std::string& cluster : clusters) {
      RETURN_IF_ERROR(definitions::CheckNamedVolumes(call.state.host_access(), task, cluster));
    }
    RETURN_IF_ERROR(CheckJobContainer(field, range));
    RETURN_IF_ERROR(WithJobFieldPath(
        field, definitions::NormalizeOverrides(task, OverridesFor(range.container())).status()));
  }
  if (!spec.propagates_tags()) return absl::OkStatus();
  return CheckCount("tags, with the definition's", std::ssize(spec.AllTags()), 0, kMaxTags);
}

// Nothing filters a job's traffic, so it may run only where the security groups allow all that it
// can do. It can open any connection, and only the nodes of a multi-node job can be connected to.
absl::Status CheckSecurityGroups(const Call& call, const JobQueue& queue, const JobSpec& spec) {
  for (const auto& entry : queue.document().compute_environment_order()) {
    const ComputeEnvironment* environment =
        call.state.jobs().FindEnvironment(entry.compute_environment());
    if (environment == nullptr) continue;
    const auto& groups = environment->document().compute_resources().security_group_ids();
    for (const bool egress : {true, false}) {
      if ((!egress && !spec.multi_node()) || !networking::Restricts(call.state, groups, egress))
        continue;
      return absl::FailedPreconditionError(
          StrCat("jobQueue: the securityGroupIds of environment ", entry.compute_environment(),
                 " limit ", egress ? "outbound" : "inbound",
                 " traffic, which Berth cannot enforce on this job; allow all of it with `berth "
                 "security-group allow GROUP --",
                 egress ? "to" : "from", " 0.0.0.0/0`, or run the work as an awsvpc task"));
    }
  }
  return absl::OkStatus();
}

// A job can only name jobs that exist already, so the only cycle that it can ask for is with
// itself.
absl::StatusOr<FoundJob> RequireDependency(const Call& call, const std::string& field,
                                           const std::string& id, const std::string& own_name) {
  absl::StatusOr<FoundJob> found = RequireJob(call, field, id);
  if (absl::IsNotFound(found.status()) && id == own_name) {
    return InvalidParameter(
        field, Quote(id),
        " is this job's own name, which would be a cycle; give the id of an earlier job");
  }
  if (found.ok() && found->ref.node) {
    return InvalidParameter(field, Quote(id), " is a node; depend on its job instead");
  }
  return found;
}

absl::Status AddDependency(const Call& call, const std::string& field,
                           const v1::SubmitJobRequest& request, const v1::JobDependency& dependency,
                           store::v1::Job& record) {
  if (dependency.job_id().empty()) {
    if (dependency.type() != "SEQUENTIAL" || record.array_size() == 0) {
      return InvalidParameter(field + ".jobId", "is required, except for SEQUENTIAL in an array");
    }
    record.set_sequential(true);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(
      const FoundJob other,
      RequireDependency(call, field + ".jobId", dependency.job_id(), request.job_name()));
  const Job& job = *other.job;
  store::v1::Awaited awaited;
  awaited.set_job(job.id.ToBytes());
  if (other.ref.child) awaited.set_index(*other.ref.child);
  awaited.set_pairwise(dependency.type() == "N_TO_N");
  if (awaited.pairwise() && (!other.whole_array() || job.size() != record.array_size())) {
    return InvalidParameter(field + ".type",
                            "N_TO_N joins two arrays of one size, but this job has ",
                            record.array_size(), " children, and ", other.ref.ToString(), " has ",
                            other.whole_array() ? job.size() : 0);
  }
  const JobStatus status = other.ref.child ? job.StatusOf(other.index()) : job.status();
  if (status == JobStatus::kSucceeded) return absl::OkStatus();
  if (status == JobStatus::kFailed) {
    awaited.set_outcomes(awaited.pairwise() ? job.statuses
                                            : std::string(1, static_cast<char>(status)));
  }
  *record.add_awaited() = std::move(awaited);
  return absl::OkStatus();
}

absl::Status AddDependencies(const Call& call, const v1::SubmitJobRequest& request,
                             store::v1::Job& record) {
  for (int index = 0; index < request.depends_on_size(); ++index) {
    RETURN_IF_ERROR(AddDependency(call, StrCat("dependsOn[", index, "]"), request,
                                  request.depends_on(index), record));
  }
  record.set_continues(request.continue_on_failure() ||
                       TagValue(request.tags(), kContinueTag) == "true");
  if (!record.continues() || record.sequential()) return absl::OkStatus();
  return InvalidParameter("continueOnFailure", "is only for an array with a SEQUENTIAL dependency");
}

// Jobs that still wait for a dependency count too, since they all become RUNNABLE unasked.
absl::Status CheckRoomForKind(const JobState& jobs, const JobQueue& queue,
                              const std::string& needs) {
  if (queue.kinds.contains(jobs.needs().Find(needs).get())) return absl::OkStatus();
  size_t kinds = 0;
  for (const auto& [name, each] : jobs.queues()) kinds += each.kinds.size();
  const bool is_own = queue.kinds.size() >= JobQueue::kMaxKinds;
  if (!is_own && kinds < kMaxKindsOfJob) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      StrCat(is_own ? "queue " + queue.name() : "the server", " has unfinished jobs of ",
             WithCommas(is_own ? JobQueue::kMaxKinds : kMaxKindsOfJob),
             " kinds, which is the limit; wait, or give jobs fewer distinct sizes and timeouts"));
}

}  // namespace

absl::Status SubmitJob(Call& call, const v1::SubmitJobRequest& request,
                       v1::SubmitJobResponse& response) {
  RETURN_IF_ERROR(CheckFields(request));
  ASSIGN_OR_RETURN(const JobQueue* queue, RequireQueue(call, "jobQueue", request.job_queue()));
  if (queue->document().state() != "ENABLED") {
    return absl::FailedPreconditionError(
        StrCat("jobQueue: ", queue->name(), " is DISABLED, and takes no new jobs; enable it"));
  }
  ASSIGN_OR_RETURN(const Share* forgotten, CheckShare(*queue, request.share_identifier()));
  ASSIGN_OR_RETURN(const JobDefinition* definition,
                   RequireJobDefinition(call, "jobDefinition", request.job_definition(),
                                        Revision::kLatestByDefault, queue));
  if (definition->document().status() != "ACTIVE") {
    return absl::FailedPreconditionError(
        StrCat("jobDefinition: ", NameOf(*definition),
               " is INACTIVE; register it again, or use an active revision"));
  }
  v1::SubmitJobRequest stored = request;
  stored.set_job_queue(queue->name());
  stored.set_job_definition(NameOf(*definition));
  const JobSpec spec(*definition, std::move(stored));
  const std::vector<std::string> clusters = ClustersOf(call, *queue);
  RETURN_IF_ERROR(CheckContainers(call, spec, clusters));
  RETURN_IF_ERROR(CheckSecurityGroups(call, *queue, spec));
  const store::v1::JobNeeds needs = NeedsOf(call.state, spec, clusters);
  RETURN_IF_ERROR(CheckShapes(call.state, call.scheduler.placers(), needs));
  store::v1::Job record;
  record.set_array_size(request.array_properties().size());
  RETURN_IF_ERROR(AddDependencies(call, request, record));
  if (call.state.jobs().jobs().size() >= kMaxLiveJobs) {
    return absl::ResourceExhaustedError(
        StrCat("the server has ", WithCommas(kMaxLiveJobs),
               " unfinished jobs, which is the limit; wait for some to end"));
  }
  record.set_needs(needs.SerializeAsString());
  RETURN_IF_ERROR(CheckRoomForKind(call.state.jobs(), *queue, record.needs()));

  if (forgotten != nullptr) call.transaction.jobs().EraseShare(*forgotten);
  const JobId id = call.scheduler.jobs().NewId();
  record.set_id(id.ToBytes());
  record.set_request(spec.request().SerializeAsString());
  if (queue->policy != nullptr) record.set_priority(spec.scheduling_priority().value_or(0));
  call.transaction.jobs().AddJob(std::move(record));
  response.set_job_name(request.job_name());
  response.set_job_id(JobRef{id}.ToString());
  response.set_job_arn(call.arns.OfBatch(kJobKind, response.job_id()));
  return absl::OkStatus();
}

}  // namespace berth::batch
