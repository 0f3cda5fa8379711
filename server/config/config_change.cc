#include "server/config/config_change.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"

namespace berth {
namespace {

using config::v1::InstanceGroup;
using config::v1::ServerConfig;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::RepeatedPtrField;
using google::protobuf::util::MessageDifferencer;

constexpr std::array kReloadedLists{
    ServerConfig::kSubnetsFieldNumber, ServerConfig::kVolumesFieldNumber,
    ServerConfig::kInstanceGroupsFieldNumber, ServerConfig::kInstanceTypesFieldNumber,
    ServerConfig::kWebhooksFieldNumber};
constexpr std::array kReloadedValues{
    ServerConfig::kHistoryDaysFieldNumber,  ServerConfig::kHistoryMaxMibFieldNumber,
    ServerConfig::kEventsMaxMibFieldNumber, ServerConfig::kLogTailsMaxMibFieldNumber,
    ServerConfig::kLogAddressesFieldNumber, ServerConfig::kLogsFieldNumber};

// Returns `in_force` with the wanted value of each setting that can be reloaded.
ServerConfig WithReloadedSettings(ServerConfig in_force, ServerConfig wanted) {
  std::vector<const FieldDescriptor*> fields;
  for (const int number : kReloadedLists) {
    fields.push_back(ServerConfig::descriptor()->FindFieldByNumber(number));
  }
  for (const int number : kReloadedValues) {
    fields.push_back(ServerConfig::descriptor()->FindFieldByNumber(number));
  }
  // The limits of the log store are reloaded, but not where it is.
  if (in_force.has_logs() || wanted.has_logs()) {
    config::v1::Logs& logs = *wanted.mutable_logs();
    logs.set_folder(in_force.logs().folder());
    logs.clear_bucket();
    if (in_force.logs().has_bucket()) *logs.mutable_bucket() = in_force.logs().bucket();
  }
  ServerConfig::GetReflection()->SwapFields(&in_force, &wanted, fields);
  return in_force;
}

bool Differs(const Message& first, const Message& second, const FieldDescriptor* field) {
  return !MessageDifferencer().CompareWithFields(first, second, {field}, {field});
}

// Adds the name of each setting that differs, and goes into sections such as `access`.
void NameDifferences(const Message& first, const Message& second, const std::string& section,
                     std::vector<std::string>& names) {
  for (int index = 0; index < first.GetDescriptor()->field_count(); ++index) {
    const FieldDescriptor* field = first.GetDescriptor()->field(index);
    if (!Differs(first, second, field)) continue;
    if (field->is_repeated() || field->message_type() == nullptr) {
      names.push_back(section + field->json_name());
    } else {
      NameDifferences(first.GetReflection()->GetMessage(first, field),
                      second.GetReflection()->GetMessage(second, field),
                      section + field->json_name() + ".", names);
    }
  }
}

template <typename Item>
void CompareLists(absl::string_view noun, const RepeatedPtrField<Item>& before,
                  const RepeatedPtrField<Item>& after, const std::string& (Item::*name)() const,
                  std::vector<std::string>& changes) {
  for (const Item& item : after) {
    const auto old = std::ranges::find(before, (item.*name)(), name);
    if (old != before.end() && MessageDifferencer::Equals(*old, item)) continue;
    changes.push_back(
        absl::StrCat(noun, " ", (item.*name)(), old == before.end() ? " added" : " changed"));
  }
  for (const Item& item : before) {
    if (std::ranges::count(after, (item.*name)(), name) > 0) continue;
    changes.push_back(absl::StrCat(noun, " ", (item.*name)(), " removed"));
  }
}

std::vector<std::string> DescribeReloaded(const ServerConfig& before, const ServerConfig& after) {
  std::vector<std::string> changes;
  CompareLists("subnet", before.subnets(), after.subnets(), &config::v1::Subnet::id, changes);
  CompareLists("volume", before.volumes(), after.volumes(), &config::v1::NamedVolume::name,
               changes);
  CompareLists("group", before.instance_groups(), after.instance_groups(), &InstanceGroup::name,
               changes);
  CompareLists("instance type", before.instance_types(), after.instance_types(),
               &config::v1::InstanceType::name, changes);
  CompareLists("webhook", before.webhooks(), after.webhooks(), &config::v1::Webhook::name, changes);
  for (const int number : kReloadedValues) {
    const FieldDescriptor* field = ServerConfig::descriptor()->FindFieldByNumber(number);
    if (Differs(before, after, field)) changes.push_back(field->json_name() + " changed");
  }
  return changes;
}

// Whether the subnets have a place for the task where it is. A task that has a network local to
// its host needs none, but its service would need one for the task's replacement.
bool HasPlaceIn(const Subnets& subnets, const Task& task) {
  const Interface& interface = *task.placement->interface;
  if (interface.host_local) {
    return subnets.all().empty() || !task.task_template->in_service() ||
           std::ranges::any_of(task.task_template->record.shape().subnets(),
                               [&](const std::string& id) { return subnets.Find(id) != nullptr; });
  }
  const Subnet* subnet = subnets.Find(interface.subnet_id);
  return subnet != nullptr && interface.address >= subnet->addresses.range().first_usable() &&
         interface.address <= subnet->addresses.range().last_usable() &&
         (subnet->zone.empty() || subnet->zone == task.placement->host->zone);
}

absl::Status CheckSubnetsKeepTasks(const State& state, const Subnets& subnets) {
  for (const auto& [id, task] : state.tasks()) {
    if (!task->holds_resources() || !task->placement->interface) continue;
    if (HasPlaceIn(subnets, *task) || !HasPlaceIn(state.subnets(), *task)) continue;
    const Interface& interface = *task->placement->interface;
    return absl::FailedPreconditionError(absl::StrCat(
        "subnets: task ", id.Short(), " of cluster ", task->cluster(), " runs at ",
        FormatIpv4(interface.address), " in subnet ", Quote(interface.subnet_id),
        ", and the new config has no place for it; keep that subnet until its tasks have stopped"));
  }
  return absl::OkStatus();
}

// Whether both groups' drivers manage the same machines. A new command is taken to be a new version
// of the same program.
bool ManageSameMachines(const InstanceGroup& before, const InstanceGroup& after) {
  const auto scaling_group = [](const InstanceGroup& group) {
    return group.aws().auto_scaling_group().empty() ? group.name()
                                                    : group.aws().auto_scaling_group();
  };
  return before.driver() == after.driver() && scaling_group(before) == scaling_group(after) &&
         before.aws().region() == after.aws().region();
}

absl::Status CheckProvidersKeepGroups(const State& state, const ServerConfig& before,
                                      const ServerConfig& after) {
  const auto has = [](const ServerConfig& config, const std::string& group) {
    return std::ranges::count(config.instance_groups(), group, &InstanceGroup::name) > 0;
  };
  for (const auto& [name, provider] : state.providers()) {
    if (!provider.active() || !has(before, provider.group()) || has(after, provider.group()))
      continue;
    const bool owned = !provider.owner().empty();
    return absl::FailedPreconditionError(absl::StrCat(
        "instanceGroups: group ", provider.group(), " is used by ",
        owned ? "compute environment " + provider.owner() : "capacity provider " + name,
        ", which could launch nothing from it if it were removed; first ",
        owned ? "update the environment to choose other groups, or delete it"
              : "detach and delete the provider"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ConfigChange> ConfigChange::Between(const ServerConfig& in_force,
                                                   const ServerConfig& wanted) {
  RETURN_IF_ERROR(Settings::FromConfig(wanted).status());
  ConfigChange change{.before = in_force, .after = WithReloadedSettings(in_force, wanted)};
  ASSIGN_OR_RETURN(change.settings, Settings::FromConfig(change.after));
  change.reloaded = DescribeReloaded(change.before, change.after);
  NameDifferences(change.after, wanted, "", change.need_restart);
  return change;
}

absl::Status ConfigChange::CheckStrandsNothing(const State& state) const {
  for (const InstanceGroup& old : before.instance_groups()) {
    const Group* group = state.FindGroup(old.name());
    if (group == nullptr || group->machines.empty()) continue;
    const auto kept = std::ranges::find(after.instance_groups(), old.name(), &InstanceGroup::name);
    const bool removed = kept == after.instance_groups().end();
    if (!removed && ManageSameMachines(old, *kept)) continue;
    return absl::FailedPreconditionError(absl::StrCat(
        "instanceGroups: group ", old.name(), " has ",
        Counted(std::ssize(group->machines), "machine"), ", which nothing would terminate if it ",
        removed ? "were removed" : "had another driver, Auto Scaling group or region",
        "; keep it as it is until it has none, which detaching its provider brings about"));
  }
  RETURN_IF_ERROR(CheckProvidersKeepGroups(state, before, after));
  return CheckSubnetsKeepTasks(state, settings.subnets);
}

}  // namespace berth
