#include "model/agent_needs.h"

#include "protocol/agent_features.h"

namespace berth {
bool UsesOwnLogs(const v1::LogConfiguration& logs) {
  return logs.log_driver() == "awslogs" || logs.log_driver() == "awsfirelens";
}

bool NeedsSecrets(const v1::TaskDefinition& definition) {
  return std::ranges::any_of(definition.container_definitions(), [](const auto& container) {
    const v1::LogConfiguration& logs = container.log_configuration();
    return !container.secrets().empty() || container.has_repository_credentials() ||
           (!logs.secret_options().empty() && !UsesOwnLogs(logs));
  });
}

void AddAgentNeeds(const v1::TaskDefinition& definition, store::v1::Shape& shape) {
  if (NeedsSecrets(definition)) {
    shape.add_agent_features(std::string(kSecretsFeature));
  }
}

}  // namespace berth
