#include "server/modules/usage/module.h"

#include "server/engine/registry.h"
#include "server/modules/usage/describe_usage.h"
#include "server/modules/usage/live_usage.h"

namespace berth::usage {

void Register(Registry& registry) {
  registry.AddComponent<LiveUsage, Transaction&, agents::AgentHub&>();
  registry.AddMethod<DescribeUsage>(rules::kView);
}

}  // namespace berth::usage
