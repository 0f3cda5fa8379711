#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "berth/agent/v1/messages.pb.h"
#include "model/state.h"
#include "server/engine/outbox.h"
#include "server/modules/agents/assignment_sender.h"
#include "server/modules/secrets/secret_hook.h"
#include "server/modules/secrets/secret_store.h"

namespace berth::secrets {

// Adds the values of a task's secrets to its assignment. It belongs to the engine's thread. A value
// comes from the secret store, or else from the hook. While the hook is working, the assignment is
// sent without its secrets, and it is sent again once they have all arrived.
//
// A failure is also sent to the agent, which decides what to do. The server cannot tell whether a
// task that it knows as PENDING has started since, and a task that has started must not be stopped
// because a hook is down.
class SecretResolver final : public Component {
 public:
  // `hook` may be null.
  SecretResolver(const State& state, const SecretStore& store, SecretHook* hook, Outbox& outbox,
                 agents::AssignmentSender& assignments);

  void OnFetched(FetchedSecret fetched);

  // Has the tasks whose answers have all arrived sent again.
  void BeforeScheduling() override;
  // Forgets those answers. If a task was not sent after all, its secrets are fetched again later.
  void AfterScheduling() override;

 private:
  struct Fetch {
    std::optional<absl::StatusOr<std::string>> value;
    std::vector<TaskId> waiters;
  };
  using Fetches = std::map<SecretQuery, std::shared_ptr<Fetch>>;

  void AttachSecrets(InstanceId to, agent::v1::Assignments& assignments);
  void AttachToTask(const Task& task, agent::v1::Assignment& assignment);
  absl::StatusOr<std::string> ValueOf(const Task& task, const SecretReference& reference);
  const Fetch& StartFetch(TaskId task, const SecretQuery& query);
  // Whether the task has started fetches from the hook, and all of them have finished.
  bool IsAnswered(TaskId task) const;

  const State& state_;
  const SecretStore& store_;
  SecretHook* const hook_;
  Outbox& outbox_;
  agents::AssignmentSender& assignments_;
  Fetches in_flight_;  // The hook bounds them.
  absl::flat_hash_map<TaskId, Fetches> fetches_by_task_;
  std::vector<TaskId> ready_;
};

}  // namespace berth::secrets
