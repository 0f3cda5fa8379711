#pragma once

#include <compare>
#include <string>

#include "absl/status/statusor.h"

namespace berth::secrets {

// A request to a hook. Tasks that need the same secret at the same time share one request.
struct SecretQuery {
  auto operator<=>(const SecretQuery&) const = default;

  std::string cluster;
  std::string name;
  std::string suffixed_name;
  std::string version_stage;
  std::string version_id;
  std::string arn;
};

struct FetchedSecret {
  SecretQuery query;
  absl::StatusOr<std::string>
      value;  // An error's message continues "the hook", and is shown to users.
};

// The engine fetches secrets that are kept outside Berth through this interface. Its methods are
// called on the engine's thread, and must not block.
class SecretHook {
 public:
  virtual ~SecretHook() = default;

  virtual bool Serves(const std::string& cluster) const = 0;
  // Each call gets exactly one result, within a bounded time, passed to SecretResolver::OnFetched.
  virtual void Fetch(SecretQuery query) = 0;
};

}  // namespace berth::secrets
