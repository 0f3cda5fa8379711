#pragma once

#include "berth/v1/service.pb.h"
#include "cli/client/api_client.h"

namespace berth::cli {

// Waits until the deployment that is primary in `service` has succeeded or failed, ignoring later
// deployments. It returns kSuccess only if that deployment succeeds, and not if the service is
// stable again after a rollback.
CommandResult WaitForDeployment(const Arguments& arguments, ApiClient& client,
                                const v1::Service& service);

}  // namespace berth::cli
