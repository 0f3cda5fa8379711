#include "server/config/settings.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/text.h"
#include "server/config/group_settings.h"
#include "server/config/host_access_settings.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth {
namespace {

constexpr int kMaxSubnets = 256;
constexpr int64_t kMaxMebibytes = int64_t{1} << 24;

absl::StatusOr<Subnet> SubnetFrom(const std::string& field, const config::v1::Subnet& config,
                                  const std::vector<Subnet>& earlier) {
  RETURN_IF_ERROR(CheckName(field + ".id", config.id()));
  if (!IsAttributeValue(config.zone())) {
    return InvalidParameter(field + ".zone", Quote(config.zone()),
                            " is not valid; give it as agents do with --zone");
  }
  const std::optional<Cidr> range = Cidr::Parse(config.cidr());
  if (!range || range->prefix_length < 8 || range->prefix_length > 29) {
    return InvalidParameter(field + ".cidr", Quote(config.cidr()), " is not valid; give the first ",
                            "address of an IPv4 range from /8 to /29, such as 10.80.0.0/20");
  }
  for (const Subnet& other : earlier) {
    if (other.id == config.id()) {
      return InvalidParameter(field + ".id", Quote(config.id()), " is used twice; rename one");
    }
    const Cidr& taken = other.addresses.range();
    if (taken.Contains(range->base) || range->Contains(taken.base)) {
      return InvalidParameter(field + ".cidr", config.cidr(), " overlaps ", taken.ToString(),
                              " of ", other.id, "; give each subnet a range of its own");
    }
  }
  return Subnet{config.id(), config.zone(), AddressPool(*range)};
}

}  // namespace

absl::StatusOr<Settings> Settings::FromConfig(const config::v1::ServerConfig& config) {
  Settings settings;
  if (!config.region().empty()) settings.region = config.region();
  RETURN_IF_ERROR(CheckName("region", settings.region));
  if (!config.account_id().empty()) settings.account_id = config.account_id();
  if (settings.account_id.size() != 12 ||
      !std::ranges::all_of(settings.account_id, absl::ascii_isdigit)) {
    return InvalidParameter("accountId", Quote(settings.account_id),
                            " is not valid; give 12 digits");
  }

  RETURN_IF_ERROR(CheckCount("subnets", config.subnets_size(), 0, kMaxSubnets));
  std::vector<Subnet> subnets;
  for (const config::v1::Subnet& declared : config.subnets()) {
    ASSIGN_OR_RETURN(Subnet subnet,
                     SubnetFrom(absl::StrCat("subnets[", subnets.size(), "]"), declared, subnets));
    subnets.push_back(std::move(subnet));
  }
  settings.subnets = Subnets(std::move(subnets));
  ASSIGN_OR_RETURN(settings.groups, GroupsFromConfig(config));
  ASSIGN_OR_RETURN(settings.host_access, HostAccessFromConfig(config));
  ASSIGN_OR_RETURN(settings.webhooks, WebhooksFromConfig(config));

  if (config.has_agent_lost_seconds()) {
    RETURN_IF_ERROR(CheckRange("agentLostSeconds", config.agent_lost_seconds(), 1, 86'400));
    settings.agent_lost_after = absl::Seconds(config.agent_lost_seconds());
  }
  // An agent whose server has lost its power finds out only by missing heartbeats, and must then
  // reach another in time.
  if (config.has_etcd()) {
    settings.agent_heartbeat = std::min(absl::Seconds(2), settings.agent_lost_after / 8);
  }
  if (config.has_job_lost_grace_seconds()) {
    RETURN_IF_ERROR(CheckRange("jobLostGraceSeconds", config.job_lost_grace_seconds(), 0, 604'800));
    settings.job_lost_grace = absl::Seconds(config.job_lost_grace_seconds());
  }
  settings.advertise_address = config.advertise_address();
  if (config.has_host_credential_days()) {
    RETURN_IF_ERROR(CheckRange("hostCredentialDays", config.host_credential_days(), 1, 3650));
    settings.host_credential_lifetime = absl::Hours(24) * config.host_credential_days();
  }
  if (config.has_history_days()) {
    RETURN_IF_ERROR(CheckRange("historyDays", config.history_days(), 1, 3650));
    settings.archive.history.max_age = absl::Hours(24) * config.history_days();
  }
  if (config.has_history_max_mib()) {
    RETURN_IF_ERROR(CheckRange("historyMaxMib", config.history_max_mib(), 1, kMaxMebibytes));
    settings.archive.history.max_bytes = int64_t{config.history_max_mib()} << 20;
  }
  if (config.has_events_max_mib()) {
    RETURN_IF_ERROR(CheckRange("eventsMaxMib", config.events_max_mib(), 1, kMaxMebibytes));
    settings.archive.max_event_bytes = int64_t{config.events_max_mib()} << 20;
  }
  ASSIGN_OR_RETURN(settings.logs, LogLimits::FromConfig(config));
  if (config.has_log_tails_max_mib()) {
    RETURN_IF_ERROR(CheckRange("logTailsMaxMib", config.log_tails_max_mib(), 1, kMaxMebibytes));
    settings.archive.max_tail_bytes = int64_t{config.log_tails_max_mib()} << 20;
  }
  return settings;
}

}  // namespace berth
