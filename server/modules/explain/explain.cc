#include "server/modules/explain/module.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "model/failing_check.h"
#include "model/held_work.h"
#include "model/restore.h"
#include "scheduler/placement/explain/impairment_wording.h"
#include "scheduler/placement/explain/wording.h"
#include "scheduler/scheduler.h"
#include "scheduler/status/status_reporter.h"
#include "server/engine/registry.h"
#include "server/lookup/lookup.h"
#include "server/modules/services/service_view.h"
#include "server/modules/tasks/task_view.h"
#include "server/rpc/timestamps.h"

namespace berth::explain {
namespace {

using absl::StrCat;

void ShowTimeline(const Task& task, v1::Explanation& out) {
  std::vector<std::pair<absl::Time, std::string>> events;
  const auto add = [&](absl::Time at, std::string event) {
    if (HasHappened(at)) events.emplace_back(at, std::move(event));
  };
  add(task.created_at, "accepted");
  if (task.placement) add(task.placed_at, StrCat("placed on ", task.placement->host->host_id));
  add(task.pull_started_at, "pulling images");
  add(task.pull_stopped_at, "pull ended");
  add(task.started_at, "running");
  add(task.unreachable_at, "its instance was declared lost");
  add(task.execution_stopped_at, "its last container ended");
  add(task.stopping_at, StrCat("stopping: ", task.stop_cause.Text()));
  if (!task.deactivating && task.deactivating_until <= task.stopped_at)
    add(task.deactivating_until, "its deregistration delay ended");
  add(task.stopped_at, "stopped");
  std::ranges::stable_sort(events, {}, [](const auto& event) { return event.first; });
  for (auto& [at, event] : events) {
    v1::TimelineEntry& entry = *out.add_timeline();
    SetTime(at, *entry.mutable_at());
    entry.set_event(std::move(event));
  }
}

// Returns a sentence for each container that has exited, failed or is unhealthy, such as "
// Container app exited with code 137 (OutOfMemoryError: ...).".
std::string ContainerProblems(const Task& task) {
  std::string news;
  for (int index = 0; index < std::ssize(task.containers); ++index) {
    const agent::v1::ContainerStatus& status = task.containers[index];
    const v1::ContainerDefinition& definition =
        task.task_template->definition->container_definitions(index);
    const std::string container = StrCat(" Container ", definition.name());
    const std::optional<FailingCheck> check = FailingCheck::Of(definition, status);
    const std::string reason = status.reason().empty() ? "" : StrCat(" (", status.reason(), ")");
    if (status.has_exit_code()) {
      absl::StrAppend(&news, container, " exited with code ", status.exit_code(), reason, ".");
    } else if (!reason.empty()) {
      absl::StrAppend(&news, container, " failed", reason, ".");
    } else if (check && (check->kind != FailingCheck::kNoAnswerYet || !check->detail.empty())) {
      absl::StrAppend(&news, container, " ", check->Phrase(),
                      check->is_probe() ? ", so the task gets no traffic." : ".");
    }
  }
  return news;
}

std::string StartingStep(const Task& task) {
  if (HasHappened(task.pull_started_at) && !HasHappened(task.pull_stopped_at)) {
    return "Its images are being pulled.";
  }
  std::vector<std::string> waits;
  for (int index = 0; index < std::ssize(task.containers); ++index) {
    if (task.containers[index].phase() > agent::v1::PHASE_PENDING) continue;
    const v1::ContainerDefinition& container =
        task.task_template->definition->container_definitions(index);
    for (const v1::ContainerDependency& dependency : container.depends_on()) {
      waits.push_back(StrCat("Container ", container.name(), " starts after ",
                             dependency.container_name(), " reaches ", dependency.condition(),
                             "."));
    }
  }
  return waits.empty() ? "Its containers are being started." : absl::StrJoin(waits, " ");
}

void ShowReport(const Call& call, const Cluster& cluster, const StatusReport& report,
                v1::Explanation& out) {
  if (report.placement) tasks::ShowDiagnosis(call.arns, cluster.name(), *report.placement, out);
  out.set_verdict(std::string(report.VerdictName()));
  out.mutable_blockers()->Add(report.blockers.begin(), report.blockers.end());
  out.set_remedy(absl::StrJoin(report.remedies, " "));
  std::string summary = report.headline;
  for (const std::string& blocker : report.blockers) absl::StrAppend(&summary, " ", blocker);
  out.set_summary(out.remedy().empty() ? summary : StrCat(summary, " ", out.remedy()));
}

}  // namespace

std::string Sentence(const std::string& text) { return text.ends_with('.') ? text : text + "."; }

void ShowProgress(const Call& call, const Task& task, v1::Explanation& out) {
  const auto since = [&](absl::Time time) { return ShortDuration(call.now() - time); };
  const auto say = [&](const char* verdict, const std::string& summary) {
    out.set_verdict(verdict);
    out.set_summary(summary + ContainerProblems(task));
  };
  if (task.status == TaskStatus::kStopped) {
    say("STOPPED",
        StrCat("It stopped ", since(task.stopped_at), " ago: ", Sentence(task.stop_cause.Text())));
    return;
  }
  const std::string& host = task.placement->host->host_id;
  const Instance& instance = *call.state.FindInstance(task.placement->instance);
  if (instance.lost()) {
    say("UNREACHABLE",
        StrCat("Its instance, ", host, ", was declared lost ", since(instance.lost_at),
               " ago. The task may still be running there, and keeps its resources."));
  } else if (task.deactivating) {
    say("STOPPING", StrCat("It takes no new traffic, and gets its stop signal in ",
                           ShortDuration(task.deactivating_until - call.now()), ": ",
                           Sentence(task.stop_cause.Text())));
  } else if (!task.wanted()) {
    say("STOPPING", StrCat("It has been stopping on ", host, " for ", since(task.stopping_at), ": ",
                           Sentence(task.stop_cause.Text())));
  } else if (task.status == TaskStatus::kRunning) {
    say("RUNNING", StrCat("It has been running on ", host, " for ", since(task.started_at), "."));
  } else {
    say("STARTING", StrCat("It was placed on ", host, " ", since(task.placed_at), " ago.",
                           instance.connected ? " " + StartingStep(task) : ""));
  }
  if (!instance.engine_problem.empty()) {
    out.set_remedy(Sentence(RemedyOfImpairment(instance)));
    out.set_summary(StrCat(out.summary(), " Its host is set aside, because ",
                           Sentence(CauseOfImpairment(instance)), " ", out.remedy()));
  }
  if (instance.connected) return;
  // The remedy uses the id, since a rebuilt host comes back as a second instance of the same name.
  out.set_remedy(
      StrCat("Bring back the agent on ", host,
             "; or, if the host is gone for good, run `berth instance deregister --force ",
             instance.id.Short(), "`."));
  out.set_summary(
      StrCat(out.summary(), instance.lost() ? " " : " Its agent is disconnected. ", out.remedy()));
}

namespace {

absl::Status ExplainInCluster(Call& call, const v1::ExplainRequest& request,
                              v1::ExplainResponse& response) {
  const std::string& id = request.id();
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireClusterOf(call, id, request.cluster()));
  v1::Explanation& out = *response.mutable_explanation();
  StatusReporter reporter(call.state, call.scheduler.service_tracker(), call.scheduler.placers(),
                          call.now(), StatusReporter::Scan::kOwn);
  ASSIGN_OR_RETURN(const TaskPtr task, FindTask(call, *cluster, id));
  if (task != nullptr) {
    response.set_arn(call.arns.OfTask(cluster->name(), task->id));
    if (IsHeld(call.state, *task)) {
      out.set_verdict(std::string(NameOf(Verdict::kHeld)));
      out.set_summary(StrCat(HeldReason(call.state, *cluster), " ", kHeldWorkRemedy));
      out.set_remedy(std::string(kHeldWorkRemedy));
    } else if (task->waiting()) {
      tasks::ShowDiagnosis(call.arns, cluster->name(), call.scheduler.placers().Explain(*task),
                           out);
    } else {
      ShowProgress(call, *task, out);
    }
    ShowTimeline(*task, out);
  } else if (const Instance* instance = FindInstance(call, *cluster, id)) {
    response.set_arn(call.arns.OfInstance(cluster->name(), instance->id));
    ShowReport(call, *cluster, reporter.OnInstance(*instance), out);
  } else if (const Service* named = cluster->FindService(NameIn(id, "service"))) {
    response.set_arn(services::ArnOf(call, *named));
    ShowReport(call, *cluster, reporter.OnService(*named), out);
  } else if (const auto [service, deployment] = FindDeployment(call, cluster->name(), id);
             deployment) {
    response.set_arn(services::ArnOf(call, *service, "service-deployment", deployment->id()));
    ShowReport(call, *cluster, reporter.OnDeployment(*service, *deployment), out);
  } else {
    return absl::NotFoundError(StrCat("id: cluster ", cluster->name(),
                                      " has no task, instance, service ", "or deployment ",
                                      Quote(id), "; give a whole id, a service's name or an ARN"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Explain(Call& call, const v1::ExplainRequest& request, v1::ExplainResponse& response) {
  RETURN_IF_ERROR(NamesJob(request.id()) ? ExplainJob(call, request, response)
                                         : ExplainInCluster(call, request, response));
  if (!call.state.scheduling_paused()) return absl::OkStatus();
  v1::Explanation& out = *response.mutable_explanation();
  if (out.verdict() == NameOf(Verdict::kFits)) out.set_verdict(std::string(NameOf(Verdict::kHeld)));
  out.set_summary(StrCat(SchedulingPauseReason(call.state), " ", out.summary()));
  return absl::OkStatus();
}

void Register(Registry& registry) { registry.AddMethod<Explain>(rules::kView); }

}  // namespace berth::explain
