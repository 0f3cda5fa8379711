// `berth instance`.

#include <algorithm>

#include "absl/strings/str_join.h"
#include "berth/v1/backup.pb.h"
#include "cli/client/api_client.h"
#include "cli/client/list_printer.h"
#include "cli/client/resources.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

using Instance = v1::ContainerInstance;

absl::StatusOr<v1::DescribeContainerInstancesResponse> DescribeAllInstances(
    ApiClient& client, const std::vector<std::string>& arns) {
  v1::DescribeContainerInstancesRequest request;
  request.add_include("TAGS");
  request.add_include("CONTAINER_INSTANCE_HEALTH");
  return client.CallForAll<v1::DescribeContainerInstancesResponse>(
      request, &v1::DescribeContainerInstancesRequest::mutable_container_instances, arns);
}

const v1::Resource& Find(const Repeated<v1::Resource>& resources, absl::string_view name) {
  for (const v1::Resource& resource : resources) {
    if (resource.name() == name) return resource;
  }
  return v1::Resource::default_instance();
}

// Returns "512/4096": how much of `resource` tasks use, and how much the instance has.
std::string UseOf(const Instance& instance, absl::string_view resource) {
  const int32_t total = Find(instance.registered_resources(), resource).integer_value();
  const int32_t free = Find(instance.remaining_resources(), resource).integer_value();
  return total == 0 ? "" : absl::StrCat(total - free, "/", total);
}

std::string GpuUseOf(const Instance& instance) {
  double used = 0;
  int in_service = 0;
  for (const v1::GpuDevice& gpu : instance.gpus()) {
    used += gpu.used();
    in_service += gpu.fault().empty() ? 1 : 0;
  }
  const int failed = instance.gpus_size() - in_service;
  if (instance.gpus().empty()) return "";
  return absl::StrCat(used, "/", in_service, failed > 0 ? absl::StrCat("+", failed, "failed") : "");
}

std::string ZoneOf(const Instance& instance) {
  for (const v1::Attribute& attribute : instance.attributes()) {
    if (attribute.name() == "ecs.availability-zone") return attribute.value();
  }
  return "";
}

// "3", or "3+2unknown".
std::string TasksOf(const Instance& instance) {
  const int unknown = instance.unknown_tasks_size();
  // The count of running tasks includes the unknown ones.
  return absl::StrCat(
      std::max(instance.running_tasks_count() - unknown, 0) + instance.pending_tasks_count(),
      unknown > 0 ? absl::StrCat("+", unknown, "unknown") : "");
}

std::string RenderUnknown(const Repeated<v1::UnknownTask>& tasks) {
  Table table({"UNKNOWN", "DEFINITION", "STATE", "CPU", "MEMORY", "GPUS", "PORTS", "ADDRESS", "JOB",
               "AGE"});
  for (const v1::UnknownTask& task : tasks) {
    const auto amount = [&](int32_t value) {
      return task.task_definition().empty() ? "?" : absl::StrCat(value);
    };
    table.Add(
        {ShortId(task.task_id()), task.task_definition(), task.stopping() ? "STOPPING" : "RUNNING",
         amount(task.cpu()), amount(task.memory_mib()), absl::StrJoin(task.gpu_ids(), ","),
         absl::StrJoin(task.ports(), ","), task.address(), task.job_id(), Age(task.started_at())});
  }
  return table.Render();
}

CommandResult ListInstances(const Arguments& arguments) {
  ApiClient client(arguments);
  v1::ListContainerInstancesRequest request;
  request.set_filter(arguments.Text("--filter"));
  ListPrinter printer(
      arguments, v1::DescribeContainerInstancesResponse(),
      {"ID", "HOST", "STATUS", "ZONE", "TASKS", "CPU", "MEMORY", "GPUS", "ENIS", "AGE"});
  bool has_any = false;
  std::vector<std::string> notes;
  const auto print = [&](const std::vector<std::string>& arns) -> absl::Status {
    ASSIGN_OR_RETURN(const auto page, DescribeAllInstances(client, arns));
    for (const Instance& instance : page.container_instances()) {
      printer.AddRow({ShortId(instance.container_instance_arn()), instance.ec2_instance_id(),
                      DisplayState(instance), ZoneOf(instance), TasksOf(instance),
                      UseOf(instance, "CPU"), UseOf(instance, "MEMORY"), GpuUseOf(instance),
                      UseOf(instance, "ENI"), Age(instance.registered_at())});
      if (instance.set_aside())
        notes.push_back(instance.ec2_instance_id() + ": " + instance.status_reason());
      has_any = true;
    }
    printer.AddPage(page);
    return OutputStatus();
  };
  RETURN_IF_ERROR(client.ForEachPage(
      request, &v1::ListContainerInstancesResponse::container_instance_arns, print));
  printer.Finish();
  if (arguments.Text("--output") == "json") return kSuccess;
  for (const std::string& note : notes) PrintNote(note);
  if (!has_any && !arguments.Has("--filter")) {
    PrintNote("No instances. `berth agent` adds a host, and `berth fleet` simulates some.");
  }
  return kSuccess;
}

