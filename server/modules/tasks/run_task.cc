#include <google/protobuf/unknown_field_set.h>

#include "base/status.h"
#include "base/text.h"
#include "berth/store/v1/archive.pb.h"
#include "protocol/error_cause.h"
#include "scheduler/placement/explain/wording.h"
#include "scheduler/scheduler.h"
#include "server/lookup/lookup.h"
#include "server/modules/tasks/client_token.h"
#include "server/modules/tasks/module.h"
#include "server/modules/tasks/task_view.h"
#include "server/modules/tasks/template_rules.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth::tasks {
namespace {

constexpr int32_t kMaxCount = 10'000;
constexpr int32_t kMaxTargets = 100;

// gRPC clients accept 4 MiB by default. Past either limit, a reply has only the tasks' ids.
constexpr int32_t kMaxTasksShown = 1000;
constexpr size_t kMaxBytesShown = size_t{3} << 20;

// Each task's record holds a copy of its template, so one call's total is limited.
constexpr size_t kMaxTemplateBytesPerCall = size_t{64} << 20;

constexpr size_t kMaxAdmissions = 10'000;

absl::Status CheckLoad(const Call& call, const TaskTemplate& task_template, int32_t count) {
  if (task_template.encoded.size() * count > kMaxTemplateBytesPerCall) {
    return InvalidParameter("count", WithCommas(count),
                            " tasks with overrides and tags this large ",
                            "are too much for one call; ask for at most ",
                            WithCommas(kMaxTemplateBytesPerCall / task_template.encoded.size()));
  }
  if (call.scheduler.admissions().size() >= kMaxAdmissions) {
    return absl::ResourceExhaustedError("too many calls are being placed; try again shortly");
  }
  return CheckRoomForTasks(call, task_template.record.cluster(), "count", count);
}

void ShowRefusal(const Call& call, const std::string& cluster, const AdmissionRefusal& refusal,
                 v1::Failure& out) {
  if (refusal.diagnosis.nearest) {
    out.set_arn(call.arns.OfInstance(cluster, refusal.diagnosis.nearest->instance));
  }
  out.set_reason(EcsReasonOf(refusal.diagnosis));
  out.set_detail(SummaryOf(refusal.diagnosis));
  out.set_count(refusal.count);
}

// Builds the reply from the tasks as they are now. A task that has left the archive has only its
// id.
absl::StatusOr<std::unique_ptr<v1::RunTaskResponse>> ShowReceipt(
    const Call& call, int32_t count, const store::v1::IdempotencyRecord& receipt) {
  auto response = std::make_unique<v1::RunTaskResponse>();
  *response->mutable_failures() = receipt.failures();
  bool showing = count <= kMaxTasksShown;
  // Over gRPC, the tasks are encoded one by one from a single scratch message, straight into the
  // reply's `tasks` field. A new message for each task would cost more than placing it.
  const bool encoded = count > 1 && call.wire == Wire::kGrpc;
  google::protobuf::UnknownFieldSet& encodings =
      *response->GetReflection()->MutableUnknownFields(response.get());
  v1::Task scratch;
  for (const std::string& id : receipt.task_ids()) {
    response->add_task_ids(absl::BytesToHexString(id));
    if (!showing) continue;
    ASSIGN_OR_RETURN(const TaskPtr task, FindTask(call, TaskId::FromBytes(id).value_or(TaskId())));
    if (task == nullptr) continue;
    scratch.Clear();
    ShowTask(call.arns, *task, /*with_tags=*/true, encoded ? scratch : *response->add_tasks());
    if (!encoded) continue;
    // The tasks of one call are nearly the same size, so the first one decides whether all fit.
    showing =
        !encodings.empty() || scratch.ByteSizeLong() * receipt.task_ids_size() <= kMaxBytesShown;
    if (showing)
      scratch.SerializeToString(
          encodings.AddLengthDelimited(v1::RunTaskResponse::kTasksFieldNumber));
  }
  return response;
}

absl::Status DryRun(Call& call, const TaskTemplate& task_template, int32_t count,
                    const Reply& reply) {
  Placers& placers = call.scheduler.placers();
  ASSIGN_OR_RETURN(const std::shared_ptr<const Shape> shape, placers.Compile(task_template));
  const DryRunResult dry_run =
      placers.For(task_template.record.cluster()).DryRun(task_template, *shape, count);
  auto response = std::make_unique<v1::RunTaskResponse>();
  v1::Explanation& explanation = *response->mutable_explanation();
  const std::string& cluster = task_template.record.cluster();
  if (dry_run.rest) {
    ShowDiagnosis(call.arns, cluster, *dry_run.rest, explanation);
    if (dry_run.fitting > 0) {
      explanation.set_summary(
          absl::StrCat("Only ", WithCommas(dry_run.fitting), " of ", WithCommas(count),
                       " would start now. For the next: ", explanation.summary()));
    }
  } else {
    explanation.set_verdict(std::string(NameOf(Verdict::kFits)));
    explanation.set_summary(absl::StrCat(Counted(count, "task"), " would start now."));
    explanation.set_instances(
        static_cast<int32_t>(call.state.FindCluster(cluster)->instances.size()));
  }
  reply(std::move(response));
  return absl::OkStatus();
}

// The state of a RunTask call, from its admission to its reply.
struct PendingRunTask {
  void OnProgress(const AdmissionResult& outcome) {
    for (; tasks_seen < outcome.tasks.size(); ++tasks_seen) {
      receipt.add_task_ids(outcome.tasks[tasks_seen].ToBytes());
    }
    const std::string& cluster = task_template->record.cluster();
    for (const AdmissionRefusal& refusal : outcome.refusals) {
      ShowRefusal(call, cluster, refusal, *receipt.add_failures());
    }
    receipt.set_unfinished_launch(outcome.complete ? "" : task_template->encoded);
    if (token) token->Save(call, receipt);
    if (!outcome.complete) return;

    absl::StatusOr<std::unique_ptr<v1::RunTaskResponse>> response =
        ShowReceipt(call, count, receipt);
    if (response.ok() && (outcome.waiting || !outcome.refusals.empty())) {
      ShowDiagnosis(call.arns, cluster,
                    outcome.waiting ? *outcome.waiting : outcome.refusals.front().diagnosis,
                    *(*response)->mutable_explanation());
    }
    if (response.ok() && outcome.waiting && call.wire != Wire::kGrpc) {
      for (v1::Task& shown : *(*response)->mutable_tasks()) {
        if (shown.last_status() != NameOf(TaskStatus::kProvisioning)) continue;
        ShowWhyWaiting((*response)->explanation().summary(), shown);
      }
    }
    reply(std::move(response));

    if (!token) return;
    const auto repeats = in_flight.repeats.extract(token->name());
    for (const std::function<void()>& repeat : repeats.mapped()) repeat();
  }

