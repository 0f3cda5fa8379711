#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "model/ids.h"

// The ids by which EC2's clients know Berth's network.
namespace berth::networking {

// All subnets are in this one VPC.
inline constexpr char kVpcId[] = "vpc-berth";
inline constexpr size_t kEc2IdDigits = 17;

inline std::string InterfaceIdOf(TaskId task) {
  return "eni-" + task.ToString().substr(0, kEc2IdDigits);
}

// Returns an id such as "sg-0a1b2c3d4e5f60718".
inline std::string NewEc2Id(absl::string_view kind, Random& random) {
  return absl::StrCat(kind, "-0", absl::Hex(random(), absl::kZeroPad16));
}

}  // namespace berth::networking
