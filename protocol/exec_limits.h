#pragma once

#include <cstddef>
#include <cstdint>

// The client, the server and the agent of an exec session share these limits. exec.proto states
// them.
namespace berth {

// At most this many messages are in flight in each direction, which bounds a stalled session.
inline constexpr uint32_t kMaxExecMessagesAhead = 8;
inline constexpr size_t kMaxExecDataBytes = size_t{32} * 1024;

}  // namespace berth
