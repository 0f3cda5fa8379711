#pragma once

#include <vector>

#include "berth/v1/compute_environment.pb.h"
#include "cli/framework/command.h"

// The flags that say which machines a new compute environment has.
namespace berth::cli {

std::vector<Parameter> ComputeResourceFlags();
Parameter MaxVcpusFlag();

// Makes the environment MANAGED if the flags name a group, instance types or a limit on vCPUs.
// Otherwise an environment without a type becomes UNMANAGED, on the hosts of --cluster.
void SetComputeResources(const Arguments& arguments, v1::CreateComputeEnvironmentRequest& request);

// "the hosts of cluster default", or "machines from group gpu, up to 256 vCPUs".
std::string FormatMachines(const v1::ComputeEnvironmentDetail& environment);

}  // namespace berth::cli
