#pragma once

#include <cstdint>
#include <deque>
#include <memory>

#include "absl/status/statusor.h"
#include "model/transaction.h"
#include "scheduler/scheduler.h"
#include "server/config/settings.h"
#include "server/drivers/instance_driver.h"
#include "server/engine/outbox.h"
#include "server/modules/agents/agent_hub.h"
#include "server/modules/discovery/endpoint_directory.h"
#include "server/modules/discovery/endpoint_watchers.h"
#include "server/modules/events/event_watchers.h"
#include "server/modules/logs/log_relay.h"
#include "server/rpc/call.h"
#include "storage/archive.h"
#include "storage/store.h"

namespace berth {

struct FetchedSecret;
class ExecRelay;

// The control plane without its threads, sockets, clock or disk: the single writer of the state.
// Given the same seed and the same calls, it does exactly the same.
//
// It works in turns. A turn takes some commands, runs one slice of the scheduling loop, and appends
// what has changed to the log as one batch. Whatever the turn had to tell the world waits until
// that batch is durable, while the next turns go on.
class Engine {
 public:
  // While this much waits for the disk, in changes and in replies, no new turn may begin.
  static constexpr size_t kMaxBacklogBytes = size_t{32} << 20;

  // Loads the state, and runs a first turn that claims the store.
  static absl::StatusOr<std::unique_ptr<Engine>> Open(const Settings& settings,
                                                      const StoreReader& store, CommitLog& log,
                                                      InstanceDriver& driver, const Random& random,
                                                      absl::Time now);

  ~Engine();

  void BeginTurn(absl::Time now) { transaction_.Begin(now); }

  // Commands, for use within a turn. One without a caller is the server's own, and may do anything.
  void Submit(const Method& method, Wire wire, const google::protobuf::Message& request,
              Reply reply, const CallerPtr& caller = nullptr);
  void Deliver(StreamEvent event);
  void OnDriverResult(const DriverResult& result) { scheduler_.scaler().OnResult(result); }
  void ExcuseSilence(absl::Duration pause) { agents_.ExcuseSilence(pause); }
  void OnSecretFetched(FetchedSecret fetched);
  void AfterDurable(Outbox::Effect effect) { outbox_.Add(std::move(effect)); }
  Call& call() { return call_; }

  // Fails only if the store cannot be read, after which the engine must not be used.
  absl::Status EndTurn();

  // The log has made every batch up to `sequence` durable. Call it between turns.
  void OnDurable(uint64_t sequence);

  // When the next turn is due, if no command comes first.
  absl::Time next_turn() const;
  bool backlogged() const { return backlog_bytes_ + held_reply_bytes_ >= kMaxBacklogBytes; }
  size_t backlog_bytes() const { return backlog_bytes_; }
  // Whether every call that it has taken has been answered.
  bool settled() const { return backlog_.empty() && scheduler_.admissions().size() == 0; }

  const State& state() const { return state_; }
  std::shared_ptr<const EndpointSnapshot> endpoints() const { return directory_.snapshot(); }
  // Passes on the events of StreamBackup, once their caller has been checked.
  void ServeBackups(StreamEndpoint& backups) { backups_ = &backups; }
  void AddObserver(StateObserver& observer) { transaction_.AddObserver(observer); }

 private:
  Engine(const Settings& settings, const StoreReader& store, CommitLog& log, InstanceDriver& driver,
         const Random& random);

  absl::Status Load(const StoreReader& store);
  void Append(Batch batch);

  CommitLog& log_;
  InstanceDriver& driver_;
  Random random_;
  const Arns arns_;
  std::shared_ptr<SecurityContext> security_;
  std::shared_ptr<Authorizer> authorizer_;
  State state_;
  Transaction transaction_{state_};
  Archive archive_;
  Outbox outbox_;
  Scheduler scheduler_;
  Call::TokensInFlight tokens_in_flight_;
  Call call_{state_, transaction_, scheduler_, archive_, arns_, tokens_in_flight_};
  std::unique_ptr<SecretStore> secrets_;
  std::unique_ptr<SecretResolver> secret_resolver_;
  std::unique_ptr<HostAuthenticator> host_authenticator_;
  AgentHub agents_;
  LogRelay logs_{call_, agents_, outbox_};
  std::unique_ptr<ExecRelay> execs_;
  EventWatchers watchers_{call_, outbox_};
  EndpointDirectory directory_{state_, outbox_};
  EndpointWatchers endpoint_watchers_{call_, directory_, outbox_};
  StreamEndpoint* backups_ = nullptr;
  uint64_t last_sequence_;
  std::deque<size_t> backlog_;  // The sizes of the batches that are not yet durable.
  size_t backlog_bytes_ = 0;
  size_t held_reply_bytes_ = 0;
};

}  // namespace berth
