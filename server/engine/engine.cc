#include "server/engine/engine.h"

#include <algorithm>

#include "base/status.h"
#include "server/auth/security_context.h"
#include "server/lookup/lookup.h"
#include "server/modules/exec/exec_relay.h"
#include "server/modules/joining/host_authenticator.h"
#include "server/modules/keys/authorizer.h"
#include "server/modules/secrets/secret_resolver.h"
#include "server/rpc/caller.h"
#include "server/rpc/field_rules.h"

namespace berth {

Engine::Engine(const Settings& settings, const StoreReader& store, CommitLog& log,
               InstanceDriver& driver, const Random& random)
    : log_(log),
      driver_(driver),
      random_(random),
      arns_(settings.region, settings.account_id),
      security_(settings.security != nullptr ? settings.security
                                             : std::make_shared<SecurityContext>()),
      state_(settings.subnets, settings.groups),
      archive_(store, settings.archive),
      scheduler_(transaction_, random_, settings.job_lost_grace),
      secrets_(std::make_unique<SecretStore>(transaction_, *security_)),
      secret_resolver_(
          std::make_unique<SecretResolver>(state_, *secrets_, settings.secret_hook, outbox_)),
      host_authenticator_(std::make_unique<HostAuthenticator>(transaction_, scheduler_.scaler(),
                                                              *security_, settings)),
      agents_(transaction_, archive_, outbox_, arns_, settings.agent_heartbeat,
              settings.agent_lost_after),
      execs_(std::make_unique<ExecRelay>(call_, agents_, outbox_)),
      last_sequence_(store.opening_sequence()) {
  call_.caller = Caller::Anyone();
  call_.security = security_.get();
  authorizer_ = std::make_shared<Authorizer>(call_, outbox_);
  call_.authorizer = authorizer_.get();
  call_.secrets = secrets_.get();
  call_.host_authenticator = host_authenticator_.get();
  agents_.Use(*host_authenticator_, *secret_resolver_);
  transaction_.AddObserver(agents_);
  transaction_.AddObserver(directory_);
}

Engine::~Engine() = default;

absl::StatusOr<std::unique_ptr<Engine>> Engine::Open(const Settings& settings,
                                                     const StoreReader& store, CommitLog& log,
                                                     InstanceDriver& driver, const Random& random,
                                                     absl::Time now) {
  std::unique_ptr<Engine> engine(new Engine(settings, store, log, driver, random));
  engine->BeginTurn(now);
  RETURN_IF_ERROR(engine->Load(store));
  RETURN_IF_ERROR(engine->EndTurn());
  return engine;
}

absl::Status Engine::Load(const StoreReader& store) {
  std::vector<Table> tables(kLiveTables.begin(), kLiveTables.end());
  tables.insert(tables.end(), kJobTables.begin(), kJobTables.end());
  for (const Table table : tables) {
    absl::Status loading;
    RETURN_IF_ERROR(store.Scan(Key(table), Direction::kForward,
                               [&](absl::string_view key, absl::string_view value) {
                                 loading = state_.Load(key, value);
                                 return loading.ok();
                               }));
    RETURN_IF_ERROR(loading);
  }
  if (last_sequence_ == 0) {
    store::v1::Cluster cluster;
    cluster.set_name(std::string(kDefaultCluster));
    cluster.set_active(true);
    transaction_.PutCluster(std::move(cluster));
  } else if (state_.meta().store_id().empty()) {
    return absl::DataLossError("it has commits, but no record of its identity");
  }
  RETURN_IF_ERROR(archive_.Load());
  RETURN_IF_ERROR(authorizer_->Load(store));
  RETURN_IF_ERROR(secrets_->Load(store));
  RETURN_IF_ERROR(host_authenticator_->Load(store));
  transaction_.StartEpoch(Id<Engine>::Generate(random_).ToString());
  agents_.Start(scheduler_);
  directory_.Start();
  RETURN_IF_ERROR(authorizer_->Start());
  return scheduler_.Start();
}

void Engine::Submit(const Method& method, Wire wire, const google::protobuf::Message& request,
                    Reply reply, const CallerPtr& caller) {
  if (absl::Status status = CheckStrings(request); !status.ok()) {
    reply(std::move(status));
    return;
  }
  Call call = call_;
  call.wire = wire;
  if (caller != nullptr) call.caller = caller;
  if (absl::Status verdict = authorizer_->Authorize(*method.descriptor, method.rule, call, request);
      !verdict.ok()) {
    outbox_.Add([reply = std::move(reply), verdict = std::move(verdict)] { reply(verdict); });
    return;
  }
  method.handle(call, request, [this, reply = std::move(reply)](absl::StatusOr<MessagePtr> result) {
    const size_t bytes = result.ok() ? (*result)->ByteSizeLong() : 0;
    held_reply_bytes_ += bytes;
    outbox_.Add([this, bytes, reply, result = std::move(result)]() mutable {
      held_reply_bytes_ -= bytes;
      reply(std::move(result));
    });
  });
}

void Engine::Deliver(StreamEvent event) {
  if (event.caller == nullptr) event.caller = Caller::Anyone();
  if (!authorizer_->Authorize(event)) return;
  switch (event.kind) {
    case StreamKind::kAgentLink:
      return agents_.Handle(std::move(event));
    case StreamKind::kWatchEvents:
      return watchers_.Handle(std::move(event));
    case StreamKind::kWatchEndpoints:
      return endpoint_watchers_.Handle(std::move(event));
    case StreamKind::kStreamBackup:
      if (backups_ != nullptr) return backups_->Deliver(std::move(event));
      return event.peer->Close(absl::UnimplementedError("this engine serves no backups"));
    case StreamKind::kStreamLogs:
      return logs_.Handle(std::move(event));
    case StreamKind::kExec:
      return execs_->Handle(event);
    case StreamKind::kPeering:
      return;
  }
}

void Engine::OnSecretFetched(FetchedSecret fetched) {
  secret_resolver_->OnFetched(std::move(fetched));
}

absl::Status Engine::EndTurn() {
  agents_.CheckLiveness();
  scheduler_.RunSlice();
  agents_.SendAssignments();
  for (DriverCall& call : scheduler_.scaler().TakeCalls()) {
    if (call.verb == DriverCall::kLaunch || call.verb == DriverCall::kTerminate) {
      call.join_token = host_authenticator_->MachineToken(call.cluster, call.machines.front());
    }
    outbox_.Add([this, call = std::move(call)]() mutable { driver_.Start(std::move(call)); });
  }
  logs_.Advance();
  execs_->Advance();
  RETURN_IF_ERROR(archive_.Trim(transaction_.now()));
  Batch batch = archive_.Seal(transaction_.Finish(), transaction_.now(), last_sequence_ + 1);
  const bool changed = !batch.empty();
  if (changed) Append(std::move(batch));
  watchers_.Pump();
  directory_.Publish();
  endpoint_watchers_.Pump();
  if (!changed && log_.shared() && outbox_.has_unsealed()) Append({});
  outbox_.Seal(last_sequence_);
  outbox_.Release(last_sequence_ - backlog_.size());
  return absl::OkStatus();
}

void Engine::Append(Batch batch) {
  size_t bytes = 0;
  for (const auto& [key, value] : batch) bytes += key.size() + (value ? value->size() : 0);
  backlog_.push_back(bytes);
  backlog_bytes_ += bytes;
  log_.Append(state_.meta().epoch(), ++last_sequence_, std::move(batch));
}

void Engine::OnDurable(uint64_t sequence) {
  for (; last_sequence_ - backlog_.size() < sequence; backlog_.pop_front()) {
    backlog_bytes_ -= backlog_.front();
  }
  outbox_.Release(sequence);
  archive_.OnDurable(sequence);
}

absl::Time Engine::next_turn() const {
  if (watchers_.has_work() || endpoint_watchers_.has_work()) return absl::InfinitePast();
  return std::min({scheduler_.next_work(), agents_.next_check(), archive_.next_trim()});
}

}  // namespace berth
