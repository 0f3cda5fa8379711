#include "cli/output/format.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "cli/output/terminal.h"
#include "protocol/reasons.h"

namespace berth::cli {
namespace {

constexpr size_t kShortIdLength = 8;

absl::Time TimeOf(const google::protobuf::Timestamp& time) {
  return absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos());
}

// Ranks how likely `container` is to have ended its task. If several ended at once, a failure
// outranks a success.
int EndedTaskRank(const v1::Container& container) {
  if (container.reason() == kStoppedWithItsTask) return 0;
  return container.exit_code() == 0 ? 1 : 2;
}

// Returns the opening of an explanation's summary. AWS clients see only the summary, so it also
// repeats the blockers, the groups, the counts, the nearest miss and the remedy. The CLI cuts those
// off, because it prints them as tables.
std::string Headline(const v1::Explanation& explanation) {
  absl::string_view summary = explanation.summary();
  if (!explanation.blockers().empty()) {
    summary = summary.substr(0, summary.find(explanation.blockers(0)));
  }
  const std::string& details = explanation.summary_details();
  if (const size_t at = summary.find(details); !details.empty() && at != absl::string_view::npos) {
    return absl::StrCat(summary.substr(0, at), ".");
  }
  if (summary != explanation.remedy()) absl::ConsumeSuffix(&summary, explanation.remedy());
  return std::string(absl::StripTrailingAsciiWhitespace(summary));
}

std::string HeadlineAbout(const v1::Task& task, const v1::Explanation& explanation,
                          const std::string& headline) {
  if (task.container_instance_arn().empty() && task.desired_status() != "STOPPED") {
    const bool hopeless = explanation.verdict() == "NEVER_FITS" && !explanation.groups().empty();
    return absl::StrCat(Title(task), " has waited ", Age(task.created_at()),
                        hopeless ? " and can never run as things are configured. " : ". ",
                        headline);
  }
  return Title(task) + (headline.starts_with("It ") ? headline.substr(2) : ". " + headline);
}

std::string RenderShortfalls(const google::protobuf::RepeatedPtrField<v1::Shortfall>& shortfalls) {
  Table table;
  for (const v1::Shortfall& shortfall : shortfalls)
    table.Add({shortfall.check(), shortfall.detail()});
  return table.RenderWrapped(4);
}

std::string RenderGroups(const v1::Explanation& explanation) {
  std::string text;
  for (const v1::GroupFinding& finding : explanation.groups()) {
    absl::StrAppend(&text, "\n  group ", Printable(finding.group()), " (",
                    Printable(finding.state()), ")\n",
                    finding.shortfalls().empty()
                        ? absl::StrCat("    ", Wrapped(Printable(finding.detail()), 4), "\n")
                        : RenderShortfalls(finding.shortfalls()));
  }
  return text;
}

std::string RenderChecks(const v1::Explanation& explanation) {
  std::string text;
  if (!explanation.failed_checks().empty() && explanation.instances() > 1) {
    Table checks;
    for (const v1::FailedCheck& check : explanation.failed_checks()) {
      checks.Add({check.check(), absl::StrCat("rules out ", WithCommas(check.instances()))});
    }
    absl::StrAppend(&text, "\n  of ", Counted(explanation.instances(), "instance"), "\n",
                    checks.Render(4));
  }
  if (const v1::NearestMiss& miss = explanation.nearest_miss(); !miss.shortfalls().empty()) {
    absl::StrAppend(&text, "\n  nearest: ", Printable(miss.ec2_instance_id()), " (",
                    Printable(ShortId(miss.container_instance_arn())), ")\n",
                    RenderShortfalls(miss.shortfalls()));
  }
  if (!explanation.fragmentation().empty()) {
    Table fragments;
    for (const std::string& fragment : explanation.fragmentation()) fragments.Add({fragment});
    absl::StrAppend(&text, "\n  free, but not on one instance\n", fragments.RenderWrapped(4));
  }
  return text;
}

}  // namespace

std::string NameFromArn(absl::string_view arn) {
  return std::string(arn.substr(arn.rfind('/') + 1));
}

std::string ShortId(absl::string_view arn) { return NameFromArn(arn).substr(0, kShortIdLength); }

std::string LocalTime(const google::protobuf::Timestamp& time) {
  if (time.seconds() == 0) return "";
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", TimeOf(time), absl::LocalTimeZone());
}

std::string Age(const google::protobuf::Timestamp& time) {
  return time.seconds() == 0 ? "" : ShortDuration(absl::Now() - TimeOf(time));
}

std::string FormatAmount(double amount) {
  return amount == std::floor(amount) ? WithCommas(std::llround(amount)) : absl::StrCat(amount);
}

std::string FormatCounts(std::initializer_list<std::pair<int64_t, const char*>> counts) {
  std::vector<std::string> parts;
  for (const auto& [count, state] : counts) {
    if (count > 0) parts.push_back(absl::StrCat(WithCommas(count), " ", state));
  }
  return parts.empty() ? "none" : absl::StrJoin(parts, ", ");
}

