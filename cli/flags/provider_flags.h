#pragma once

#include <span>
#include <string>

#include "berth/v1/common.pb.h"
#include "cli/client/api_client.h"

// These parse and format capacity provider strategies.
namespace berth::cli {

using ProviderStrategy = Repeated<v1::CapacityProviderStrategyItem>;

inline constexpr char kProviderForm[] = "NAME[:weight=W,base=B]";
inline constexpr char kStrategyTag[] = "berth:strategy";

Parameter ProviderFlag();
Parameter OrderedFlag();

// Adds the values of the parameter `name`, which are in kProviderForm. A weight is 1 by default.
absl::Status AddProviders(const Arguments& arguments, absl::string_view name,
                          ProviderStrategy& strategy);

// Returns "spot (base 2, weight 3), fixed (weight 1)" or, if `tags` make the strategy ordered,
// "spot, then fixed".
std::string FormatStrategy(const ProviderStrategy& strategy, const Repeated<v1::Tag>& tags);

}  // namespace berth::cli
