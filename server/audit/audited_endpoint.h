#pragma once

#include "server/audit/audit.h"
#include "server/rpc/endpoint.h"

namespace berth {

// Records every refusal, and the calls whose rules ask for it, and answers a change only once its
// entry is on disk. While the log
// is backlogged it refuses changes, so that none goes unrecorded.
class AuditedEndpoint final : public Endpoint {
 public:
  // Changes are also refused while `check_room` returns an error.
  AuditedEndpoint(Endpoint& next, AuditLog& log, std::function<absl::Status()> check_room = nullptr)
      : next_(next), log_(log), check_room_(std::move(check_room)) {}

  void Submit(const Method& method, Wire wire, CallerPtr caller, MessagePtr request,
              Reply reply) override;
  void CountRefusal(const Method* method, Wire wire, absl::StatusCode code) override {
    next_.CountRefusal(method, wire, code);
  }

 private:
  absl::Status CheckRoom() const;

  Endpoint& next_;
  AuditLog& log_;
  const std::function<absl::Status()> check_room_;
};

}  // namespace berth
