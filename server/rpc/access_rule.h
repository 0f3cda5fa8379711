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
class Components;
using CallerPtr = std::shared_ptr<const Caller>;

// Each role may do all that the roles before it may.
enum class AccessRole { kViewer, kDeployer, kAdmin };

// Says who may use a method or a stream. The default rule refuses every key. On a stream, each
// message is checked.
struct AccessRule {
  // A check runs on the engine's thread, before the handler. It passes a request that is faulty in
  // some other way, because the handler makes the same look-up and has the better message for it.
  // `Checking<F>` in server/engine/registry.h makes one from a function that takes a typed request.
  using CheckFunction = absl::Status (*)(const Components& components, Call& call,
                                         const google::protobuf::Message& request);

  constexpr AccessRule WithSubject(CheckFunction check) const {
    return With(&AccessRule::subject, check);
  }
  constexpr AccessRule WithScope(CheckFunction check) const {
    return With(&AccessRule::scope, check);
  }
  constexpr AccessRule WithUnprivileged(CheckFunction check) const {
    return With(&AccessRule::unprivileged, check);
  }

  std::optional<AccessRole> role;  // The lowest role that may use it.
  // Passes a request whose subject needs no higher role. If this is null, all requests pass.
  CheckFunction subject = nullptr;
  // Passes a request that stays within the clusters of a confined key. If this is null,
  // confined keys are refused.
  CheckFunction scope = nullptr;
  // Passes a request that a key without the privileged permission may make. If this is null,
  // all requests pass.
  CheckFunction unprivileged = nullptr;
  // Whether each use goes to the audit log. Refusals always do.
  bool audited = false;
  // Also lets in a Caller::kBearer, whose credential the handler must then verify.
  bool takes_bearer = false;

 private:
  constexpr AccessRule With(CheckFunction AccessRule::*field, CheckFunction check) const {
    AccessRule rule = *this;
    rule.*field = check;
    return rule;
  }
};

// The rules that most methods use. docs/operations/security.md has them as a table of roles.
namespace rules {

// The scope of a handler that reaches clusters, queues and jobs only through the look-up functions,
// which keep a confined caller to its own, or that reads only what all clusters share.
inline absl::Status ByLookup(const Components& /*components*/, Call& /*call*/,
                             const google::protobuf::Message& /*request*/) {
  return absl::OkStatus();
}

inline constexpr AccessRule kView{.role = AccessRole::kViewer, .scope = ByLookup};
inline constexpr AccessRule kViewServer{.role = AccessRole::kViewer};
inline constexpr AccessRule kDeploy{
    .role = AccessRole::kDeployer, .scope = ByLookup, .audited = true};
inline constexpr AccessRule kInspectCluster{.role = AccessRole::kAdmin, .scope = ByLookup};
inline constexpr AccessRule kAdministerCluster{
    .role = AccessRole::kAdmin, .scope = ByLookup, .audited = true};
inline constexpr AccessRule kInspectServer{.role = AccessRole::kAdmin};
inline constexpr AccessRule kAdministerServer{.role = AccessRole::kAdmin, .audited = true};

}  // namespace rules
}  // namespace berth