  CallsInFlight& in_flight;
  Call call;
  Reply reply;
  int32_t count = 0;
  std::shared_ptr<const TaskTemplate> task_template;
  std::optional<ClientToken> token;
  store::v1::IdempotencyRecord receipt;
  size_t tasks_seen = 0;
};

absl::Status Admit(Call& call, const std::shared_ptr<PendingRunTask>& run) {
  const int32_t remaining = run->count - run->receipt.task_ids_size();
  RETURN_IF_ERROR(CheckLoad(call, *run->task_template, remaining));
  RETURN_IF_ERROR(call.scheduler.admissions().Submit(
      {.task_template = run->task_template,
       .count = remaining,
       .on_progress = [run](const AdmissionResult& outcome) { run->OnProgress(outcome); }}));
  if (run->token) run->in_flight.repeats[run->token->name()];
  return absl::OkStatus();
}

v1::RunTaskRequest AsRunTask(const v1::StartTaskRequest& start) {
  v1::RunTaskRequest run;
  run.set_task_definition(start.task_definition());
  if (start.has_overrides()) *run.mutable_overrides() = start.overrides();
  *run.mutable_network_configuration() = start.network_configuration();
  run.set_group(start.group());
  run.set_started_by(start.started_by());
  *run.mutable_tags() = start.tags();
  run.set_propagate_tags(start.propagate_tags());
  run.set_enable_ecs_managed_tags(start.enable_ecs_managed_tags());
  run.set_enable_execute_command(start.enable_execute_command());
  run.set_launch_type("EC2");
  return run;
}

}  // namespace

