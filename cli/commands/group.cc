// `berth group`.

#include "absl/strings/str_join.h"
#include "berth/v1/instance_group.pb.h"
#include "cli/client/api_client.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

std::string GroupState(const v1::InstanceGroup& group) {
  if (group.driver().empty()) return "UNCONFIGURED";
  if (!group.launch_failures().empty() || !group.driver_failure().empty()) return "FAILING";
  const auto attached = [](const v1::MachinePool& pool) { return !pool.cluster().empty(); };
  if (group.size() == 0 && std::ranges::none_of(group.pools(), attached)) return "UNUSED";
  int32_t needed = 0;
  int32_t moving = 0;
  for (const v1::MachinePool& pool : group.pools()) {
    needed += pool.needed();
    moving += pool.coming() + pool.leaving();
  }
  if (needed > group.max() && group.size() >= group.max()) return "AT_MAX";
  return moving > 0 ? "SCALING" : "STEADY";
}

// Returns "m5.large", or "m5.large+2" if the group has two more types.
std::string TypesOf(const v1::InstanceGroup& group) {
  if (group.types().empty()) return "";
  return absl::StrCat(group.types(0).name(),
                      group.types_size() > 1 ? absl::StrCat("+", group.types_size() - 1) : "");
}

CommandResult ListGroups(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const auto response,
                   ApiClient(arguments).AllPages<v1::ListInstanceGroupsResponse>(
                       v1::ListInstanceGroupsRequest()));
  if (PrintIfJson(arguments, response)) return kSuccess;
  Table table(
      {"NAME", "STATUS", "DRIVER", "TYPES", "ZONES", "SIZE", "TARGET", "MIN", "MAX", "PROVIDERS"});
  for (const v1::InstanceGroup& group : response.groups()) {
    table.Add({group.name(), GroupState(group), group.driver(), TypesOf(group),
               absl::StrJoin(group.zones(), ","), WithCommas(group.size()),
               WithCommas(group.target()), WithCommas(group.min()), WithCommas(group.max()),
               absl::StrJoin(group.pools(), ",", [](std::string* out, const v1::MachinePool& pool) {
                 *out += pool.capacity_provider();
               })});
  }
  Print(table.Render());
  if (response.groups().empty()) {
    PrintNote("No groups. They are declared under instanceGroups in the server's --config file.");
  }
  return kSuccess;
}

std::string TextOf(const v1::LaunchFailure& failure) {
  return absl::StrCat(Counted(failure.rounds(), "time"), failure.type().empty() ? "" : " for ",
                      failure.type(), failure.zone().empty() ? "" : " in ", failure.zone(),
                      ", last ", Age(failure.at()), " ago: ", failure.reason());
}

std::string RenderGroupFields(const v1::InstanceGroup& group) {
  Table fields;
  fields.AddField("Group", group.name());
  fields.AddField("Status", GroupState(group));
  if (group.driver().empty()) {
    fields.AddField("Warning", "The config no longer has it, so its machines are left alone.");
    return fields.RenderWrapped();
  }
  fields.AddField("Driver", group.driver());
  fields.AddField("Zones", absl::StrJoin(group.zones(), ", "));
  fields.AddField("Size", absl::StrCat(WithCommas(group.size()), ", within ",
                                       WithCommas(group.min()), " to ", WithCommas(group.max())));
  fields.AddField("Join timeout", ShortDuration(absl::Seconds(group.join_timeout_seconds())));
  fields.AddField("Idle time", ShortDuration(absl::Seconds(group.idle_seconds())));
  fields.AddField("Consolidates", group.consolidate() ? "yes" : "");
  for (const v1::MachinePool& pool : group.pools()) {
    fields.AddField("Provider",
                    absl::StrCat(pool.capacity_provider(),
                                 pool.cluster().empty() ? ", in no cluster" : ", in cluster ",
                                 pool.cluster(), ": ", FormatMachines(pool)));
  }
  fields.AddField("Listed", LocalTime(group.listed_at()));
  fields.AddField("Driver failed", group.driver_failure());
  for (const v1::LaunchFailure& failure : group.launch_failures()) {
    fields.AddField("Launch failed", TextOf(failure));
  }
  if (group.stray_count() > 0) {
    fields.AddField("Strays", absl::StrCat(WithCommas(group.stray_count()),
                                           " that Berth did not launch, and leaves alone: ",
                                           absl::StrJoin(group.strays(), ", ")));
  }
  return fields.RenderWrapped();
}

