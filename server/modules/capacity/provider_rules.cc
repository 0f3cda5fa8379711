#include "server/modules/capacity/provider_rules.h"

#include <algorithm>

#include "base/status.h"
#include "base/text.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth::capacity {
namespace {

absl::Status CheckProvider(const State& state, absl::string_view field, absl::string_view name) {
  const Provider* provider = state.FindProvider(name);
  if (IsFargate(name) || (provider != nullptr && provider->active())) return absl::OkStatus();
  return InvalidParameter(
      field, "there is no capacity provider ", Quote(name),
      "; create it with `berth provider create`, or use FARGATE for any instance");
}

}  // namespace

absl::Status CheckProviderStrategy(const State& state, const ProviderNames& attached,
                                   absl::string_view field, const ProviderStrategy& strategy) {
  using Item = v1::CapacityProviderStrategyItem;
  RETURN_IF_ERROR(CheckCount(field, strategy.size(), 0, 20));
  for (int index = 0; index < strategy.size(); ++index) {
    const std::string item = absl::StrCat(field, "[", index, "].");
    const std::string& name = strategy[index].capacity_provider();
    RETURN_IF_ERROR(CheckProvider(state, item + "capacityProvider", name));
    RETURN_IF_ERROR(CheckRange(item + "weight", strategy[index].weight(), 0, 1000));
    RETURN_IF_ERROR(CheckRange(item + "base", strategy[index].base(), 0, 100'000));
    if (!IsFargate(name) && std::ranges::count(attached, name) == 0) {
      return InvalidParameter(item + "capacityProvider", name, " is not one of the cluster's ",
                              "providers; add it with `berth provider attach`");
    }
    if (std::ranges::count(strategy, name, &Item::capacity_provider) > 1) {
      return InvalidParameter(item + "capacityProvider", name, " is named twice; name it once");
    }
    if (IsFargate(name) != IsFargate(strategy[0].capacity_provider())) {
      return InvalidParameter(
          field, name, " and ", strategy[0].capacity_provider(),
          " cannot share a strategy, since Fargate means any instance; leave one out");
    }
  }
  if (std::ranges::count_if(strategy, &Item::base) > 1) {
    return InvalidParameter(field, "several providers have a base; set it on only one of them");
  }
  return absl::OkStatus();
}

}  // namespace berth::capacity
