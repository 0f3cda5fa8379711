#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "protocol/server_list.h"

namespace google::protobuf {
class Message;
}

// These decide whether a call that has failed on one server is retried on the next.
namespace berth::cli {

// The result of one attempt at a call, and how far the attempt got.
struct CallAttempt {
  enum Stage : uint8_t {
    kNotSent,
    kSent,
    kTimedOut,   // The call was sent and has used up its whole deadline.
    kStreaming,  // A response has reached the caller, so only the caller knows where to resume.
  };

  absl::Status status;
  Stage stage = kNotSent;
};

// Whether `request` is safe to run twice, because it only reads or has a client token.
bool IsIdempotent(const google::protobuf::Message& request);

// Calls `attempt` for the ring's current server, and advances the ring after each UNAVAILABLE. It
// tries the next server only if the call certainly had no effect or `is_idempotent` is set, and
// stops when all have been tried.
absl::Status CallWithFailover(ServerRing& ring, bool is_idempotent,
                              absl::FunctionRef<CallAttempt()> attempt);

}  // namespace berth::cli
