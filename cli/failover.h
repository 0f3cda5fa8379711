#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "base/server_list.h"

namespace google::protobuf {
class Message;
}

// When a call that has failed on one server goes to the next.
namespace berth::cli {

// How one server dealt with a call.
struct Attempt {
  enum Progress : uint8_t {
    kNotSent,
    kSent,
    kTimedOut,   // It was sent, and has used up all the time that a call has.
    kStreaming,  // The caller has been given a response, so only it knows where to go on from.
  };

  absl::Status status;
  Progress progress = kNotSent;
};

// Whether `request` can do no harm if it runs twice: it only reads, or has a client token.
bool MayRepeat(const google::protobuf::Message& request);

// Calls `attempt` for the ring's current server, and moves the ring on after each UNAVAILABLE. The
// next server is tried if the call has certainly done nothing, or `may_repeat`, until all have
// been.
absl::Status TryServers(ServerRing& ring, bool may_repeat, absl::FunctionRef<Attempt()> attempt);

}  // namespace berth::cli
