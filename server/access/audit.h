#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/api/access_rule.h"

namespace berth {

// A change or a refusal. Nothing in it may be a secret.
struct AuditEntry {
  CallerPtr caller;
  std::string action;  // A method's name, or another such as "JoinHost".
  // UNAUTHENTICATED and PERMISSION_DENIED make it a refusal.
  absl::Status outcome;
  // What it was about, such as {"cluster", "prod"}.
  std::vector<std::pair<std::string, std::string>> subjects;
};

// The front door records calls and streams by their rules. Others record only what it cannot see.
class AuditLog {
 public:
  virtual ~AuditLog() = default;

  // From any thread. Does not block.
  virtual void Record(AuditEntry entry) = 0;
};

}  // namespace berth
