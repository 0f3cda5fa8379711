#include "cli/flags/environment_flags.h"

#include "base/listing.h"
#include "cli/output/format.h"

namespace berth::cli {
namespace {

// Batch requires a limit. This one is so high that only the groups' own maximums apply.
constexpr int32_t kUnlimitedVcpus = 1'000'000;

}  // namespace

Parameter MaxVcpusFlag() {
  return {.name = "--max-vcpus",
          .value = "N",
          .help = "Stop launching at this many vCPUs in all; by default only the groups limit that",
          .kind = ValueKind::kInteger};
}

std::vector<Parameter> ComputeResourceFlags() {
  return {
      {.name = "--group",
       .value = "NAME",
       .help = "Launch machines from this instance group, and do not use the hosts of --cluster",
       .excludes = {"--cluster"}},
      {.name = "--instance-type",
       .value = "TYPE",
       .help = "Launch machines from any group that has this type or family",
       .repeated = true,
       .excludes = {"--cluster"}},
      MaxVcpusFlag()};
}

void SetComputeResources(const Arguments& arguments, v1::CreateComputeEnvironmentRequest& request) {
  if (arguments.Has("--group"))
    (*request.mutable_tags())["berth:group"] = arguments.Text("--group");
  if (arguments.Has("--group") || arguments.Has("--instance-type") ||
      arguments.Has("--max-vcpus")) {
    request.set_type("MANAGED");
    v1::ComputeResource& machines = *request.mutable_compute_resources();
    if (machines.type().empty()) machines.set_type("EC2");
    for (const std::string& type : arguments.List("--instance-type"))
      machines.add_instance_types(type);
    if (machines.instance_types().empty()) machines.add_instance_types("optimal");
    if (!machines.has_maxv_cpus()) machines.set_maxv_cpus(kUnlimitedVcpus);
    if (arguments.Has("--max-vcpus")) machines.set_maxv_cpus(arguments.Integer("--max-vcpus"));
  } else if (request.type().empty() || arguments.Given("--cluster")) {
    if (request.type().empty()) request.set_type("UNMANAGED");
    (*request.mutable_tags())["berth:cluster"] =
        arguments.Has("--cluster") ? arguments.Text("--cluster") : "default";
  }
}

std::string FormatMachines(const v1::ComputeEnvironmentDetail& environment) {
  if (environment.type() != "MANAGED") {
    return "the hosts of cluster " + NameFromArn(environment.ecs_cluster_arn());
  }
  const std::vector<std::string> groups(environment.instance_groups().begin(),
                                        environment.instance_groups().end());
  const int32_t limit = environment.compute_resources().maxv_cpus();
  return absl::StrCat("machines from group", groups.size() == 1 ? " " : "s ", Listed(groups),
                      limit == kUnlimitedVcpus ? "" : ", up to " + Counted(limit, "vCPU"));
}

}  // namespace berth::cli
