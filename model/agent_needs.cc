#include "model/agent_needs.h"

#include "base/agent_features.h"

namespace berth {
namespace {

bool NeedsSecrets(const v1::ContainerDefinition& container) {
  const v1::LogConfiguration& logs = container.log_configuration();
  // The host's own logs stand in for these two drivers, and need none.
  const bool own_logs = logs.log_driver() == "awslogs" || logs.log_driver() == "awsfirelens";
  return !container.secrets().empty() || container.has_repository_credentials() ||
         (!logs.secret_options().empty() && !own_logs);
}

}  // namespace

void AddAgentNeeds(const v1::TaskDefinition& definition, store::v1::Shape& shape) {
  if (std::ranges::any_of(definition.container_definitions(), NeedsSecrets)) {
    shape.add_agent_features(std::string(kSecretsFeature));
  }
}

}  // namespace berth
