#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "model/instance.h"

// What tasks need of an agent, by the names in protocol/agent_features.h.
namespace berth {

// Whether Berth serves this log driver from the host's own logs, and so ignores its options.
bool UsesOwnLogs(const v1::LogConfiguration& logs);

bool NeedsSecrets(const v1::TaskDefinition& definition);

// Sets the shape's `agent_features`.
void AddAgentNeeds(const v1::TaskDefinition& definition, store::v1::Shape& shape);

inline bool AgentLacks(const Instance& instance, absl::string_view feature) {
  return std::ranges::count(instance.missing_features, feature) > 0;
}

// Returns the first of `features` that the instance's agent lacks, or "" if it has them all.
template <typename Features>
absl::string_view FirstLacking(const Instance& instance, const Features& features) {
  for (const std::string& feature : features) {
    if (AgentLacks(instance, feature)) return feature;
  }
  return "";
}

}  // namespace berth
