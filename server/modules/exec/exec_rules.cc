#include "server/modules/exec/exec_rules.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "protocol/exec_limits.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth::exec {
namespace {

constexpr int64_t kMaxTerminalSide = 65535;
constexpr size_t kMaxTermLength = 64;

constexpr char kBestShell[] = "command -v bash >/dev/null && exec bash; exec sh";

absl::Status CheckSize(const std::string& field, const v1::TerminalSize& size) {
  RETURN_IF_ERROR(CheckRange(field + ".rows", size.rows(), 0, kMaxTerminalSide));
  return CheckRange(field + ".columns", size.columns(), 0, kMaxTerminalSide);
}

absl::Status CheckCommand(const v1::ExecStart& start) {
  for (const std::string& word : start.command()) {
    if (absl::StrContains(word, '\0')) {
      return InvalidParameter("command", Quote(word), " has a NUL, which no argument can");
    }
  }
  if (const size_t bytes = CommandLine(start).size(); bytes > kMaxExecCommandBytes) {
    return InvalidParameter("command", "has ", WithCommas(static_cast<int64_t>(bytes)),
                            " bytes, and the limit is ", WithCommas(kMaxExecCommandBytes),
                            "; pipe a long script to `sh` instead");
  }
  if (!start.command().empty() && start.command(0).empty()) {
    return InvalidParameter("command", "begins with an empty word; name a program");
  }
  if (start.term().size() > kMaxTermLength || Printable(start.term()) != start.term()) {
    return InvalidParameter("term", Quote(start.term()), " is not a name such as xterm-256color");
  }
  return CheckSize("terminal", start.terminal());
}

// The tasks of a service follow its present setting, so that nobody has to replace them to get in.
bool AllowsExec(const State& state, const store::v1::Launch& launch) {
  if (IsOfJob(launch)) return !launch.job_refuses_exec();
  const Cluster* cluster = launch.service().empty() ? nullptr : state.FindCluster(launch.cluster());
  const Service* service = cluster == nullptr ? nullptr : cluster->FindService(launch.service());
  return service == nullptr ? launch.enable_execute_command()
                            : service->record.document().enable_execute_command();
}

absl::Status CheckEnabled(const State& state, const Cluster& cluster,
                          const store::v1::Launch& launch) {
  if (!AllowsExec(state, launch)) {
    const std::string remedy =
        IsOfJob(launch) ? "register its job definition with it set to true"
        : launch.service().empty()
            ? "run the task again with it set to true, as `berth run` does"
            : absl::StrCat("turn it on with `berth service set-exec ", launch.service(), " on`");
    return absl::FailedPreconditionError("the task's enableExecuteCommand is false; " + remedy);
  }
  const auto& wanted = cluster.record.configuration().execute_command_configuration();
  if (wanted.logging() != "OVERRIDE" && wanted.kms_key_id().empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the executeCommandConfiguration of cluster ", cluster.name(), " asks that sessions be ",
      wanted.kms_key_id().empty() ? "recorded in AWS" : "encrypted with a KMS key",
      ", which Berth cannot do; remove that with UpdateCluster"));
}

absl::StatusOr<int> ChooseContainer(const v1::TaskDefinition& definition, const std::string& name) {
  std::vector<std::string> names;
  std::vector<int> matches;
  for (const v1::ContainerDefinition& container : definition.container_definitions()) {
    if (name.empty() ? container.essential() : name == container.name()) {
      matches.push_back(static_cast<int>(names.size()));
    }
    names.push_back(container.name());
  }
  if (matches.size() == 1) return matches[0];
  return InvalidParameter(
      "container",
      name.empty() ? "the task has several essential containers" : "the task has no " + Quote(name),
      "; choose from ", absl::StrJoin(names, ", "));
}

}  // namespace

std::string CommandLine(const v1::ExecStart& start) {
  return absl::StrJoin(start.command(), " ", [](std::string* line, const std::string& word) {
    *line += ShellWord(word);
  });
}

absl::StatusOr<TaskPtr> NormalizeExecStart(const Call& call, v1::ExecStart& start) {
  RETURN_IF_ERROR(CheckCommand(start));
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireClusterOf(call, start.task(), start.cluster()));
  ASSIGN_OR_RETURN(TaskPtr task, RequireTask(call, *cluster, "task", start.task()));
  RETURN_IF_ERROR(CheckEnabled(call.state, *cluster, task->task_template->record));
  const v1::TaskDefinition& definition = *task->task_template->definition;
  ASSIGN_OR_RETURN(const int index, ChooseContainer(definition, start.container()));
  start.set_cluster(cluster->name());
  start.set_task(task->id.ToString());
  start.set_container(definition.container_definitions(index).name());
  if (start.command().empty()) {
    for (const char* word : {"/bin/sh", "-c", kBestShell}) start.add_command(word);
  }

  const agent::v1::Phase phase =
      task->containers.empty() ? agent::v1::PHASE_PENDING : task->containers[index].phase();
  if (task->holds_resources() && phase == agent::v1::PHASE_RUNNING) return task;
  const bool has_stopped =
      task->status == TaskStatus::kStopped || phase == agent::v1::PHASE_STOPPED;
  return absl::FailedPreconditionError(
      absl::StrCat("container ", Quote(start.container()),
                   has_stopped ? " has stopped; `berth logs` shows its output"
                               : " has not started yet; `berth explain` says why"));
}

absl::Status CheckExecInput(const v1::ExecInput& input) {
  if (input.data().size() > kMaxExecDataBytes) {
    return InvalidParameter("input.data", "has ", input.data().size(), " bytes; send at most ",
                            kMaxExecDataBytes, " at a time");
  }
  return CheckSize("input.resize", input.resize());
}

}  // namespace berth::exec