std::string RenderTypes(const v1::InstanceGroup& group) {
  Table table({"TYPE", "FIGURES", "CPU", "MEMORY", "GPUS", "ENIS", "PRICE"});
  for (const v1::MachineType& type : group.types()) {
    const auto add = [&](const char* source, const v1::MachineResources& has) {
      table.Add({type.name(), source, WithCommas(has.cpu()), WithCommas(has.memory_mib()),
                 WithCommas(has.gpus()), WithCommas(has.enis()),
                 type.price() > 0 ? absl::StrCat(type.price()) : ""});
    };
    add("declared", type.declared());
    if (type.has_registered()) add("registered", type.registered());
  }
  return group.types().empty() ? "" : "\n" + table.Render();
}

std::string RenderMachines(const Repeated<v1::GroupMachine>& machines) {
  Table table({"MACHINE", "PHASE", "FOR", "TYPE", "ZONE", "INSTANCE", "IDLE", "AGE", "REASON"});
  for (const v1::GroupMachine& machine : machines) {
    table.Add({machine.id(), machine.phase(), Age(machine.phase_at()), machine.type(),
               machine.zone(), ShortId(machine.container_instance_arn()), Age(machine.idle_at()),
               Age(machine.created_at()), machine.reason()});
  }
  return machines.empty() ? "" : "\n" + table.Render();
}

CommandResult ShowGroup(const Arguments& arguments) {
  ApiClient client(arguments);
  v1::DescribeInstanceGroupRequest request;
  request.set_group(arguments.Text("GROUP"));
  // Every page repeats the group. Merging the copies would duplicate its lists.
  ASSIGN_OR_RETURN(const auto response,
                   client.AllPages<v1::DescribeInstanceGroupResponse>(
                       request, [](v1::DescribeInstanceGroupResponse& all) { all.clear_group(); }));
  if (!PrintIfJson(arguments, response)) {
    Print(RenderGroupFields(response.group()) + RenderTypes(response.group()) +
          RenderMachines(response.machines()));
  }
  return kSuccess;
}

CommandResult Reset(const Arguments& arguments) {
  v1::ResetInstanceGroupRequest request;
  request.set_group(arguments.Text("GROUP"));
  ASSIGN_OR_RETURN(const auto response,
                   ApiClient(arguments).Call<v1::ResetInstanceGroupResponse>(request));
  if (!PrintIfJson(arguments, response)) {
    PrintLine("Group ", request.group(),
              " was reset to its configured sizes, and may launch machines at once.");
  }
  return kSuccess;
}

}  // namespace

Command GroupCommands() {
  const Parameter group{.name = "GROUP", .help = "An instance group's name", .required = true};
  return {
      .name = "group",
      .summary = "See the instance groups of the server's config, and their machines",
      .subcommands = {
          {.name = "list",
           .summary = "List the groups, with their sizes",
           .parameters = ClientParameters(),
           .examples = {"berth group list"},
           .run = ListGroups},
          {.name = "describe",
           .summary = "Show a group's types, machines and failures",
           .parameters = ClientParameters({group}),
           .examples = {"berth group describe gpu"},
           .run = ShowGroup},
          {.name = "reset",
           .summary = "Forget a group's failed launches, and the sizes that its machines reported",
           .details = "Use it after fixing the driver or the machines' image.",
           .parameters = ClientParameters({group}),
           .examples = {"berth group reset gpu"},
           .run = Reset}}};
}

}  // namespace berth::cli
