#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/rpc/access_rule.h"

namespace berth {

// The record of a change or a refusal. Nothing in it may be a secret.
struct AuditEntry {
  CallerPtr caller;    // Null for the server itself.
  std::string action;  // A method's name, or another such as "JoinHost".
  // The entry is a refusal if this is UNAUTHENTICATED or PERMISSION_DENIED.
  absl::Status outcome;
  // What the action was about, such as {"cluster", "prod"}.
  std::vector<std::pair<std::string, std::string>> subjects;
};

// AuditedEndpoint records calls and the Authorizer records streams, as their access rules ask.
// Other events are recorded where they happen.
class AuditLog {
 public:
  virtual ~AuditLog() = default;

  // Any thread may call this. It does not block.
  virtual void Record(AuditEntry entry) = 0;

  // The same, but `done` is told from any thread once the entry is on disk, or why it is not. A
  // refusal is not waited for.
  virtual void RecordThen(AuditEntry entry, std::function<void(const absl::Status&)> done) {
    Record(std::move(entry));
    done(absl::OkStatus());
  }
  // Blocks until each change that was given to Record is on disk, or has failed to be written.
  virtual void AwaitRecorded() {}
  // The same for RecordThen, whose callbacks have then all returned.
  virtual void AwaitAll() {}
  // Whether changes cannot be written, so that no more should be made.
  virtual bool backlogged() const { return false; }
};

}  // namespace berth
