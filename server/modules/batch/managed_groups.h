#pragma once

#include <string>
#include <vector>

#include "server/modules/batch/batch_lookup.h"

// The capacity providers through which a MANAGED environment uses instance groups.
namespace berth::batch {

inline constexpr absl::string_view kGroupTag = "berth:group";

// Returns an unnamed provider for each group that the environment's tag or instance types select.
absl::StatusOr<std::vector<Provider>> ChooseGroups(const State& state,
                                                   const v1::ComputeEnvironmentDetail& document);

// Makes these the environment's providers, and deactivates the others that it had.
void UseGroups(Transaction& transaction, const ComputeEnvironment& environment,
               std::vector<Provider> providers);

// Returns those of the environment's groups that are still in the config.
std::vector<std::string> GroupsOf(const State& state, const ComputeEnvironment& environment);

}  // namespace berth::batch
