#pragma once

#include <span>
#include <vector>

#include "server/wires/aws/aws_service.h"

// The AWS services that Berth serves. To add one, write its descriptor in a file of its own, and
// name it here.

namespace berth {

AwsService EcsService();
AwsService BatchService();
AwsService SecretsManagerService();
AwsService SsmService();
AwsService LogsService();
AwsService Ec2Service();
AwsService StsService();

inline std::span<const AwsService> AwsServices() {
  static const auto& services = *new std::vector{
      EcsService(), BatchService(), SecretsManagerService(), SsmService(), LogsService(),
      Ec2Service(), StsService()};
  return services;
}

}  // namespace berth
