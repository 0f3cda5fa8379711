#pragma once

#include <memory>
#include <optional>

#include "absl/status/status.h"

namespace google::protobuf {
class Message;
}

namespace berth {

struct Call;
struct Caller;
using CallerPtr = std::shared_ptr<const Caller>;

// Each may do all that those before it may.
enum class AccessRole { kViewer, kDeployer, kAdmin };

// Who may use a method or a stream. As it is by default, it refuses every key. Each message of a
// stream is checked.
struct AccessRule {
  // Runs on the engine's thread, before the handler.
  using Check = absl::Status (*)(Call& call, const google::protobuf::Message& request);

  std::optional<AccessRole> role;  // The least that may.
  // PassesFilter a request whose subject needs no higher role. Null passes all.
  Check subject = nullptr;
  // PassesFilter a request that stays within the clusters of a confined key. Null refuses such
  // keys.
  Check scope = nullptr;
  // PassesFilter a request that a key without the privileged permission may make. Null passes all.
  Check unprivileged = nullptr;
  // Whether each use goes to the audit log. Refusals always do.
  bool audited = false;
  // Also lets in a Caller::kBearer, whose credential the handler must then verify.
  bool takes_bearer = false;
};

}  // namespace berth
