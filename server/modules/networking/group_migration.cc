#include "server/modules/networking/group_migration.h"

#include <algorithm>

#include "base/check.h"
#include "base/log.h"
#include "server/lookup/audience.h"
#include "server/modules/networking/interfaces.h"
#include "server/modules/networking/rule_forms.h"

namespace berth::networking {
namespace {

const Repeated<std::string>& GroupsNamedBy(const store::v1::Deployment& deployment) {
  return deployment.document().network_configuration().awsvpc_configuration().security_groups();
}

}  // namespace

absl::Status GroupMigration::Start() {
  for (const auto& [cluster_name, cluster] : transaction_.state().clusters()) {
    bool has_changed = false;
    for (const auto& [name, service] : cluster->services) {
      for (int index = 0; service->active() && index < service->record.deployments_size();
           ++index) {
        if (GroupsNamedBy(service->record.deployments(index)).empty()) continue;
        store::v1::Deployment deployment = service->record.deployments(index);
        if (!Migrate(deployment)) continue;
        transaction_.UpdateService(*service, [&](store::v1::Service& record) {
          *record.mutable_deployments(index) = deployment;
        });
        has_changed = true;
      }
    }
    if (!has_changed) continue;
    std::vector<const Task*> tasks;
    for (const auto& [ordinal, task] : cluster->wanted_tasks) tasks.push_back(task);
    for (const Task* task : tasks) MigrateTask(*task);
  }
  return absl::OkStatus();
}

bool GroupMigration::Migrate(store::v1::Deployment& deployment) {
  store::v1::Launch launch;
  BERTH_CHECK(launch.ParseFromString(deployment.launch()));
  if (!launch.security_groups().empty()) return false;
  for (const std::string& id : GroupsNamedBy(deployment)) {
    if (id.empty() || std::ranges::count(launch.security_groups(), id) > 0) continue;
    EnsureGroup(id);
    launch.add_security_groups(id);
  }
  ShareWithService(transaction_, launch);
  deployment.set_launch(launch.SerializeAsString());
  return !launch.security_groups().empty();
}

void GroupMigration::EnsureGroup(const std::string& id) {
  if (transaction_.state().FindSecurityGroup(id) != nullptr) return;
  SecurityGroup group;
  group.set_id(id);
  group.set_name(id);
  group.set_description("Made by the upgrade, for a service that named it");
  group.set_vpc_id(kVpcId);
  *group.add_rules() = DefaultEgressRule(random_);
  GroupRule& inbound = *group.add_rules() = DefaultEgressRule(random_);
  inbound.mutable_filter()->set_egress(false);
  inbound.mutable_filter()->set_not_other_clusters(true);
  transaction_.PutSecurityGroup(std::move(group));
  Log(LogLevel::kWarning,
      "a service named a security group, which now exists and keeps out only other clusters",
      {{"group", id}});
}

void GroupMigration::MigrateTask(const Task& task) {
  const State& state = transaction_.state();
  store::v1::Launch record = task.task_template->Decode();
  const Service* service = state.FindCluster(record.cluster())->FindService(record.service());
  const store::v1::Deployment* deployment =
      service == nullptr ? nullptr : service->FindDeployment(record.deployment());
  if (deployment == nullptr || GroupsNamedBy(*deployment).empty()) return;
  *record.mutable_security_groups() =
      (*state.InternTaskTemplate(deployment->launch()))->record.security_groups();
  transaction_.UpdateTask(task, [&](Task& changed) {
    changed.task_template = *state.InternTaskTemplate(record.SerializeAsString());
  });
}

}  // namespace berth::networking
