#include "server/modules/discovery/traffic_names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "server/rpc/errors.h"

namespace berth::discovery {

absl::string_view TargetGroupName(absl::string_view name_or_arn) {
  constexpr absl::string_view kKind = "targetgroup/";
  const size_t kind = name_or_arn.find(kKind);
  if (kind == absl::string_view::npos) return name_or_arn;
  const absl::string_view rest = name_or_arn.substr(kind + kKind.size());
  return rest.substr(0, rest.find('/'));
}

absl::string_view TargetGroupName(const v1::LoadBalancer& balancer) {
  if (balancer.target_group_arn().empty()) return balancer.load_balancer_name();
  return TargetGroupName(balancer.target_group_arn());
}

absl::string_view RegistryName(const v1::ServiceRegistry& registry) {
  const absl::string_view arn = registry.registry_arn();
  return arn.substr(arn.rfind('/') + 1);
}

absl::Status CheckTrafficName(absl::string_view field, absl::string_view name) {
  constexpr size_t kMaxLabelBytes = 63;
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
  if (!name.empty() && name.size() <= kMaxLabelBytes && std::ranges::all_of(name, is_plain)) {
    return absl::OkStatus();
  }
  return InvalidParameter(field, "the name ", Quote(name), " is not valid; use 1 to ",
                          kMaxLabelBytes, " letters, digits, hyphens and underscores");
}

}  // namespace berth::discovery
