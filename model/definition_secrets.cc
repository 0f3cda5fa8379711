#include "model/definition_secrets.h"

#include <algorithm>

namespace berth {

bool UsesOwnLogs(const v1::LogConfiguration& logs) { return logs.log_driver() == "awslogs"; }

bool NeedsSecrets(const v1::TaskDefinition& definition) {
  return std::ranges::any_of(definition.container_definitions(), [](const auto& container) {
    const v1::LogConfiguration& logs = container.log_configuration();
    return !container.secrets().empty() || container.has_repository_credentials() ||
           (!logs.secret_options().empty() && !UsesOwnLogs(logs));
  });
}

}  // namespace berth
