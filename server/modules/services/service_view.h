#pragma once

#include <string>

#include "berth/v1/service_deployment.pb.h"
#include "server/rpc/call.h"

// Converts services and their deployments to the API's messages.
namespace berth::services {

std::string ArnOf(const Call& call, const Service& service);
// `kind` is "service-deployment" or "service-revision".
std::string ArnOf(const Call& call, const Service& service, absl::string_view kind,
                  uint64_t deployment);

void ShowService(const Call& call, const Service& service, bool with_tags, v1::Service& out);
void ShowServiceDeployment(const Call& call, const Service& service, const Deployment& deployment,
                           v1::ServiceDeployment& out);
void ShowRevision(const Call& call, const Service& service, const Deployment& deployment,
                  v1::ServiceRevision& out);

}  // namespace berth::services
