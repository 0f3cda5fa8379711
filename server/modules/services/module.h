#pragma once

#include "berth/v1/service.pb.h"
#include "berth/v1/service_deployment.pb.h"
#include "server/engine/registry.h"

// Services, their deployments and their revisions.
namespace berth::services {

void Register(Registry& registry);

// services.cc
BERTH_HANDLER(CreateService);
BERTH_HANDLER(UpdateService);
BERTH_HANDLER(DeleteService);
BERTH_HANDLER(DescribeServices);
BERTH_HANDLER(ListServices);

// service_deployments.cc
BERTH_HANDLER(ListServiceDeployments);
BERTH_HANDLER(DescribeServiceDeployments);
BERTH_HANDLER(DescribeServiceRevisions);

}  // namespace berth::services
