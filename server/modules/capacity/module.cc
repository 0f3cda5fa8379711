#include "server/modules/capacity/module.h"

#include <array>

#include "base/status.h"
#include "berth/v1/streams.pb.h"
#include "model/event_kinds.h"
#include "model/table.h"
#include "scheduler/scaling/scaling_event.h"
#include "scheduler/scheduler.h"
#include "server/drivers/instance_driver.h"
#include "server/engine/outbox.h"
#include "server/modules/joining/host_authenticator.h"
#include "server/rpc/refusals.h"

namespace berth::capacity {
namespace {

// Passes the scaler's calls to the driver, once the records behind them are durable.
class DriverDispatcher final : public Component {
 public:
  DriverDispatcher(Scheduler& scheduler, Outbox& outbox, InstanceDriver& driver,
                   joining::HostAuthenticator& hosts)
      : scaler_(scheduler.scaler()), outbox_(outbox), driver_(driver), hosts_(hosts) {}

  void AfterScheduling() override {
    for (DriverCall& call : scaler_.TakeCalls()) {
      if (call.verb == DriverCall::kLaunch || call.verb == DriverCall::kTerminate) {
        call.join_token = hosts_.MachineToken(call.cluster, call.machines.front());
      }
      outbox_.Add([this, call = std::move(call)]() mutable { driver_.Start(std::move(call)); });
    }
  }

 private:
  Scaler& scaler_;
  Outbox& outbox_;
  InstanceDriver& driver_;
  joining::HostAuthenticator& hosts_;
};

absl::Status NamesCluster(Call& call, const v1::DescribeCapacityProvidersRequest& request) {
  if (!request.cluster().empty()) return absl::OkStatus();
  return Denied(*call.caller,
                "is confined, so it sees only its clusters' providers; name a cluster");
}

// These are the names that EC2 Auto Scaling gives its events.
constexpr absl::string_view kLaunchSuccessful = "EC2 Instance Launch Successful";
constexpr absl::string_view kLaunchUnsuccessful = "EC2 Instance Launch Unsuccessful";
constexpr absl::string_view kTerminateSuccessful = "EC2 Instance Terminate Successful";
constexpr std::array kOtherScalingTypes{kLaunchUnsuccessful, kTerminateSuccessful};

absl::Status ShowScalingEvent(const Call& /*call*/, const std::string& /*cluster*/,
                              absl::string_view record, v1::Event& out) {
  RETURN_IF_ERROR(ParseRecord(record, *out.mutable_scaling()));
  const std::string& name = out.scaling().event_name();
  if (name == kMachineLaunchFailedEvent) out.set_detail_type(std::string(kLaunchUnsuccessful));
  if (name == kMachineTerminatedEvent) out.set_detail_type(std::string(kTerminateSuccessful));
  return absl::OkStatus();
}

}  // namespace

void Register(Registry& registry) {
  registry.AddComponent<DriverDispatcher, Scheduler&, Outbox&, InstanceDriver&,
                        joining::HostAuthenticator&>();
  registry.AddMethod<CreateCapacityProvider>(rules::kAdministerServer);
  registry.AddMethod<UpdateCapacityProvider>(rules::kAdministerServer);
  registry.AddMethod<DeleteCapacityProvider>(rules::kAdministerServer);
  registry.AddMethod<DescribeCapacityProviders>(rules::kView.WithScope(Checking<NamesCluster>));
  registry.AddMethod<ListInstanceGroups>(rules::kViewServer);
  registry.AddMethod<DescribeInstanceGroup>(rules::kViewServer);
  registry.AddMethod<ResetInstanceGroup>(rules::kAdministerServer);
  registry.AddEventKind({.name = kScalingEvent,
                         .detail_type = kLaunchSuccessful,
                         .show = ShowScalingEvent,
                         .source = "aws.autoscaling",
                         .other_detail_types = kOtherScalingTypes});
}

}  // namespace berth::capacity
