#pragma once

#include <compare>
#include <string>

#include "absl/status/statusor.h"

namespace berth {

// What a hook is asked for. Tasks that need the same at the same time share one answer.
struct SecretQuery {
  auto operator<=>(const SecretQuery&) const = default;

  std::string cluster;
  std::string name;
  std::string suffixed_name;
  std::string version_stage;
  std::string version_id;
};

struct FetchedSecret {
  SecretQuery query;
  absl::StatusOr<std::string>
      value;  // An error's message follows "the hook", and is shown to users.
};

// The engine's way to secrets that are kept elsewhere. Calls come on its thread, and must not
// block.
class SecretHook {
 public:
  virtual ~SecretHook() = default;

  virtual bool Serves(const std::string& cluster) const = 0;
  // Each call gets exactly one result, within a bounded time, passed to Engine::OnSecretFetched.
  virtual void Fetch(SecretQuery query) = 0;
};

}  // namespace berth
