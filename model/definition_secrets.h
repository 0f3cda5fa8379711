#pragma once

#include "berth/v1/task_definition.pb.h"

// These functions say which of the secrets that a task definition refers to are really used.
namespace berth {

// Whether Berth serves this log driver from the host's own logs, and so ignores its options.
bool UsesOwnLogs(const v1::LogConfiguration& logs);

// Whether the agent must be sent any secret before it can create the definition's containers.
bool NeedsSecrets(const v1::TaskDefinition& definition);

}  // namespace berth
