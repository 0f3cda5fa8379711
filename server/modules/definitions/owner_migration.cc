#include "server/modules/definitions/owner_migration.h"

#include "model/work_in_use.h"
#include "server/lookup/audience.h"

namespace berth::definitions {

absl::Status OwnerMigration::Start() {
  const State& state = transaction_.state();
  for (const auto& entry : std::exchange(owners_, {})) {
    transaction_.Erase(kFamilyOwnerTable, entry.first);
    const auto family = state.families().find(entry.first);
    if (family == state.families().end()) continue;
    for (const Definition& definition : family->second) {
      if (definition.record.has_ownership()) continue;
      transaction_.UpdateDefinition(definition, [&](store::v1::Definition& record) {
        *record.mutable_ownership()->mutable_owners() = entry.second.clusters();
      });
    }
  }
  for (const auto& [name, cluster] : state.clusters()) {
    ForEachDeployment(state, *cluster, [&](const Service&, const TaskTemplate& deployment) {
      ShareWithService(transaction_, deployment.record);
    });
  }
  return absl::OkStatus();
}

}  // namespace berth::definitions
