#pragma once

#include <optional>

#include "berth/agent/v1/messages.pb.h"
#include "model/transaction.h"
#include "storage/archive.h"

namespace berth {

// The instance that a Hello stands for, or else why its agent is sent away.
struct Registration {
  const Instance* instance = nullptr;
  agent::v1::Dismissal dismissal;
};

// What is wrong with a Hello in itself, if anything is.
std::optional<agent::v1::Dismissal> FaultOf(const agent::v1::Hello& hello);

// Why the state does not allow a Hello that Enrolment has admitted, if it does not.
absl::StatusOr<std::optional<agent::v1::Dismissal>> ConflictOf(const State& state,
                                                               const Archive& archive,
                                                               const agent::v1::Hello& hello);

// Unless there is such a conflict, records the Hello's instance as
// connected, with what the agent now says of its host.
absl::StatusOr<Registration> Register(Transaction& transaction, const Archive& archive,
                                      const agent::v1::Hello& hello);

agent::v1::Dismissal DeregisteredDismissal();

}  // namespace berth
