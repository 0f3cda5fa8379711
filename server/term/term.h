#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/drivers/driver_pool.h"
#include "server/term/backend.h"
#include "server/term/server_context.h"

namespace berth {

// One engine, with its threads, drivers and pages, from its claim on the store until it stops. A
// single server has one term. With etcd a server has another each time that it leads, so nothing in
// memory outlasts a leadership.
class Term : public Backend {
 public:
  struct Options {
    Store& store;  // The server's own store, or one that writes to it by way of etcd.
    OnFailure on_failure;
    // While this returns an error, calls that would change something are refused. It runs on any
    // thread.
    std::function<absl::Status()> check_room;
    bool is_frozen = false;  // See Settings::is_frozen.
  };

  // Returns when the engine's claim on the store is durable.
  static absl::StatusOr<std::unique_ptr<Term>> Start(ServerContext& context, Options options);

  // Whether a term could start on the server's store. It writes nothing there.
  static absl::Status DryRun(const ServerContext& context);

  // No driver is called until the caller has opened these.
  virtual DriverPool& drivers() = 0;
  virtual std::string own_host_token() const = 0;
  // Makes the engine drop all that is not durable, and do nothing more.
  virtual void Abort(const absl::Status& why) = 0;
};

}  // namespace berth
