#include "server/modules/webhooks/chat_text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace berth::webhooks {
namespace {

using absl::StrCat;

constexpr size_t kMaxChatQuoteBytes = 1000;

// A code span turns off markup in both chats, as long as no backtick or line break ends it. Both
// still act on <!channel> inside one, and Mattermost would show Slack's escape "&lt;" as it is
// written, so angle brackets become look-alikes. A zero-width space parts "@" from a name.
std::string AsCode(absl::string_view text) {
  return StrCat(
      "`",
      absl::StrReplaceAll(Excerpt(text, kMaxChatQuoteBytes),
                          {{"`", "'"}, {"<", "\u2039"}, {">", "\u203A"}, {"@", "@\u200B"}}),
      "`");
}

// Returns `lead` and the text as code, or nothing if there is no text.
std::string CodeAfter(absl::string_view lead, absl::string_view text) {
  return text.empty() ? "" : StrCat(lead, AsCode(text));
}

std::string NameAsCode(absl::string_view arn) { return AsCode(arn.substr(arn.rfind('/') + 1)); }

std::string TaskLine(const v1::Task& task, const std::string& where) {
  std::string line =
      StrCat("Task ", NameAsCode(task.task_arn()), " of ", NameAsCode(task.task_definition_arn()),
             where, " is ", task.last_status());
  for (const v1::Container& container : task.containers()) {
    if (container.exit_code() != 0)
      absl::StrAppend(&line, ", ", AsCode(container.name()), " exited with ",
                      container.exit_code());
  }
  return line + CodeAfter(": ", task.stopped_reason());
}

std::string JobLine(const v1::JobStateChange& job) {
  return StrCat("Job ", AsCode(job.job_name()), " (", AsCode(job.job_id()), ") in queue ",
                NameAsCode(job.job_queue()), " is ", job.status(),
                CodeAfter(": ", job.status_reason()));
}

// `Change` is a ServiceAction or a DeploymentStateChange.
template <typename Change>
std::string ServiceLine(const Change& change, const std::string& where) {
  return StrCat("Service ", NameAsCode(change.service_arn()), where, ": ", change.event_name(),
                CodeAfter(": ", change.reason()));
}

}  // namespace

std::string ChatText(const v1::Event& event, absl::string_view cluster) {
  const std::string where = CodeAfter(" in cluster ", cluster);
  switch (event.detail_case()) {
    case v1::Event::kTask:
      return TaskLine(event.task(), where);
    case v1::Event::kContainerInstance: {
      const v1::ContainerInstance& instance = event.container_instance();
      return StrCat("Instance ", AsCode(instance.ec2_instance_id()), where, " is ",
                    instance.status(),
                    instance.agent_connected() ? "" : ", and its agent is not connected",
                    CodeAfter(": ", instance.status_reason()));
    }
    case v1::Event::kService:
      return ServiceLine(event.service(), where);
    case v1::Event::kDeployment:
      return ServiceLine(event.deployment(), where);
    case v1::Event::kJob:
      return JobLine(event.job());
    case v1::Event::kScaling: {
      const v1::ScalingActivity& activity = event.scaling();
      return StrCat("Group ", AsCode(activity.group()), where, ": ", activity.event_name(),
                    CodeAfter(" ", activity.machine()), CodeAfter(": ", activity.reason()));
    }
    case v1::Event::DETAIL_NOT_SET:
      break;
  }
  return event.detail_type();
}

}  // namespace berth::webhooks