std::string DeadlineOf(const v1::Drain& drain) {
  if (!drain.has_deadline() || drain.has_completed_at()) return "";
  return absl::StrCat(LocalTime(drain.deadline()), ", then ", drain.on_deadline());
}

std::string RenderInstance(const Instance& instance) {
  const auto used = [&](const char* resource, const char* unit) {
    const std::string use = UseOf(instance, resource);
    return use.empty() ? "" : absl::StrCat(use, " ", unit, " used");
  };
  const auto taken = [&](const char* ports) {
    return absl::StrJoin(Find(instance.remaining_resources(), ports).string_set_value(), " ");
  };
  Table fields;
  fields.AddField("Instance", NameFromArn(instance.container_instance_arn()));
  fields.AddField("ARN", instance.container_instance_arn());
  fields.AddField("Host", instance.ec2_instance_id());
  fields.AddField("Address", instance.address());
  fields.AddField("Provider", instance.capacity_provider_name());
  fields.AddField("Status", DisplayState(instance));
  fields.AddField("Reason", instance.status_reason());
  fields.AddField("Next trial", LocalTime(instance.next_trial_at()));
  fields.AddField("Cordoned", instance.cordoned() ? "yes" : "");
  fields.AddField("Interrupted", instance.drain().interrupted() ? "yes" : "");
  fields.AddField("Drain began", LocalTime(instance.drain().started_at()));
  fields.AddField("Drain deadline", DeadlineOf(instance.drain()));
  fields.AddField("Drain completed", LocalTime(instance.drain().completed_at()));
  fields.AddField("Registered", LocalTime(instance.registered_at()));
  fields.AddField("Lost", LocalTime(instance.lost_at()));
  fields.AddField("Agent", instance.version_info().agent_version());
  fields.AddField("Engine", instance.version_info().docker_version());
  fields.AddField("Tasks", absl::StrCat(instance.running_tasks_count(), " running, ",
                                        instance.pending_tasks_count(), " starting"));
  fields.AddField("CPU", used("CPU", "units"));
  fields.AddField("Memory", used("MEMORY", "MiB"));
  fields.AddField("ENIs", used("ENI", "slots"));
  fields.AddField("TCP ports taken", taken("PORTS"));
  fields.AddField("UDP ports taken", taken("PORTS_UDP"));
  fields.AddField("Tags", FormatTags(instance.tags()));
  std::string text = fields.RenderWrapped();
  if (!instance.unknown_tasks().empty()) text += "\n" + RenderUnknown(instance.unknown_tasks());

  Table gpus({"GPU", "MODEL", "MEMORY", "USED", "FAULT"});
  for (const v1::GpuDevice& gpu : instance.gpus()) {
    gpus.Add({gpu.id(), gpu.model(), absl::StrCat(gpu.memory_mib(), " MiB"),
              FormatAmount(gpu.used()), gpu.fault()});
  }
  if (!instance.gpus().empty()) text += "\n" + gpus.Render();
  Table attributes({"ATTRIBUTE", "VALUE"});
  for (const v1::Attribute& attribute : instance.attributes()) {
    attributes.Add({attribute.name(), attribute.value()});
  }
  return text + "\n" + attributes.Render();
}

CommandResult ShowInstance(const Arguments& arguments) {
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const auto arns, client.ResolveInstances(arguments.List("INSTANCE")));
  ASSIGN_OR_RETURN(const auto response, DescribeAllInstances(client, arns));
  if (!PrintIfJson(arguments, response)) {
    Print(
        absl::StrJoin(response.container_instances(), "\n",
                      [](std::string* out, const Instance& one) { *out += RenderInstance(one); }));
  }
  return ReportFailures(response.failures());
}

CommandResult DeregisterInstance(const Arguments& arguments) {
  ApiClient client(arguments);
  v1::DeregisterContainerInstanceRequest request;
  ASSIGN_OR_RETURN(*request.mutable_container_instance(),
                   client.ResolveInstance(arguments.Text("INSTANCE")));
  request.set_force(arguments.Has("--force"));
  ASSIGN_OR_RETURN(const auto response,
                   client.Call<v1::DeregisterContainerInstanceResponse>(request));
  if (!PrintIfJson(arguments, response)) {
    PrintLine("Deregistered ", Title(response.container_instance()), ".");
  }
  return kSuccess;
}

template <typename Request, typename Response>
CommandResult ChangeAttributes(const Arguments& arguments) {
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const std::string arn, client.ResolveInstance(arguments.Text("INSTANCE")));
  Request request;
  for (const auto& [name, value] : arguments.Pairs("ATTRIBUTE")) {
    v1::Attribute& attribute = *request.add_attributes();
    attribute.set_name(name);
    attribute.set_value(value);
    attribute.set_target_type("container-instance");
    attribute.set_target_id(arn);
  }
  ASSIGN_OR_RETURN(const auto response, client.Call<Response>(request));
  if (!PrintIfJson(arguments, response)) {
    PrintLine(std::is_same_v<Request, v1::PutAttributesRequest> ? "Set " : "Removed ",
              Counted(response.attributes_size(), "attribute"), ".");
  }
  return kSuccess;
}

