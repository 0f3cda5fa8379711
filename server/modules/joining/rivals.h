#pragma once

#include <optional>

#include "absl/time/time.h"
#include "berth/agent/v1/messages.pb.h"
#include "model/instance.h"

// Decides between two agents that both say they are one instance.
//
// The newcomer is usually the same agent, restarted while its old connection still seems to be
// open. If it has the old one's seat, the old one has gone, and the newcomer is let in at once.
// Otherwise either the host has rebooted, or the newcomer has a copy of the state folder, and only
// time tells which. So it is asked to try again. A dead connection is then dropped for its silence,
// and one that is still heard from after that long belongs to an agent that is alive. The newcomer
// keeps the time at which this began, so any number of copies cost the server no memory.
namespace berth::joining {

// The connection that an instance has.
struct Incumbent {
  absl::Time connected_at;
  absl::Time last_heard;
  absl::Duration silence_limit;  // It is dropped when it has been silent for this long.
};

// Returns a dismissal unless the sender of `hello` may replace the instance's connection.
std::optional<agent::v1::Dismissal> RefusalOfRival(const agent::v1::Hello& hello,
                                                   const Instance& instance,
                                                   const Incumbent& incumbent, absl::Time now);

}  // namespace berth::joining
