#include "server/engine/engine.h"

#include <algorithm>

#include "base/check.h"
#include "base/status.h"
#include "server/engine/registry.h"
#include "server/rpc/caller.h"
#include "server/rpc/field_rules.h"
#include "storage/load_tables.h"

namespace berth {

Engine::Engine(const Registry& registry, Components outside, const Settings& settings,
               const StoreReader& store, CommitLog& log, const Random& random)
    : settings_(settings),
      log_(log),
      random_(random),
      arns_(settings.region, settings.account_id),
      state_(settings.subnets, settings.groups),
      archive_(store),
      scheduler_(transaction_, random_, settings.job_lost_grace),
      call_{Caller::Anyone(), Wire::kGrpc, state_, transaction_, archive_, scheduler_, arns_},
      components_(std::move(outside)),
      last_sequence_(store.opening_sequence()) {
  components_.Provide(registry);
  components_.Provide(settings_);
  components_.Provide(arns_);
  components_.Provide(state_);
  components_.Provide(transaction_);
  components_.Provide(archive_);
  components_.Provide(outbox_);
  components_.Provide(scheduler_);
  components_.Provide(call_);
  components_.Provide(components_);
  for (const Registry::Factory create : registry.factories()) {
    Component& component = *created_.emplace_back(create(components_));
    if (auto* interceptor = dynamic_cast<Interceptor*>(&component)) {
      interceptors_.push_back(interceptor);
    }
  }
  for (const std::type_info* type : registry.required()) BERTH_CHECK(components_.Has(*type));
}

// A component may use those that were created before it until its own end.
Engine::~Engine() {
  while (!created_.empty()) created_.pop_back();
}

absl::StatusOr<std::unique_ptr<Engine>> Engine::Open(const Registry& registry, Components outside,
                                                     const Settings& settings,
                                                     const StoreReader& store, CommitLog& log,
                                                     const Random& random, absl::Time now) {
  std::unique_ptr<Engine> engine(
      new Engine(registry, std::move(outside), settings, store, log, random));
  engine->BeginTurn(now);
  RETURN_IF_ERROR(engine->Load(registry, store));
  RETURN_IF_ERROR(engine->EndTurn());
  return engine;
}

absl::Status Engine::Load(const Registry& registry, const StoreReader& store) {
  TableSet tables(state_);
  state_.AddTables(tables);
  Archive::AddTables(settings_.archive, tables);
  registry.OpenTables(components_, settings_, tables);
  RETURN_IF_ERROR(archive_.Load(tables));
  RETURN_IF_ERROR(LoadTables(store, tables));
  if (last_sequence_ == 0) {
    store::v1::Cluster cluster;
    cluster.set_name(std::string(kDefaultCluster));
    cluster.set_active(true);
    transaction_.PutCluster(std::move(cluster));
  } else if (state_.meta().store_id().empty()) {
    return absl::DataLossError("it has commits, but no record of its identity");
  }
  transaction_.StartEpoch(Id<Engine>::Generate(random_).ToString());
  for (const auto& component : created_) RETURN_IF_ERROR(component->Start());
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
  for (Interceptor* interceptor : interceptors_) {
    if (absl::Status refusal = interceptor->Authorize(method, call, request); !refusal.ok()) {
      outbox_.Add([reply = std::move(reply), refusal = std::move(refusal)] { reply(refusal); });
      return;
    }
  }
  auto reply_when_durable = [this, reply = std::move(reply)](absl::StatusOr<MessagePtr> result) {
    const size_t bytes = result.ok() ? (*result)->ByteSizeLong() : 0;
    held_reply_bytes_ += bytes;
    outbox_.Add([this, bytes, reply, result = std::move(result)]() mutable {
      held_reply_bytes_ -= bytes;
      reply(std::move(result));
    });
  };
  method.handle(components_, call, request, std::move(reply_when_durable));
}

void Engine::Deliver(StreamEvent event) {
  if (event.caller == nullptr) event.caller = Caller::Anyone();
  for (Interceptor* interceptor : interceptors_) {
    if (!interceptor->Authorize(event)) return;
  }
  event.method->handle(components_, std::move(event));
}

void Engine::OnPause(absl::Duration pause) {
  for (const auto& component : created_) component->OnPause(pause);
}

absl::Status Engine::EndTurn() {
  for (const auto& component : created_) component->BeforeScheduling();
  scheduler_.RunSlice();
  for (const auto& component : created_) component->AfterScheduling();
  RETURN_IF_ERROR(archive_.Trim(transaction_.now()));
  Batch batch = archive_.Seal(transaction_.Finish(), transaction_.now(), last_sequence_ + 1);
  const bool changed = !batch.empty();
  if (changed) Append(std::move(batch));
  for (const auto& component : created_) component->AfterCommit();
  // With several servers, even a turn that only read must prove that this one still leads, so its
  // replies wait for an empty batch.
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
  absl::Time next = std::min(scheduler_.next_work(), archive_.next_trim());
  for (const auto& component : created_) next = std::min(next, component->next_due());
  return next;
}

}  // namespace berth
