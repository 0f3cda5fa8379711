#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "model/transaction.h"
#include "scheduler/scheduler.h"
#include "server/config/settings.h"
#include "server/engine/component.h"
#include "server/engine/engine_clock.h"
#include "server/engine/outbox.h"
#include "server/rpc/call.h"
#include "server/rpc/components.h"
#include "server/rpc/steps.h"
#include "storage/archive.h"
#include "storage/store.h"

namespace berth {

class Registry;

// The control plane without its threads, sockets, clock or disk, and the single writer of the
// state. Given the same seed and the same calls, it does exactly the same. It knows no feature:
// those come from the registry, as methods and components.
//
// It works in turns. A turn takes some commands, runs one slice of the scheduling loop, and appends
// what has changed to the log as one batch. Whatever the turn had to tell the world waits in the
// outbox until that batch is durable, while the next turns go on.
class Engine {
 public:
  // No new turn may begin while this many bytes of changes and replies wait for the disk.
  static constexpr size_t kMaxBacklogBytes = size_t{32} << 20;
  // Bulk work already waits while this many do. Commits are written in order, so this is about the
  // most that it can put in front of another caller's.
  static constexpr size_t kMaxBulkBacklogBytes = size_t{384} << 10;

  // Loads the state, and runs a first turn that claims the store. `outside` holds what modules need
  // from the process, such as the instance driver.
  static absl::StatusOr<std::unique_ptr<Engine>> Open(const Registry& registry, Components outside,
                                                      const Settings& settings,
                                                      const StoreReader& store, CommitLog& log,
                                                      const Random& random,
                                                      const SystemTime& system);

  ~Engine();

  void BeginTurn(const SystemTime& system);
  // Returns the time of the current or latest turn.
  absl::Time now() const { return transaction_.now(); }

  // These are the commands, for use within a turn. A call without a caller is the server's own, and
  // may do anything.
  void Submit(const Method& method, Wire wire, const google::protobuf::Message& request,
              Reply reply, const CallerPtr& caller = nullptr);
  void Deliver(StreamEvent event);
  // Takes up the subnets, the groups, the webhooks and the history's limits of new settings. It
  // changes nothing stored.
  void Reconfigure(const Settings& settings);
  // Tells each component that the engine has not listened for this long.
  void OnPause(absl::Duration pause);
  void AfterDurable(Outbox::Effect effect) { outbox_.Add(std::move(effect)); }

  // The context of the server's own calls.
  Call& call() { return call_; }
  // A component, for a command that brings it a result from outside. Requires that there is one.
  template <typename T>
  T& Get() {
    return components_.Resolve<T&>();
  }

  // Fails only if the store cannot be read, after which the engine must not be used.
  absl::Status EndTurn();

  // Says that the log has made every batch up to `sequence` durable. Call it between turns.
  void OnDurable(uint64_t sequence);

  // Returns how long it is from `system` until the next turn, if no command comes first. The result
  // is zero or less if one is due. It is up to a tenth too short while the engine's time runs slow.
  absl::Duration TimeToNextTurn(const SystemTime& system) const;
  bool backlogged() const { return backlog_bytes_ + held_reply_bytes_ >= kMaxBacklogBytes; }
  size_t backlog_bytes() const { return backlog_bytes_; }
  // Whether every call that the engine has taken has been answered.
  bool settled() const {
    return backlog_.empty() && steps_.empty() && scheduler_.admissions().size() == 0;
  }

  const State& state() const { return state_; }

 private:
  // A call whose handler may have to run again.
  struct Submission {
    const Method& method;
    Call call;
    Reply reply;
    MessagePtr page;  // What a list has found in earlier steps, with the token from which to go on.
  };

  Engine(const Registry& registry, Components outside, const Settings& settings,
         const StoreReader& store, CommitLog& log, const Random& random, const SystemTime& system);

  TableSet AllTables();
  absl::Status Load(const StoreReader& store);
  static bool ContinuesPage(Submission& submission, MessagePtr& response, bool may_continue);
  Steps::Progress Attempt(Submission& submission, const google::protobuf::Message& request);
  void Answer(Reply reply, absl::StatusOr<MessagePtr> result);
  Steps::Progress Trim();
  bool disk_is_behind() const { return backlog_bytes_ >= kMaxBulkBacklogBytes; }
  void Append(Batch batch);
  absl::Time NextTimeToStore() const;

  Settings settings_;
  CommitLog& log_;
  Random random_;
  EngineClock clock_;
  bool clock_is_off_ = false;
  const Arns arns_;
  State state_;
  Transaction transaction_{state_};
  Archive archive_;
  Outbox outbox_;
  Scheduler scheduler_;
  Components components_;
  Steps steps_{archive_.rows(), components_.Resolve<HistoryLoader*>()};
  Call call_;
  std::vector<std::unique_ptr<Component>> created_;  // In the order of their registration.
  std::vector<Interceptor*> interceptors_;
  // The attempt whose handler is running, or 0, and what that has answered.
  uint64_t running_attempt_ = 0;
  uint64_t last_attempt_ = 0;
  std::optional<absl::StatusOr<MessagePtr>> answer_;
  bool trim_awaits_disk_ = false;
  absl::Status trim_status_;

  uint64_t last_sequence_;
  std::deque<size_t> backlog_;  // The sizes of the batches that are not yet durable.
  size_t backlog_bytes_ = 0;
  size_t held_reply_bytes_ = 0;
};

}  // namespace berth