absl::Status RunTask(CallsInFlight& in_flight, Call& call, const v1::RunTaskRequest& request,
                     const Reply& reply) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  const int32_t count = request.has_count() ? request.count() : 1;
  RETURN_IF_ERROR(
      CheckRange("count", count, 1, call.wire == Wire::kGrpc ? kMaxCount : kMaxTasksShown));
  auto run = std::make_shared<PendingRunTask>(PendingRunTask{in_flight, call, reply, count});

  if (!request.client_token().empty() && !request.dry_run()) {
    ASSIGN_OR_RETURN(run->token, ClientToken::Find(call, *cluster, request));
    if (const auto twin = in_flight.repeats.find(run->token->name());
        twin != in_flight.repeats.end()) {
      twin->second.emplace_back([&in_flight, call, request, reply]() mutable {
        if (absl::Status status = RunTask(in_flight, call, request, reply); !status.ok())
          reply(std::move(status));
      });
      return absl::OkStatus();
    }
    if (run->token->is_repeat()) {
      run->receipt = run->token->receipt();
      if (run->receipt.unfinished_launch().empty()) {
        reply(ShowReceipt(call, count, run->receipt));
        return absl::OkStatus();
      }
      ASSIGN_OR_RETURN(run->task_template,
                       call.state.InternTaskTemplate(run->receipt.unfinished_launch()));
      if (run->task_template->is_outline) {
        return InvalidParameter("taskDefinition", Quote(request.task_definition()),
                                " was deleted before the call could finish; use another");
      }
      return Admit(call, run);
    }
  }

  ASSIGN_OR_RETURN(run->task_template, MakeTaskTemplate(call, *cluster, request));
  if (request.dry_run()) return DryRun(call, *run->task_template, count, reply);
  if (cluster->instances.empty() && !run->task_template->record.waits()) {
    const absl::Status error =
        EcsError(absl::StatusCode::kFailedPrecondition, "InvalidParameterException",
                 absl::StrCat("No Container Instances were found in your cluster. Start `berth ",
                              "agent --cluster ", cluster->name(),
                              "` on a host, or let the task wait for room (`berth run --queue`, or "
                              "the tag berth:wait=true).",
                              ProvidersOf(call.state, *cluster).empty()
                                  ? ""
                                  : " To have a machine launched, name a capacity provider, or "
                                    "give the cluster a default strategy."));
    return WithErrorCause(error, kEmptyClusterCause);
  }
  return Admit(call, run);
}

absl::Status StartTask(Call& call, const v1::StartTaskRequest& request, const Reply& reply) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  RETURN_IF_ERROR(
      CheckCount("containerInstances", request.container_instances_size(), 1, kMaxTargets));
  Admission admission;
  ASSIGN_OR_RETURN(admission.task_template, MakeTaskTemplate(call, *cluster, AsRunTask(request)));
  if (admission.task_template->record.waits()) {
    return InvalidParameter("tags[berth:wait]", "a task for a named instance cannot wait; use ",
                            "RunTask with the constraint ec2InstanceId == NAME");
  }
  RETURN_IF_ERROR(CheckLoad(call, *admission.task_template, request.container_instances_size()));
  v1::StartTaskResponse missing;
  for (const std::string& reference : request.container_instances()) {
    if (const Instance* instance = FindInstance(call, *cluster, reference)) {
      admission.targets.push_back(instance->id);
      continue;
    }
    v1::Failure& failure = *missing.add_failures();
    SetMissing(call, *cluster, "container-instance", reference, failure);
    ASSIGN_OR_RETURN(const std::optional<Instance> former,
                     FindFormerInstance(call, *cluster, reference));
    if (former) failure.set_reason("INACTIVE");
  }
  admission.count = static_cast<int32_t>(admission.targets.size());
  admission.on_progress = [call, cluster, missing, reply](const AdmissionResult& outcome) {
    if (!outcome.complete) return;
    auto response = std::make_unique<v1::StartTaskResponse>(missing);
    for (const TaskId id : outcome.tasks) {
      ShowTask(call.arns, *call.state.FindTask(id), /*with_tags=*/true, *response->add_tasks());
    }
    for (const AdmissionRefusal& refusal : outcome.refusals) {
      ShowRefusal(call, cluster->name(), refusal, *response->add_failures());
    }
    reply(std::move(response));
  };
  return call.scheduler.admissions().Submit(std::move(admission));
}

}  // namespace berth::tasks
