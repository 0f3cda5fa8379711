#include "model/consistency.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "model/job_spec.h"
#include "model/job_state.h"
#include "model/table.h"

namespace berth {
namespace {

using absl::StrCat;

// This is far more than a job may have, and few enough to allocate.
constexpr int32_t kMostPlausibleNodes = 1'000'000;

absl::Status Unless(bool holds, absl::string_view fault) {
  return holds ? absl::OkStatus() : absl::DataLossError(fault);
}

absl::Status CheckProviderExists(const State& state, const std::string& name) {
  if (name.empty() || IsFargate(name) || state.FindProvider(name) != nullptr) {
    return absl::OkStatus();
  }
  return MissingRecord("capacity provider", name);
}

absl::Status CheckStoredCluster(const State& state, const Cluster& cluster) {
  if (!cluster.record.active()) return absl::OkStatus();
  for (const std::string& name : cluster.record.capacity_providers()) {
    RETURN_IF_ERROR(CheckProviderExists(state, name));
  }
  return absl::OkStatus();
}

absl::Status CheckStoredService(const State& state, const Service& service) {
  for (const Deployment& deployment : service.record.deployments()) {
    ASSIGN_OR_RETURN(const auto task_template, state.InternTaskTemplate(deployment.launch()));
    const store::v1::Launch& launch = task_template->record;
    if (launch.cluster() != service.cluster() || launch.service() != service.name() ||
        launch.deployment() != deployment.id() || task_template->daemon() != service.daemon()) {
      return absl::DataLossError(
          StrCat("deployment ", DeploymentName(deployment.id()), " starts the tasks of another"));
    }
  }
  return absl::OkStatus();
}

// A task's deployment may be missing, because a service keeps only its latest ones.
absl::Status CheckStoredTask(const State& state, const Task& task) {
  const TaskTemplate& task_template = *task.task_template;
  if (task_template.in_service()) {
    const std::string& name = task_template.record.service();
    const Service* service = state.FindCluster(task.cluster())->FindService(name);
    if (service == nullptr) return MissingRecord("service", name);
    // A stopping task may be left over from an earlier service of the same name.
    RETURN_IF_ERROR(Unless(!task.wanted() || service->daemon() == task_template.daemon(),
                           "it does not agree with its service"));
  } else {
    RETURN_IF_ERROR(Unless(!task_template.daemon() && !task_template.takes_traffic(),
                           "it is a service's, and names none"));
  }
  // Without its run, the job would start a second attempt beside this one.
  if (IsOfJob(task_template.record) && task.wanted() &&
      state.jobs().FindElement(task.id) == nullptr) {
    return MissingRecord("run of job", task_template.record.started_by());
  }
  if (!task.placement) return Unless(!task_template.daemon(), "it is a daemon's, and has no host");
  return Unless(state.FindInstance(task.placement->instance)->cluster == task.cluster(),
                "it is on an instance of another cluster");
}

absl::Status CheckJobContainer(const State& state, const std::string& family, int32_t revision) {
  const std::string name = StrCat(family, ":", revision);
  const Definition* definition = state.FindDefinition(family, revision);
  if (definition == nullptr) return MissingRecord("task definition", name);
  if (definition->freed()) return absl::OkStatus();
  const auto& containers = definition->document->container_definitions();
  if (containers.size() == 1 && containers[0].name() == kJobContainer) return absl::OkStatus();
  return MissingRecord("container", StrCat(name, "/", kJobContainer));
}

absl::Status CheckStoredJobDefinition(const State& state, const JobDefinition& definition) {
  const int ranges = definition.document().node_properties().node_range_properties_size();
  RETURN_IF_ERROR(Unless(definition.task_revisions_size() == std::max(ranges, 1),
                         "it does not have a task definition for each container"));
  for (const int32_t revision : definition.task_revisions()) {
    RETURN_IF_ERROR(CheckJobContainer(state, definition.family(), revision));
  }
  return absl::OkStatus();
}

// Returns how many nodes the request and its definition give each range that has any.
absl::StatusOr<std::vector<int32_t>> NodeCountsOf(const JobSpec& spec) {
  const v1::NodeProperties nodes = spec.Nodes();
  RETURN_IF_ERROR(Unless(nodes.main_node() >= 0 && nodes.main_node() < nodes.num_nodes() &&
                             nodes.num_nodes() <= kMostPlausibleNodes,
                         "its main node is not one of its nodes"));
  std::vector<int32_t> counts(nodes.node_range_properties_size());
  for (const int32_t range : RangesOfNodes(nodes)) {
    RETURN_IF_ERROR(Unless(range >= 0, "one of its nodes has no container"));
    ++counts[range];
  }
  std::erase(counts, 0);
  return counts;
}

absl::Status CheckStoredJob(const State& state, const Job& job) {
  const JobSpec spec = JobSpec::Of(state.jobs(), job);
  const store::v1::JobNeeds& needs = job.needs->record;
  ASSIGN_OR_RETURN(const std::vector<int32_t> counts, NodeCountsOf(spec));
  return Unless(needs.gang() == spec.multi_node() &&
                    std::ranges::equal(counts, needs.parts(), {}, {}, &store::v1::JobPart::count),
                "what it needs does not agree with its job definition");
}

absl::Status CheckStoredJobs(const State& state) {
  for (const auto& [name, revisions] : state.jobs().definitions()) {
    for (const JobDefinition& definition : revisions) {
      RETURN_IF_ERROR(InRecord("job definition",
                               StrCat(name, ":", definition.document().revision()),
                               CheckStoredJobDefinition(state, definition)));
    }
  }
  // A flood of equal jobs shares its needs, and checking each of them would slow the start.
  absl::flat_hash_set<const JobNeeds*> checked;
  for (const auto& [id, job] : state.jobs().jobs()) {
    absl::Status status = Unless(job->ordinal <= state.meta().last_task_ordinal(),
                                 "its number is beyond the last that the store's identity has");
    if (checked.insert(job->needs.get()).second || job->needs->record.gang()) {
      status.Update(CheckStoredJob(state, *job));
    }
    if (!status.ok()) return InRecord("job", id.ToString(), status);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status InRecord(absl::string_view kind, absl::string_view name, const absl::Status& status) {
  if (status.ok()) return status;
  return absl::DataLossError(StrCat("in the ", kind, " ", Quote(name), ", ", status.message()));
}

absl::Status CheckConsistency(const State& state) {
  for (const auto& [name, cluster] : state.clusters()) {
    RETURN_IF_ERROR(InRecord("cluster", name, CheckStoredCluster(state, *cluster)));
    for (const auto& [service_name, service] : cluster->services) {
      RETURN_IF_ERROR(InRecord("service", StrCat(name, "/", service_name),
                               CheckStoredService(state, *service)));
    }
  }
  for (const auto& [id, task] : state.tasks()) {
    const absl::Status status = CheckStoredTask(state, *task);
    if (!status.ok()) return InRecord("task", id.ToString(), status);
  }
  for (const auto& [id, machine] : state.machines()) {
    RETURN_IF_ERROR(InRecord("machine", id, CheckProviderExists(state, machine.provider())));
  }
  return CheckStoredJobs(state);
}

absl::Status CheckAttempts(const JobRun& run) {
  const auto has_main = [](const store::v1::JobAttempt& attempt) {
    return attempt.main() >= 0 && attempt.main() < attempt.tasks_size();
  };
  return Unless(std::ranges::all_of(run.attempts(), has_main),
                "an attempt lacks the task of its main node");
}

absl::StatusOr<Job> DecodeFinishedJob(const State& state, store::v1::FinishedJob& finished) {
  ASSIGN_OR_RETURN(Job job, state.jobs().DecodeJob(*finished.mutable_job()));
  RETURN_IF_ERROR(Unless(job.ended(), "a finished job has not ended"));
  if (job.needs->record.gang()) RETURN_IF_ERROR(CheckStoredJob(state, job));
  RETURN_IF_ERROR(CheckAttempts(finished.run()));
  return job;
}

}  // namespace berth
