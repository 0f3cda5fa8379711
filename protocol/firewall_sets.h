#pragma once

#include "absl/strings/string_view.h"

// The names of the AddressSetChanges that are not a security group's.
namespace berth {

inline constexpr absl::string_view kClusterSet = "cluster";
inline constexpr absl::string_view kHostsSet = "hosts";

}  // namespace berth
