#pragma once

#include "model/transaction.h"
#include "server/engine/component.h"

namespace berth::networking {

// Migrates the services of Berth 0.1.0, which could name security groups that did not exist. Each
// such group is made, with rules that allow what a task without any group may do, and the service's
// deployments and tasks join it. So the service goes on working until somebody narrows the rules.
class GroupMigration final : public Component {
 public:
  GroupMigration(Transaction& transaction, Random& random)
      : transaction_(transaction), random_(random) {}

  absl::Status Start() override;

 private:
  // Returns whether it changed the deployment.
  bool Migrate(store::v1::Deployment& deployment);
  void EnsureGroup(const std::string& id);
  void MigrateTask(const Task& task);

  Transaction& transaction_;
  Random& random_;
};

}  // namespace berth::networking
