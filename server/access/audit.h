#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/api/access_rule.h"

namespace berth {

// A change or a refusal. Nothing in it may be a secret.
struct AuditEntry {
  CallerPtr caller;    // Null for the server itself.
  std::string action;  // A method's name, or another such as "JoinHost".
  // UNAUTHENTICATED and PERMISSION_DENIED make it a refusal.
  absl::Status outcome;
  // What it was about, such as {"cluster", "prod"}.
  std::vector<std::pair<std::string, std::string>> subjects;
};

// AuditedEndpoint and the gatekeeper record calls and streams by their rules. Others record the
// rest.
class AuditLog {
 public:
  virtual ~AuditLog() = default;

  // From any thread. Does not block.
  virtual void Record(AuditEntry entry) = 0;

  // Whether so many changes wait to be written that no more should be made.
  virtual bool backlogged() const { return false; }
};

}  // namespace berth
