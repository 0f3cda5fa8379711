#include "server/modules/tasks/task_view.h"

#include <span>

#include "scheduler/placement/explain/wording.h"

namespace berth::tasks {
namespace {

void ShowShortfalls(std::span<const Shortfall> shortfalls,
                    google::protobuf::RepeatedPtrField<v1::Shortfall>& out) {
  for (const Shortfall& shortfall : shortfalls) {
    v1::Shortfall& shown = *out.Add();
    shown.set_check(std::string(NameOf(shortfall.check)));
    const ShortfallText text = Describe(shortfall);
    shown.set_detail(text.detail);
    if (text.needed) shown.set_needed(*text.needed);
    if (text.free) shown.set_free(*text.free);
  }
}

}  // namespace

void ShowDiagnosis(const Arns& arns, absl::string_view cluster, const Diagnosis& diagnosis,
                   v1::Explanation& out) {
  out.set_verdict(std::string(NameOf(diagnosis.verdict)));
  out.set_summary(SummaryOf(diagnosis));
  out.set_summary_details(std::string(DetailsIn(out.summary(), diagnosis)));
  out.set_remedy(RemedyOf(diagnosis));
  out.set_instances(diagnosis.instances);
  for (int index = 0; index < kCheckCount; ++index) {
    if (diagnosis.failing[index] == 0) continue;
    v1::FailedCheck& failed = *out.add_failed_checks();
    failed.set_check(std::string(NameOf(static_cast<Check>(index))));
    failed.set_instances(diagnosis.failing[index]);
  }
  for (const Fragmentation& each : diagnosis.fragmentation) out.add_fragmentation(Describe(each));
  for (const GroupFinding& finding : diagnosis.groups) {
    v1::GroupFinding& shown = *out.add_groups();
    shown.set_capacity_provider(finding.provider);
    shown.set_group(finding.group);
    const GroupText text = Describe(finding);
    shown.set_state(text.state);
    shown.set_cause(std::string(CauseOf(finding)));
    shown.set_detail(text.detail);
    ShowShortfalls(finding.shortfalls(), *shown.mutable_shortfalls());
  }
  if (!diagnosis.nearest) return;
  v1::NearestMiss& nearest = *out.mutable_nearest_miss();
  nearest.set_container_instance_arn(arns.OfInstance(cluster, diagnosis.nearest->instance));
  nearest.set_ec2_instance_id(diagnosis.nearest->host_id);
  ShowShortfalls(diagnosis.nearest->shortfalls, *nearest.mutable_shortfalls());
}

}  // namespace berth::tasks
