#include "server/term/config_reload.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "base/log.h"
#include "base/status.h"
#include "server/drivers/driver_pool.h"
#include "server/modules/secrets/exec_hook.h"
#include "server/modules/webhooks/http_sender.h"
#include "storage/load_tables.h"

namespace berth {

absl::Status CheckPrograms(const config::v1::ServerConfig& config, const Settings& settings) {
  RETURN_IF_ERROR(DriverPool::Create(config, settings.region, nullptr).status());
  RETURN_IF_ERROR(webhooks::CheckFiles(settings.webhooks));
  return secrets::ExecHook::Create(config, nullptr).status();
}

void ReloadConfig(ServerContext& context, const config::v1::ServerConfig& wanted,
                  absl::FunctionRef<absl::Status(const ConfigChange&)> apply) {
  absl::StatusOr<ConfigChange> change = ConfigChange::Between(context.config, wanted);
  absl::Status status = change.ok() ? CheckPrograms(wanted, change->settings) : change.status();
  if (status.ok() && !change->reloaded.empty()) status = apply(*change);
  if (!status.ok()) return LogRefusedConfig(status);
  change->settings.reset_clock = context.settings.reset_clock;
  context.config = std::move(change->after);
  context.settings = std::move(change->settings);
  if (!change->need_restart.empty()) {
    Log(LogLevel::kWarning, "some settings cannot be reloaded, and need a restart",
        {{"settings", absl::StrJoin(change->need_restart, ", ")}});
  }
  Log(LogLevel::kInfo, "config reloaded",
      {{"changes", change->reloaded.empty() ? "none" : absl::StrJoin(change->reloaded, ", ")}});
}

void LogRefusedConfig(const absl::Status& why) {
  Log(LogLevel::kError, "cannot reload the config; the old one stays in force",
      {{"error", why.message()}});
}

absl::Status CheckAgainstStore(const ServerContext& context, const ConfigChange& change) {
  State state(context.settings.subnets, context.settings.groups);
  TableSet tables(state);
  state.AddTables(tables);
  RETURN_IF_ERROR(LoadTables(*context.store, tables));
  return change.CheckStrandsNothing(state);
}

}  // namespace berth
