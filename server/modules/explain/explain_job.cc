#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "model/stop_cause.h"
#include "scheduler/jobs/job_controller.h"
#include "scheduler/scheduler.h"
#include "server/modules/batch/job_view.h"
#include "server/modules/explain/module.h"
#include "server/modules/tasks/task_view.h"
#include "server/rpc/errors.h"
#include "server/rpc/timestamps.h"

namespace berth::explain {
namespace {

using absl::StrAppend;
using absl::StrCat;

std::string EndingOf(const store::v1::JobAttempt& attempt, const batch::FoundJob& found) {
  const store::v1::JobTask& task = batch::TaskIn(attempt, found);
  std::string text = found.ref.node ? task.reason() : attempt.reason();
  // ExitCause gives the code of a failed container, but the attempt may have ended for another
  // reason than its task did.
  const bool gives_code = task.stop_cause() == StopCause::kEssentialContainerExited &&
                          task.exit_code() != 0 && text == task.reason();
  if (task.has_exit_code() && !gives_code) StrAppend(&text, "; exit code ", task.exit_code());
  if (!absl::StrContains(text, task.container_reason()))
    StrAppend(&text, " (", task.container_reason(), ")");
  if (attempt.uncounted()) StrAppend(&text, "; this was its host's fault, and uses up no attempt");
  return text;
}

void ShowJobTimeline(const batch::FoundJob& found, v1::Explanation& out) {
  const auto add = [&](int64_t micros, std::string event) {
    if (micros == 0) return;
    v1::TimelineEntry& entry = *out.add_timeline();
    SetTime(absl::FromUnixMicros(micros), *entry.mutable_at());
    entry.set_event(std::move(event));
  };
  add(absl::ToUnixMicros(found.job->created_at), "submitted");
  int number = 0;
  for (const store::v1::JobAttempt& attempt : found.run.attempts()) {
    const store::v1::JobTask& task = batch::TaskIn(attempt, found);
    const std::string id = TaskId::FromBytes(task.id()).value_or(TaskId()).Short();
    add(task.started_at(), StrCat("attempt ", ++number, " running, as task ", id));
    add(attempt.stopped_at(), StrCat("attempt ", number, " ended: ", EndingOf(attempt, found)));
  }
  add(found.whole_array() ? absl::ToUnixMicros(found.job->stopped_at) : found.run.stopped_at(),
      absl::AsciiStrToLower(NameOf(StatusOf(found))));
}

// Counts an array's children by status, and goes on with `trouble`, which may be empty.
std::string DescribeChildren(const Job& array, const std::string& trouble) {
  std::vector<std::string> counts;
  for (const JobStatus status : kJobStatuses) {
    if (const int32_t count = array.Count(status); count > 0)
      counts.push_back(StrCat(WithCommas(count), " ", NameOf(status)));
  }
  return StrCat("Of its ", WithCommas(array.size()), " children: ", absl::StrJoin(counts, ", "),
                ".", trouble.empty() ? "" : " " + Sentence(trouble));
}

void ShowWait(Call& call, const batch::FoundJob& found, int32_t index, v1::Explanation& out) {
  JobReporter reporter = call.scheduler.jobs().Reporter();
  const JobWait wait = reporter.OnElement(*found.job, index);
  tasks::ShowDiagnosis(call.arns, wait.cluster, wait.diagnosis, out);
  std::string summary;
  if (found.whole_array()) {
    summary = StrCat(DescribeChildren(*found.job, batch::FailuresInArray(call, found)), " Child ",
                     index, " is next. ");
  }
  if (const int attempts = found.run.attempts_size(); attempts > 0) {
    StrAppend(&summary, "Attempt ", attempts,
              " failed: ", EndingOf(found.run.attempts(attempts - 1), found), ". ");
  }
  if (const std::string place = reporter.DescribePosition(*found.job, index); !place.empty())
    StrAppend(&summary, place, " ");
  out.set_summary(summary + wait.Summary());
  out.set_remedy(wait.Remedy());
}

absl::Status ShowAttempt(Call& call, const batch::FoundJob& found,
                         const store::v1::JobAttempt& attempt, v1::Explanation& out) {
  const TaskId id = TaskId::FromBytes(batch::TaskIn(attempt, found).id()).value_or(TaskId());
  ASSIGN_OR_RETURN(const TaskPtr task, FindTask(call, id));
  if (task != nullptr) ShowProgress(call, *task, out);
  if (attempt.cause() != store::v1::JobAttempt::CAUSE_UNSPECIFIED) out.set_verdict("STOPPING");
  out.set_summary(
      StrCat("Attempt ", found.run.attempts_size(), " is task ", id.Short(), ". ", out.summary()));
  return absl::OkStatus();
}

void ShowEnding(const Call& call, const batch::FoundJob& found, v1::Explanation& out) {
  const bool succeeded = StatusOf(found) == JobStatus::kSucceeded;
  std::string summary = succeeded ? "It succeeded" : "It failed";
  if (found.run.stopped_at() != 0) {
    StrAppend(&summary, " ",
              ShortDuration(call.now() - absl::FromUnixMicros(found.run.stopped_at())), " ago");
  }
  const store::v1::JobAttempt* attempt = batch::CurrentAttempt(found);
  if (attempt != nullptr && (found.ref.node || found.run.cause() == JobRun::CAUSE_ATTEMPT)) {
    StrAppend(&summary, ", on attempt ", found.run.attempts_size(), ": ",
              EndingOf(*attempt, found));
  } else if (!found.run.reason().empty()) {
    StrAppend(&summary, ": ", found.run.reason());
  }
  out.set_summary(Sentence(summary));
}

}  // namespace

bool NamesJob(absl::string_view id_or_arn) {
  return batch::BatchNameIn(id_or_arn, batch::kJobKind) != id_or_arn ||
         (absl::StrContains(id_or_arn, '-') && JobRef::Parse(id_or_arn));
}

absl::Status ExplainJob(Call& call, const v1::ExplainRequest& request,
                        v1::ExplainResponse& response) {
  ASSIGN_OR_RETURN(const batch::FoundJob found, batch::RequireJob(call, "id", request.id()));
  response.set_arn(call.arns.OfBatch(batch::kJobKind, found.ref.ToString()));
  v1::Explanation& out = *response.mutable_explanation();
  const JobStatus status = StatusOf(found);
  out.set_verdict(std::string(NameOf(status)));
  if (const std::optional<int32_t> element = batch::WaitingElement(found)) {
    ShowWait(call, found, *element, out);
  } else if (found.whole_array()) {
    if (!HasEnded(status)) out.set_verdict("RUNNING");
    out.set_summary(DescribeChildren(*found.job, batch::TroubleInArray(call, found)));
  } else if (HasEnded(status)) {
    ShowEnding(call, found, out);
  } else {
    RETURN_IF_ERROR(ShowAttempt(call, found, *batch::CurrentAttempt(found), out));
  }
  ShowJobTimeline(found, out);
  return absl::OkStatus();
}

}  // namespace berth::explain
