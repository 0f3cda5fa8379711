#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "model/transaction.h"
#include "scheduler/core/delay_queue.h"
#include "server/engine/component.h"

namespace berth::definitions {

// Frees each deleted revision once no task, service, job or call can launch from it any more.
class DefinitionReaper final : public Component {
 public:
  explicit DefinitionReaper(Transaction& transaction) : transaction_(transaction) {
    transaction.changes().definition_deleted.Connect(this, &DefinitionReaper::Mark);
  }

  absl::Status Start() override;
  void AfterScheduling() override;
  absl::Time next_due() const override { return due_.next(); }

 private:
  void Mark(const Definition& definition);

  Transaction& transaction_;
  DelayQueue<std::pair<std::string, int32_t>> due_;  // By family and revision.
};

}  // namespace berth::definitions
