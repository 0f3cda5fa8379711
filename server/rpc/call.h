#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "model/transaction.h"
#include "server/rpc/arns.h"
#include "server/rpc/endpoint.h"

namespace berth {

class Archive;
class Authorizer;
class HostAuthenticator;
class Scheduler;
struct SecurityContext;
class SecretStore;

// What a handler works with, on the engine's thread. A handler checks the whole request before it
// changes anything, since a transaction cannot be rolled back. All but `wire` and `caller`
// outlive the call.
struct Call {
  // For each client token whose call is still being placed, the repeats of it that wait for that.
  using TokensInFlight = absl::flat_hash_map<std::string, std::vector<std::function<void()>>>;

  absl::Time now() const { return transaction.now(); }

  const State& state;
  Transaction& transaction;
  Scheduler& scheduler;
  Archive& archive;
  const Arns& arns;
  TokensInFlight& tokens_in_flight;
  Wire wire = Wire::kGrpc;
  // The engine sets these three.
  CallerPtr caller;
  SecurityContext* security = nullptr;
  Authorizer* authorizer = nullptr;
  SecretStore* secrets = nullptr;
  HostAuthenticator* host_authenticator = nullptr;
};

}  // namespace berth
