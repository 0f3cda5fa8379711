#pragma once

#include <memory>

#include "server/config/settings.h"
#include "server/main/server.h"
#include "server/metrics/metrics.h"
#include "server/term/access_manager.h"
#include "storage/rocks_store.h"

namespace berth {

// What a server has for as long as it runs, whether or not it leads.
struct ServerContext {
  ServerOptions options;
  Settings settings;
  std::unique_ptr<AccessManager> access;
  std::unique_ptr<Metrics> metrics = Metrics::Create();
  std::unique_ptr<RocksStore> store;
};

}  // namespace berth
