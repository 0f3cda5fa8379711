#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "berth/agent/v1/messages.pb.h"
#include "model/state.h"
#include "server/engine/outbox.h"
#include "server/secrets/secret_hook.h"
#include "server/secrets/secret_store.h"

namespace berth {

// Puts the values of a task's secrets in its assignment, on the engine's thread. They come from the
// store, or else from the hook; then the assignment goes without them, and again when they are in.
//
// A failure is sent too, for the agent to act on. The server cannot tell whether a task that it
// knows as PENDING has started since, and one that has must not be stopped for a hook that is down.
class SecretCourier {
 public:
  // `hook` may be null.
  SecretCourier(const State& state, const SecretStore& store, SecretHook* hook, Outbox& outbox)
      : state_(state), store_(store), hook_(hook), outbox_(outbox) {}

  // Completes a message on its way to an instance.
  void Serve(InstanceId to, agent::v1::Assignments& assignments);

  void OnFetched(FetchedSecret fetched);

  // The tasks whose answers are all in. What is not served before DropReady is fetched anew.
  const std::vector<TaskId>& ready() const { return ready_; }
  void DropReady();

 private:
  struct Fetch {
    std::optional<absl::StatusOr<std::string>> value;
    std::vector<TaskId> waiters;
  };
  using Fetches = std::map<SecretQuery, std::shared_ptr<Fetch>>;

  void Supply(const Task& task, agent::v1::Assignment& assignment);
  absl::StatusOr<std::string> ValueOf(const Task& task, const SecretReference& reference);
  const Fetch& Ask(TaskId task, const SecretQuery& query);
  // Whether the task has asked the hook, and has had every answer.
  bool IsAnswered(TaskId task) const;

  const State& state_;
  const SecretStore& store_;
  SecretHook* const hook_;
  Outbox& outbox_;
  Fetches in_flight_;  // The hook bounds them.
  absl::flat_hash_map<TaskId, Fetches> asked_;
  std::vector<TaskId> ready_;
};

}  // namespace berth
