#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "berth/config/v1/config.pb.h"
#include "model/host_access.h"
#include "model/instance_group.h"
#include "model/subnets.h"
#include "server/config/log_settings.h"
#include "server/config/webhook_settings.h"
#include "storage/archive.h"

namespace berth {

// The server's config after it has been checked and its defaults filled in.
struct Settings {
  static absl::StatusOr<Settings> FromConfig(const config::v1::ServerConfig& config);

  std::string region = "us-east-1";
  std::string account_id = "000000000000";
  Subnets subnets;
  std::vector<GroupSpec> groups;
  HostAccess host_access;
  std::vector<WebhookSpec> webhooks;
  absl::Duration agent_heartbeat = absl::Seconds(5);  // A large fleet beats less often.
  absl::Duration agent_lost_after = absl::Seconds(120);
  absl::Duration job_lost_grace = absl::Seconds(300);
  // How long a busy cluster's assignments are gathered for. See AssignmentSender.
  absl::Duration assignment_delay = absl::Milliseconds(100);
  ArchiveLimits archive;
  LogLimits logs;
  bool reset_clock = false;  // The engine starts from the wall clock even if that is earlier.
  bool is_frozen = false;    // The engine only answers reads, and runs no controller.
  std::string advertise_address;
  absl::Duration host_credential_lifetime = absl::Hours(24) * 30;
};

}  // namespace berth