CommandResult ClearGpu(const Arguments& arguments) {
  ApiClient client(arguments);
  v1::ClearGpuFaultRequest request;
  ASSIGN_OR_RETURN(*request.mutable_container_instance(),
                   client.ResolveInstance(arguments.Text("INSTANCE")));
  request.set_gpu_id(arguments.Text("GPU"));
  ASSIGN_OR_RETURN(const auto response, client.Call<v1::ClearGpuFaultResponse>(request));
  if (!PrintIfJson(arguments, response)) {
    PrintLine(request.gpu_id(), " on ", response.container_instance().ec2_instance_id(),
              " is in service.");
  }
  return kSuccess;
}

CommandResult StopUnknown(const Arguments& arguments) {
  if (arguments.Has("--all") == arguments.Has("TASK")) {
    return absl::InvalidArgumentError("give either the ids of some unknown tasks, or --all");
  }
  ApiClient client(arguments);
  v1::StopUnknownTasksRequest request;
  ASSIGN_OR_RETURN(*request.mutable_container_instance(),
                   client.ResolveInstance(arguments.Text("INSTANCE")));
  request.set_all(arguments.Has("--all"));
  for (const std::string& task : arguments.List("TASK")) request.add_tasks(task);
  ASSIGN_OR_RETURN(const auto response, client.Call<v1::StopUnknownTasksResponse>(request));
  if (!PrintIfJson(arguments, response))
    PrintLine("Stopping ", Counted(response.tasks_size(), "unknown task"), ".");
  return kSuccess;
}

Command StopUnknownCommand() {
  return {
      .name = "stop-unknown",
      .summary =
          "Stop tasks that run on a host but that the server has no record of, as after a restore",
      .parameters = ClientParameters(
          {InstanceOperand(),
           {.name = "TASK", .help = "An id from `berth instance describe`", .repeated = true},
           {.name = "--all", .help = "All of the instance's unknown tasks"}}),
      .examples = {"berth instance stop-unknown gpu-host-3 7f3a91c2",
                   "berth instance stop-unknown gpu-host-3 --all"},
      .run = StopUnknown};
}

}  // namespace

Command InstanceCommands() {
  const Parameter instance = InstanceOperand();
  Parameter instances = instance;
  instances.repeated = true;
  const auto attributes = [](const char* help) {
    return Parameter{.name = "ATTRIBUTE", .help = help, .required = true, .repeated = true};
  };
  return {
      .name = "instance",
      .summary = "List and manage the hosts of a cluster",
      .subcommands = {
          {.name = "list",
           .summary = "List instances, with their used and total resources",
           .parameters = ClientParameters({{.name = "--filter",
                                            .value = "EXPRESSION",
                                            .help = "A test in the cluster query language"}}),
           .examples = {"berth instance list",
                        "berth instance list --filter 'attribute:rack in [11, 12]'"},
           .run = ListInstances},
          {.name = "describe",
           .summary = "Show instances, with their GPUs and attributes",
           .parameters = ClientParameters({instances}),
           .examples = {"berth instance describe gpu-host-3"},
           .run = ShowInstance},
          DrainCommand(),
          ActivateCommand(),
          CordonCommand(),
          UncordonCommand(),
          StopUnknownCommand(),
          {.name = "deregister",
           .summary = "Remove an instance from its cluster; its agent exits",
           .parameters = ClientParameters(
               {instance, {.name = "--force", .help = "Even if it has tasks, which are stopped"}}),
           .examples = {"berth instance deregister gpu-host-3 --force"},
           .run = DeregisterInstance},
          {.name = "set-attribute",
           .summary = "Set attributes that placement constraints can test",
           .parameters = ClientParameters({instance, attributes("NAME=VALUE, or only NAME")}),
           .examples = {"berth instance set-attribute gpu-host-3 rack=12 ssd"},
           .run = ChangeAttributes<v1::PutAttributesRequest, v1::PutAttributesResponse>},
          {.name = "unset-attribute",
           .summary = "Remove attributes",
           .parameters = ClientParameters({instance, attributes("An attribute's name")}),
           .examples = {"berth instance unset-attribute gpu-host-3 rack"},
           .run = ChangeAttributes<v1::DeleteAttributesRequest, v1::DeleteAttributesResponse>},
          {.name = "clear-gpu",
           .summary = "Put a failed GPU back into service",
           .parameters = ClientParameters({instance,
                                           {.name = "GPU",
                                            .help = "Its id, from `berth instance describe`",
                                            .required = true}}),
           .examples = {"berth instance clear-gpu gpu-host-3 GPU-5c1e09f2"},
           .run = ClearGpu}}};
}

}  // namespace berth::cli
