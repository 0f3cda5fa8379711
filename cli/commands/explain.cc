// `berth explain`.

#include "absl/strings/match.h"
#include "cli/client/api_client.h"
#include "cli/client/batch_resources.h"
#include "cli/client/resources.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/output/format.h"
#include "cli/output/job_format.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

// Names are tried first, because they must match exactly, while an id matches by prefix.
absl::StatusOr<std::string> ResolveSubject(ApiClient& client, const std::string& subject) {
  if (subject.empty()) return absl::InvalidArgumentError("SUBJECT is empty");
  if (subject.starts_with("ecs-svc/")) return subject;
  if (absl::StrContains(subject, '/')) return ResolveResource(client, subject);
  absl::StatusOr<std::string> arn = ResolveService(client, subject);
  if (!absl::IsNotFound(arn.status())) return arn;
  absl::StatusOr<std::string> instance = client.ResolveInstance(subject);
  const bool names_host =
      instance.ok() && !absl::StartsWithIgnoreCase(NameFromArn(*instance), subject);
  if (!names_host) arn = client.ResolveTask(subject);
  if (absl::IsNotFound(arn.status())) arn = std::move(instance);
  if (absl::IsNotFound(arn.status())) arn = ResolveJob(client, subject);
  if (!absl::IsNotFound(arn.status())) return arn;
  return absl::NotFoundError(
      absl::StrCat("no job, and no service, task or instance in cluster ",
                   Quote(client.cluster().empty() ? "default" : client.cluster()), ", matches ",
                   Quote(subject)));
}

// Puts the subject's kind and name into the summary, where the server says only "It". The user can
// then see what their word was taken to mean.
v1::Explanation WithSubjectName(const v1::ExplainResponse& response) {
  v1::Explanation explanation = response.explanation();
  const std::string& arn = response.arn();
  std::string name;
  if (absl::StrContains(arn, ":service/")) name = "Service " + NameFromArn(arn);
  if (absl::StrContains(arn, ":container-instance/")) name = "Instance " + ShortId(arn);
  if (absl::StrContains(arn, ":job/")) name = "Job " + ShortJobId(arn);
  if (name.empty()) return explanation;
  std::string& summary = *explanation.mutable_summary();
  if (summary.starts_with("It ")) {
    summary.replace(0, 2, name);
  } else {
    summary.insert(0, name + ". ");
  }
  return explanation;
}

CommandResult Explain(const Arguments& arguments) {
  ApiClient client(arguments);
  v1::ExplainRequest request;
  ASSIGN_OR_RETURN(*request.mutable_id(), ResolveSubject(client, arguments.Text("SUBJECT")));
  ASSIGN_OR_RETURN(const auto response, client.Call<v1::ExplainResponse>(request));
  if (PrintIfJson(arguments, response.explanation())) return kSuccess;
  if (!absl::StrContains(response.arn(), ":task/")) {
    Print(RenderExplanation(WithSubjectName(response)));
    return kSuccess;
  }
  v1::DescribeTasksRequest describe;
  describe.add_tasks(response.arn());
  ASSIGN_OR_RETURN(const auto described, client.Call<v1::DescribeTasksResponse>(describe));
  if (described.tasks().empty()) return ReportFailures(described.failures());
  Print(RenderExplanation(response.explanation(), &described.tasks(0)));
  return kSuccess;
}

}  // namespace

Command ExplainCommand() {
  return {
      .name = "explain",
      .summary =
          "Explain why a task, job, service, deployment or instance is waiting, and what to do",
      .details =
          "SUBJECT is tried as the name of a service or a host, and then as the id of a task, an "
          "instance and a job, in that order. To choose, write service/NAME, task/ID, "
          "instance/NAME or job/ID.",
      .parameters =
          ClientParameters({{.name = "SUBJECT",
                             .help = "The start of a task's, a job's or an instance's id, a "
                                     "service's or a host's name, ecs-svc/ID, or an ARN",
                             .required = true}}),
      .examples = {"berth explain 7f3a", "berth explain web", "berth explain gpu-host-3",
                   "berth explain 7f3a --output json | jq -r .verdict"},
      .run = Explain};
}

}  // namespace berth::cli
