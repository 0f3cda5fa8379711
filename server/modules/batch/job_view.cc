#include "server/modules/batch/job_view.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/check.h"
#include "model/held_work.h"
#include "model/job_spec.h"
#include "scheduler/placement/explain/impairment_wording.h"
#include "server/logs/log_names.h"

namespace berth::batch {
namespace {

using store::v1::JobAttempt;
using store::v1::JobTask;

int64_t Millis(int64_t micros) { return micros / 1000; }

bool EndedByRequest(const JobRun& run) {
  if (run.cause() != JobRun::CAUSE_ATTEMPT) return run.cause() == JobRun::CAUSE_STOP_REQUEST;
  return run.attempts().rbegin()->cause() == JobAttempt::CAUSE_TERMINATED;
}

const store::v1::JobStop* StopOf(const FoundJob& found) {
  if (found.run.has_stop()) return &found.run.stop();
  const JobArray* array = found.job->array.get();
  if (array == nullptr || !array->stop || StatusOf(found) == JobStatus::kSucceeded) return nullptr;
  const JobStatus status = StatusOf(found);
  const bool spared =
      HasEnded(status) ? !EndedByRequest(found.run) : IsPlaced(status) && !array->stop->terminate();
  return found.ref.child && spared ? nullptr : &*array->stop;
}

std::string WithFailures(const std::string& text, const Call& call, const FoundJob& array) {
  const std::string failures = FailuresInArray(call, array);
  return failures.empty() ? text : absl::StrCat(text, " ", failures);
}

// A task can neither start nor be seen to end while its host's engine hangs.
std::string WaitForEngine(const State& state, const FoundJob& found) {
  const JobAttempt* attempt = CurrentAttempt(found);
  if (attempt == nullptr) return "";
  for (const JobTask& task : attempt->tasks()) {
    if (task.stopped_at() != 0 || (found.ref.node && &task != &TaskIn(*attempt, found))) continue;
    const Instance* host =
        state.FindInstance(InstanceId::FromBytes(task.instance()).value_or(InstanceId()));
    if (host == nullptr || host->engine_problem.empty()) continue;
    return absl::StrCat("Its host, ", host->host_id, ", is set aside, because ",
                        CauseOfImpairment(*host), ". ", RemedyOfImpairment(*host), ".");
  }
  return "";
}

// Children start in order, so one that is stuck soon becomes one of the first that are STARTING.
std::string ChildAwaitingEngine(const Call& call, const FoundJob& array) {
  constexpr int32_t kMaxChildrenChecked = 8;
  const Job& job = *array.job;
  size_t index = 0;
  for (int32_t left = std::min(job.Count(JobStatus::kStarting), kMaxChildrenChecked); left > 0;
       --left, ++index) {
    index = job.statuses.find(static_cast<char>(JobStatus::kStarting), index);
    const absl::StatusOr<FoundJob> child = ChildOf(call, array, static_cast<int32_t>(index));
    const std::string wait = child.ok() ? WaitForEngine(call.state, *child) : "";
    if (!wait.empty()) return absl::StrCat("Child ", index, " does not start. ", wait);
  }
  return "";
}

std::string StatusReasonOf(const Call& call, JobReporter& reporter, const FoundJob& found) {
  const JobStatus status = StatusOf(found);
  if (!HasEnded(status)) {
    if (const store::v1::JobStop* stop = StopOf(found)) {
      return (stop->terminate() ? "It is being stopped: " : "It was cancelled: ") + stop->reason();
    }
    const std::optional<int32_t> element = WaitingElement(found);
    if (!element)
      return found.whole_array() ? TroubleInArray(call, found) : WaitForEngine(call.state, found);
    const std::string wait = reporter.OnElement(*found.job, *element).StatusReason();
    return found.whole_array() ? WithFailures(wait, call, found) : wait;
  }
  if (const JobAttempt* attempt = CurrentAttempt(found); attempt && found.ref.node) {
    return TaskIn(*attempt, found).reason();
  }
  if (!found.whole_array()) return found.run.reason();
  if (status == JobStatus::kSucceeded) return "";
  const JobArray& array = *found.job->array;
  return array.stop ? array.FailureReason()
                    : absl::StrCat(array.FailureReason(), ": ", FailuresInArray(call, found));
}

void ShowArray(const FoundJob& found, v1::ArrayPropertiesDetail& out) {
  if (found.ref.child) return out.set_index(*found.ref.child);
  out.set_size(found.job->size());
  auto& counts = *out.mutable_status_summary();
  counts["SUBMITTED"] = 0;
  for (const JobStatus status : kJobStatuses)
    counts[std::string(NameOf(status))] = found.job->Count(status);
}

// Fills the fields that a summary and a detail share.
template <typename Out>
void ShowCommon(const Call& call, JobReporter& reporter, const FoundJob& found, const JobSpec& spec,
                Out& out) {
  const Job& job = *found.job;
  out.set_job_id(found.ref.ToString());
  out.set_job_arn(call.arns.OfBatch(kJobKind, out.job_id()));
  out.set_job_name(spec.request().job_name());
  out.set_job_definition(call.arns.OfBatch(kJobDefinitionKind, spec.request().job_definition()));
  out.set_share_identifier(spec.request().share_identifier());
  out.set_status(std::string(NameOf(StatusOf(found))));
  out.set_status_reason(StatusReasonOf(call, reporter, found));
  out.set_created_at(absl::ToUnixMillis(job.created_at));
  int64_t stopped_at =
      found.whole_array() ? absl::ToUnixMicros(job.stopped_at) : found.run.stopped_at();
  if (const JobAttempt* attempt = CurrentAttempt(found)) {
    const JobTask& task = TaskIn(*attempt, found);
    if (task.started_at() != 0) out.set_started_at(Millis(task.started_at()));
    if (found.ref.node) stopped_at = task.stopped_at();
  }
  if (stopped_at != 0) out.set_stopped_at(Millis(stopped_at));
  if (job.array) ShowArray(found, *out.mutable_array_properties());
  if (const store::v1::JobStop* stop = StopOf(found)) {
    stop->terminate() ? out.set_is_terminated(true) : out.set_is_cancelled(true);
  }
}

template <typename Out>
void ShowExit(const JobTask& task, Out& out) {
  if (task.has_exit_code()) out.set_exit_code(task.exit_code());
  out.set_reason(task.container_reason());
}

template <typename Out>
void ShowTaskOf(const Call& call, const FoundJob& found, const JobSpec& spec,
                const JobAttempt& attempt, Out& out) {
  const JobTask& task = TaskIn(attempt, found);
  const TaskId id = TaskId::FromBytes(task.id()).value_or(TaskId());
  ShowExit(task, out);
  out.set_task_arn(call.arns.OfTask(attempt.cluster(), id));
  out.set_container_instance_arn(call.arns.OfInstance(
      attempt.cluster(), InstanceId::FromBytes(task.instance()).value_or(InstanceId())));
  out.set_log_stream_name(LogStreamName(spec.LogsOf(found.ref.node),
                                        spec.definition().document().job_definition_name(),
                                        kJobContainer, id));
  if (!task.address().empty())
    out.add_network_interfaces()->set_private_ipv4_address(task.address());
}

void ShowAttempts(const Call& call, const FoundJob& found, const JobSpec& spec,
                  v1::JobDetail& out) {
  for (const JobAttempt& attempt : found.run.attempts()) {
    if (attempt.stopped_at() == 0) continue;
    const JobTask& task = TaskIn(attempt, found);
    v1::AttemptDetail& shown = *out.add_attempts();
    ShowTaskOf(call, found, spec, attempt, *shown.mutable_container());
    if (task.started_at() != 0) shown.set_started_at(Millis(task.started_at()));
    shown.set_stopped_at(Millis(attempt.stopped_at()));
    shown.set_uncounted(attempt.uncounted());
    if (task.has_usage()) *shown.mutable_usage() = task.usage();
    shown.set_status_reason(found.ref.node ? task.reason() : attempt.reason());
  }
}

void ShowContainers(const Call& call, const FoundJob& found, const JobSpec& spec,
                    v1::JobDetail& out) {
  v1::NodeProperties nodes = spec.Nodes();
  if (spec.multi_node() && !found.ref.node) {
    *out.mutable_node_properties() = std::move(nodes);
    return;
  }
  const int32_t node = found.ref.node.value_or(0);
  if (found.ref.node) {
    out.mutable_node_details()->set_node_index(node);
    out.mutable_node_details()->set_is_main_node(node == nodes.main_node());
  }
  // ContainerDetail begins with the fields of ContainerProperties, under the same numbers.
  const v1::ContainerProperties& container =
      nodes.node_range_properties(RangesOfNodes(nodes)[node]).container();
  BERTH_CHECK(out.mutable_container()->ParseFromString(container.SerializeAsString()));
  if (const JobAttempt* attempt = CurrentAttempt(found))
    ShowTaskOf(call, found, spec, *attempt, *out.mutable_container());
}

}  // namespace

const JobTask& TaskIn(const JobAttempt& attempt, const FoundJob& found) {
  return attempt.tasks(found.ref.node.value_or(attempt.main()));
}

const JobAttempt* CurrentAttempt(const FoundJob& found) {
  const JobStatus status = found.job->StatusOf(found.index());
  if (found.run.attempts().empty() || (!IsPlaced(status) && !HasEnded(status))) return nullptr;
  return &*found.run.attempts().rbegin();
}

JobStatus StatusOf(const FoundJob& found) {
  if (found.whole_array()) return found.job->status();
  const JobAttempt* attempt = found.ref.node ? CurrentAttempt(found) : nullptr;
  if (attempt == nullptr) return found.job->StatusOf(found.index());
  const JobTask& task = TaskIn(*attempt, found);
  if (task.stopped_at() == 0)
    return task.started_at() != 0 ? JobStatus::kRunning : JobStatus::kStarting;
  // A node that was stopped because the main node had finished counts as succeeded.
  const bool outlived_main = task.stopped_at() >= attempt->tasks(attempt->main()).stopped_at();
  const bool exited_well = task.has_exit_code() && task.exit_code() == 0;
  const bool is_main = found.ref.node == attempt->main();
  return (attempt->succeeded() && outlived_main) || (exited_well && !is_main)
             ? JobStatus::kSucceeded
             : JobStatus::kFailed;
}

std::optional<int32_t> WaitingElement(const FoundJob& found) {
  const Job& job = *found.job;
  if (job.ended()) return std::nullopt;
  int32_t index = found.index();
  if (found.whole_array()) {
    if (job.Count(JobStatus::kStarting) + job.Count(JobStatus::kRunning) > 0) return std::nullopt;
    index = job.Count(JobStatus::kRunnable) > 0 ? job.FirstRunnable() : job.FirstUnfinished();
  }
  return job.StatusOf(index) <= JobStatus::kRunnable ? std::optional(index) : std::nullopt;
}

std::string TroubleInArray(const Call& call, const FoundJob& array) {
  const Cluster* cluster = ClusterHolding(call.state, *array.job);
  if (cluster == nullptr || CountHeld(call.state, *array.job) == 0) {
    const std::string stuck = ChildAwaitingEngine(call, array);
    return stuck.empty() ? FailuresInArray(call, array) : WithFailures(stuck, call, array);
  }
  return WithFailures(absl::StrCat(HeldReason(call.state, *cluster), " ", kHeldWorkRemedy), call,
                      array);
}

std::string FailuresInArray(const Call& call, const FoundJob& array) {
  const Job& job = *array.job;
  if (job.Count(JobStatus::kFailed) == 0) return "";
  const size_t first = job.statuses.find(static_cast<char>(JobStatus::kFailed));
  std::string text = absl::StrCat(job.Count(JobStatus::kFailed), " of ", job.size(),
                                  " failed, and the first is child ", first);
  const absl::StatusOr<FoundJob> child = ChildOf(call, array, static_cast<int32_t>(first));
  if (child.ok() && !child->run.reason().empty()) absl::StrAppend(&text, ": ", child->run.reason());
  return text;
}

void ShowJobSummary(const Call& call, JobReporter& reporter, const FoundJob& found,
                    v1::JobSummary& out) {
  const JobSpec spec = JobSpec::Of(call.state.jobs(), *found.job);
  ShowCommon(call, reporter, found, spec, out);
  if (const JobAttempt* attempt = CurrentAttempt(found))
    ShowExit(TaskIn(*attempt, found), *out.mutable_container());
  if (!spec.multi_node()) return;
  v1::NodePropertiesSummary& nodes = *out.mutable_node_properties();
  nodes.set_num_nodes(NodeCountOf(*found.job));
  if (!found.ref.node) return;
  nodes.set_node_index(*found.ref.node);
  nodes.set_is_main_node(found.ref.node ==
                         spec.definition().document().node_properties().main_node());
}

void ShowJob(const Call& call, JobReporter& reporter, const FoundJob& found, v1::JobDetail& out) {
  const JobSpec spec = JobSpec::Of(call.state.jobs(), *found.job);
  const v1::SubmitJobRequest& request = spec.request();
  ShowCommon(call, reporter, found, spec, out);
  ShowAttempts(call, found, spec, out);
  ShowContainers(call, found, spec, out);
  out.set_job_queue(call.arns.OfBatch(kQueueKind, request.job_queue()));
  if (const std::optional<int32_t> priority = spec.scheduling_priority())
    out.set_scheduling_priority(*priority);
  if (spec.retry().ByteSizeLong() > 0) *out.mutable_retry_strategy() = spec.retry();
  if (spec.timeout().has_attempt_duration_seconds()) *out.mutable_timeout() = spec.timeout();
  if (spec.propagates_tags()) out.set_propagate_tags(true);
  for (const auto& [name, value] : spec.Parameters()) (*out.mutable_parameters())[name] = value;
  *out.mutable_depends_on() = request.depends_on();
  *out.mutable_tags() = request.tags();
  *out.mutable_platform_capabilities() = spec.definition().document().platform_capabilities();
}

}  // namespace berth::batch
