#pragma once

#include <memory>

#include "server/auth/security_context.h"
#include "server/drivers/instance_driver.h"
#include "server/engine/engine.h"
#include "server/logs/log_service.h"
#include "server/main/modules.h"
#include "server/modules/secrets/secret_hook.h"
#include "server/modules/webhooks/sender.h"

// Opens the real engine, with every module, on whatever disk and driver a test gives it.
namespace berth {

// The server's settings, and the optional parts that its process would give the modules.
struct TestSettings : Settings {
  std::shared_ptr<SecurityContext> security;  // If this is null, each engine gets a new one.
  secrets::SecretHook* secret_hook = nullptr;
  webhooks::Sender* webhook_sender = nullptr;
  HistoryLoader* history_loader = nullptr;
  LogService* log_service = nullptr;
};

// Returns what the clocks read at `now` on a machine whose wall clock has been stepped by `step`.
inline SystemTime ClocksAt(absl::Time now, absl::Duration step = absl::ZeroDuration()) {
  return {now + step, now - absl::UnixEpoch()};
}

inline absl::StatusOr<std::unique_ptr<Engine>> OpenEngine(const TestSettings& settings,
                                                          const StoreReader& store, CommitLog& log,
                                                          InstanceDriver& driver,
                                                          const Random& random,
                                                          const SystemTime& now) {
  Components outside;
  outside.Share(settings.security != nullptr ? settings.security
                                             : std::make_shared<SecurityContext>());
  outside.Provide(driver);
  if (settings.secret_hook != nullptr) outside.Provide(*settings.secret_hook);
  if (settings.webhook_sender != nullptr) outside.Provide(*settings.webhook_sender);
  if (settings.history_loader != nullptr) outside.Provide(*settings.history_loader);
  if (settings.log_service != nullptr) outside.Provide(*settings.log_service);
  return Engine::Open(AllModules(), std::move(outside), settings, store, log, random, now);
}

inline const MethodTable& AllMethods() { return AllModules().methods(); }
inline const Method* FindMethod(absl::string_view name) { return AllMethods().FindMethod(name); }
inline const StreamMethod* FindStream(absl::string_view name) {
  return AllMethods().FindStream(name);
}

}  // namespace berth
