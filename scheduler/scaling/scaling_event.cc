#include "scheduler/scaling/scaling_event.h"

#include "berth/v1/event.pb.h"
#include "model/event_kinds.h"
#include "scheduler/scaling/machine_lifecycle.h"

namespace berth {

void AddScalingEvent(Transaction& transaction, const Machine& machine, absl::string_view event_name,
                     const std::string& reason) {
  v1::ScalingActivity activity;
  activity.set_event_name(std::string(event_name));
  activity.set_group(machine.group());
  if (!IsUnnamed(*transaction.state().FindGroup(machine.group()), machine))
    activity.set_machine(machine.id());
  activity.set_instance_type(machine.type());
  activity.set_zone(machine.zone());
  activity.set_capacity_provider(machine.provider());
  activity.set_reason(reason);
  transaction.AddEvent(kScalingEvent, {machine.cluster()}, activity);
}

}  // namespace berth
