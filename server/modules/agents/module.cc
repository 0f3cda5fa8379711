#include "server/modules/agents/module.h"

#include "server/engine/registry.h"
#include "server/modules/agents/arrivals.h"
#include "server/modules/agents/assignment_sender.h"
#include "server/modules/agents/leftover_controller.h"
#include "server/modules/agents/return_gate.h"
#include "server/modules/agents/silence_watch.h"

namespace berth::agents {
namespace {

// The hub itself verifies a host's credential, and the cluster that a key registers an instance in.
constexpr AccessRule kBeHost{
    .role = AccessRole::kAdmin, .scope = rules::ByLookup, .takes_bearer = true};

MessageClass Classify(const google::protobuf::Message& any) {
  const auto& message = static_cast<const agent::v1::AgentMessage&>(any);
  if (message.has_heartbeat()) return MessageClass::kHeartbeat;
  return message.has_hello() || message.has_probe() ? MessageClass::kGreeting
                                                    : MessageClass::kOrdinary;
}

}  // namespace

void Register(Registry& registry) {
  registry.AddComponent<SilenceWatch, Transaction&, const Settings&>();
  registry.AddComponent<AgentHub, Transaction&, const Archive&, Outbox&, const Arns&,
                        const Settings&, joining::HostAuthenticator&, SilenceWatch&>();
  registry.AddComponent<ReturnGate, Transaction&, const CommitLog&, joining::HostAuthenticator&,
                        AgentHub&>();
  registry.AddComponent<AssignmentSender, Transaction&, const Settings&, AgentHub&>();
  registry.AddComponent<Arrivals, Transaction&, AgentHub&>();
  registry.AddComponent<LeftoverController, Transaction&, const Archive&>();
  registry.AddStream<agent::v1::AgentMessage, &ReturnGate::Handle>(
      kBeHost, {.reports_drained = false, .classify = Classify});
}

}  // namespace berth::agents
