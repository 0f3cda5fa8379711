#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/state.h"

namespace berth::sim {

class Stage;

// All that the server has decided, in words: a line for each task, instance, service, machine and
// job, by its name.
using Snapshot = std::map<std::string, std::string>;

Snapshot TakeSnapshot(const State& state);

// A line for each thing that differs.
std::vector<std::string> Changes(const Snapshot& before, const Snapshot& after);

// Counts the states of interest that the turn at `now` has entered.
void CountSights(const State& state, absl::Time now, Stage& stage);

}  // namespace berth::sim