std::string FormatMachines(const v1::MachinePool& pool) {
  return absl::StrCat(FormatCounts({{pool.busy(), "busy"},
                                    {pool.idle(), "idle"},
                                    {pool.coming(), "coming"},
                                    {pool.leaving(), "leaving"},
                                    {pool.unavailable(), "unavailable"}}),
                      "; the target is ", WithCommas(pool.target()));
}

std::string FormatTags(const google::protobuf::RepeatedPtrField<v1::Tag>& tags) {
  return absl::StrJoin(tags, ", ", [](std::string* out, const v1::Tag& tag) {
    absl::StrAppend(out, tag.key(), "=", tag.value());
  });
}

std::string Title(const v1::Task& task) {
  return absl::StrCat("Task ", NameFromArn(task.task_definition_arn()), " (",
                      ShortId(task.task_arn()), ")");
}

std::string Title(const v1::ContainerInstance& instance) {
  return absl::StrCat(instance.ec2_instance_id(), " (", ShortId(instance.container_instance_arn()),
                      ")");
}

std::string DisplayState(const v1::Task& task) {
  if (task.last_status() == "STOPPED") return task.last_status();
  if (task.connectivity() == "DISCONNECTED") return "UNREACHABLE";
  if (task.last_status() == "DEACTIVATING") return task.last_status();
  return task.desired_status() == "STOPPED" ? "STOPPING" : task.last_status();
}

std::string DisplayState(const v1::ContainerInstance& instance) {
  if (instance.status() == "INACTIVE") return instance.status();
  if (!instance.agent_connected()) return instance.has_lost_at() ? "LOST" : "DISCONNECTED";
  for (const auto& check : instance.health_status().details()) {
    if (check.type() == "AGENT_CONNECTIVITY" && check.status() == "IMPAIRED") return "SILENT";
  }
  if (instance.drain().has_completed_at()) return "DRAINED";
  if (instance.status() != "ACTIVE") return instance.status();
  if (instance.cordoned()) return "CORDONED";
  return instance.set_aside() ? "SET_ASIDE" : "ACTIVE";
}

std::string DisplayState(const v1::Service& service) {
  if (service.status() == "DRAINING") return "DELETING";
  if (service.status() == "INACTIVE" || service.deployments().empty()) return "DELETED";
  if (!service.state().empty()) return service.state();
  // A server of release 0.1.0 gives no state.
  const std::string& rollout = service.deployments(0).rollout_state();
  if (rollout != "COMPLETED") return rollout == "FAILED" ? "FAILED" : "DEPLOYING";
  return service.running_count() < service.desired_count() ? "DEGRADED" : "STEADY";
}

const v1::Container* ContainerThatEndedTask(const v1::Task& task) {
  const v1::Container* decider = nullptr;
  for (const v1::Container& container : task.containers()) {
    if (!container.essential() || !container.has_exit_code()) continue;
    if (decider == nullptr || EndedTaskRank(container) > EndedTaskRank(*decider)) {
      decider = &container;
    }
  }
  return decider;
}

std::string FormatEnd(const v1::Task& task) {
  const v1::Container* decider = ContainerThatEndedTask(task);
  if (decider == nullptr) return task.stopped_reason();
  const std::string& reason =
      task.stop_code() == "EssentialContainerExited" ? decider->reason() : task.stopped_reason();
  return absl::StrCat("exit ", decider->exit_code(), reason.empty() ? "" : " (" + reason + ")");
}

std::string RenderNotes(const google::protobuf::RepeatedPtrField<v1::DefinitionNote>& notes) {
  std::string text;
  for (const v1::DefinitionNote& note : notes) {
    absl::StrAppend(&text, "warning: ", Printable(note.field()), " (", Printable(note.treatment()),
                    "): ", Printable(note.effect()), "\n");
  }
  return text;
}

std::string RenderExplanation(const v1::Explanation& explanation, const v1::Task* task) {
  const std::string headline = Headline(explanation);
  const std::string& remedy = explanation.remedy();
  std::string text =
      Wrapped(Printable(task ? HeadlineAbout(*task, explanation, headline) : headline)) + "\n";
  if (!explanation.blockers().empty()) text += "\n";
  for (const std::string& blocker : explanation.blockers()) {
    absl::StrAppend(&text, "  - ", Wrapped(Printable(blocker), 4), "\n");
  }
  text += RenderChecks(explanation) + RenderGroups(explanation);
  if (!explanation.timeline().empty()) {
    Table timeline;
    for (const v1::TimelineEntry& entry : explanation.timeline()) {
      timeline.Add({LocalTime(entry.at()), entry.event()});
    }
    absl::StrAppend(&text, "\n", timeline.RenderWrapped(2));
  }
  if (!absl::StrContains(headline, remedy)) {
    absl::StrAppend(&text, "\n", Wrapped(Printable(remedy)), "\n");
  }
  return text;
}

}  // namespace berth::cli
