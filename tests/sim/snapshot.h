#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/state.h"

namespace berth::sim {

class Context;

// The server's decisions as text: a line for each task, instance, service, machine and job, keyed
// by its name.
using Snapshot = std::map<std::string, std::string>;

Snapshot TakeSnapshot(const State& state);

// Returns a line for each entry that differs.
std::vector<std::string> Changes(const Snapshot& before, const Snapshot& after);

// Counts the coverage points that the turn at `now` has reached.
void CountCoverage(const State& state, absl::Time now, Context& context);

}  // namespace berth::sim
