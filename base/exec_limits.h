#pragma once

#include <cstddef>
#include <cstdint>

// What the client, the server and the agent of an exec session agree on. exec.proto states them.
namespace berth {

// How many messages may be on their way in each direction, which bounds a stalled session.
inline constexpr uint32_t kMaxExecMessagesAhead = 8;
inline constexpr size_t kMaxExecDataBytes = size_t{32} * 1024;

}  // namespace berth
