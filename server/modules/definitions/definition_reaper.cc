#include "server/modules/definitions/definition_reaper.h"

namespace berth::definitions {
namespace {

constexpr int kMaxPerTurn = 200;
// Nothing announces that the last user of a revision has gone, so it is looked at this often.
constexpr absl::Duration kRetry = absl::Minutes(1);

}  // namespace

absl::Status DefinitionReaper::Start() {
  for (const auto& [name, family] : transaction_.state().families()) {
    for (const Definition& definition : family) {
      if (definition.record.status() == store::v1::Definition::STATUS_DELETED) Mark(definition);
    }
  }
  return absl::OkStatus();
}

void DefinitionReaper::Mark(const Definition& definition) {
  if (definition.freed()) return;
  due_.Mark({definition.document->family(), definition.document->revision()}, transaction_.now());
}

void DefinitionReaper::AfterScheduling() {
  for (int seen = 0; seen < kMaxPerTurn; ++seen) {
    const auto name = due_.Take(transaction_.now());
    if (!name) return;
    const Definition& definition = *transaction_.state().FindDefinition(name->first, name->second);
    if (definition.live_tasks > 0 || definition.document.use_count() > 1) {
      due_.Mark(*name, transaction_.now() + kRetry);
    } else {
      transaction_.FreeDefinition(definition);
    }
  }
}

}  // namespace berth::definitions
