#pragma once

#include "server/access/audit.h"
#include "server/api/endpoint.h"

namespace berth {

// Records the calls whose rules ask for it, and every refusal, as they are answered. While the log
// is backlogged it turns changes away, so that none goes unrecorded.
class AuditedEndpoint final : public Endpoint {
 public:
  // The error of `check_room` turns changes away too.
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
