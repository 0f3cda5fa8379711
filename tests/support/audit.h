#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"

// What must be true of any state. Each check returns the first thing that is not.
namespace berth {

class MemoryStore;
class State;
struct Settings;

namespace v1 {
class JobDetail;
}

// No CPU, memory, GPU, port, ENI or address is booked twice. It adds up the tasks themselves, with
// none of the state's indexes.
absl::Status CheckBookings(const State& state);

// Every record and index equals one that is rebuilt from the disk, which must be fully synced.
absl::Status CheckIndexes(const State& live, const Settings& settings, const MemoryStore& disk);

// The job ran only after all that it depends on had succeeded, one attempt at a time, and no more
// often than it may.
absl::Status CheckJobOrder(const std::string& id,
                           const std::function<v1::JobDetail(const std::string&)>& describe);

}  // namespace berth
