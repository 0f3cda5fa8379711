#include "server/engine/engine.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "model/consistency.h"
#include "scheduler/stored_shapes.h"
#include "server/engine/registry.h"
#include "server/rpc/caller.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/page.h"
#include "storage/load_tables.h"

namespace berth {

namespace {

// A smaller difference from the wall clock is neither logged nor worth a commit of its own.
constexpr absl::Duration kNotableClockOffset = absl::Minutes(1);

// Work that the disk holds back is looked at again this soon, if no commit ends first.
constexpr absl::Duration kWaitForDisk = absl::Milliseconds(1);

std::string NextTokenOf(const Method& method, const google::protobuf::Message& response) {
  return response.GetReflection()->GetString(response, method.response_token);
}

// A reload refuses to remove a group that is in use, but a config that was edited before a start
// must not keep the server down.
void WarnOfMissingGroups(const State& state) {
  for (const auto& [name, provider] : state.providers()) {
    const Group* group = state.FindGroup(provider.group());
    if (!provider.active() || (group != nullptr && group->spec)) continue;
    Log(LogLevel::kWarning,
        "a capacity provider can launch nothing, because its group is not in the config",
        {{"provider", name}, {"group", provider.group()}});
  }
}

}  // namespace

Engine::Engine(const Registry& registry, Components outside, const Settings& settings,
               const StoreReader& store, CommitLog& log, const Random& random,
               const SystemTime& system)
    : settings_(settings),
      log_(log),
      random_(random),
      clock_(system),
      arns_(settings.region, settings.account_id),
      state_(settings.subnets, settings.groups, settings.host_access),
      archive_(store),
      scheduler_(transaction_, random_, settings.job_lost_grace),
      components_(std::move(outside)),
      call_{Caller::Anyone(), Wire::kGrpc, state_, transaction_,
            archive_,         scheduler_,  arns_,  steps_},
      last_sequence_(store.opening_sequence()) {
  components_.Provide(registry);
  components_.Provide(settings_);
  components_.Provide(store);
  components_.Provide(log);
  components_.Provide(arns_);
  components_.Provide(random_);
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
                                                     const Random& random,
                                                     const SystemTime& system) {
  std::unique_ptr<Engine> engine(
      new Engine(registry, std::move(outside), settings, store, log, random, system));
  engine->BeginTurn(system);
  RETURN_IF_ERROR(engine->Load(store));
  RETURN_IF_ERROR(engine->EndTurn());
  return engine;
}

TableSet Engine::AllTables() {
  TableSet tables(state_);
  state_.AddTables(tables);
  Archive::AddTables(settings_.archive, tables);
  components_.Resolve<const Registry&>().OpenTables(components_, settings_, tables);
  return tables;
}

absl::Status Engine::Load(const StoreReader& store) {
  const TableSet tables = AllTables();
  RETURN_IF_ERROR(archive_.Load(tables));
  RETURN_IF_ERROR(LoadTables(store, tables));
  RETURN_IF_ERROR(CheckConsistency(state_));
  RETURN_IF_ERROR(CheckStoredShapes(state_));
  if (!settings_.reset_clock) clock_.StartAfter(absl::FromUnixMicros(state_.meta().written_at()));
  transaction_.Begin(clock_.now(), clock_.offset());
  if (last_sequence_ == 0) {
    store::v1::Cluster cluster;
    cluster.set_name(std::string(kDefaultCluster));
    cluster.set_active(true);
    transaction_.PutCluster(std::move(cluster));
  } else if (state_.meta().store_id().empty()) {
    return absl::DataLossError("it has commits, but no record of its identity");
  }
  transaction_.StartEpoch(Id<Engine>::Generate(random_).ToString());
  WarnOfMissingGroups(state_);
  for (const auto& component : created_) RETURN_IF_ERROR(component->Start());
  return scheduler_.Start();
}

void Engine::BeginTurn(const SystemTime& system) {
  clock_.Advance(system);
  transaction_.Begin(clock_.now(), clock_.offset());
  const absl::Duration distance = absl::AbsDuration(clock_.offset());
  if (distance == absl::ZeroDuration() && std::exchange(clock_is_off_, false)) {
    Log(LogLevel::kInfo, "the server's time agrees with the system clock again", {});
  } else if (distance > kNotableClockOffset && !std::exchange(clock_is_off_, true)) {
    Log(LogLevel::kWarning,
        clock_.offset() > absl::ZeroDuration()
            ? "the system clock has gone back; the server's time runs 10% slow until they agree"
            : "the system clock has jumped ahead; the server's time follows it if the jump lasts",
        {{"by", ShortDuration(distance)}});
  }
}

void Engine::Submit(const Method& method, Wire wire, const google::protobuf::Message& request,
                    Reply reply, const CallerPtr& caller) {
  if (absl::Status status = CheckStrings(request); !status.ok()) {
    reply(std::move(status));
    return;
  }
  Submission submission{method, call_, std::move(reply)};
  submission.call.wire = wire;
  if (caller != nullptr) submission.call.caller = caller;
  const auto later = [&]() -> Steps::Step {
    MessagePtr copy(request.New());
    copy->CopyFrom(request);
    return [this, submission = std::move(submission), copy = std::move(copy)]() mutable {
      if (submission.page != nullptr) {
        copy->GetReflection()->SetString(copy.get(), submission.method.request_token,
                                         NextTokenOf(submission.method, *submission.page));
      }
      return Attempt(submission, *copy);
    };
  };
  steps_.Start(
      FlowOf(method, request), [&] { return Attempt(submission, request); }, later);
}

// A handler reads all that it needs before it changes anything. So one that has failed for want of
// a cached row can simply run again, and so can one that changes nothing at all.
Steps::Progress Engine::Attempt(Submission& submission, const google::protobuf::Message& request) {
  const Method& method = submission.method;
  Call call = submission.call;
  call.wire_reply = &submission.reply;
  Overlay& history = archive_.rows();
  absl::Status refusal;
  for (Interceptor* interceptor : interceptors_) {
    if (refusal.ok()) refusal = interceptor->Authorize(method, call, request);
  }
  // A check passes what it cannot look up, so it must see the real record.
  if (history.has_missed()) return Steps::kMore;
  if (!refusal.ok()) {
    Answer(std::move(submission.reply), std::move(refusal));
    return Steps::kDone;
  }

  const bool only_reads = method.rule.role == AccessRole::kViewer && !method.rule.audited;
  if (only_reads) history.GatherMisses();
  running_attempt_ = ++last_attempt_;
  Reply reply = [this, attempt = running_attempt_,
                 reply = submission.reply](absl::StatusOr<MessagePtr> result) {
    if (attempt != running_attempt_) return Answer(reply, std::move(result));
    answer_ = std::move(result);
  };
  if (std::ranges::none_of(interceptors_, [&](Interceptor* interceptor) {
        return interceptor->Handle(method, call, request, reply);
      })) {
    method.handle(components_, call, request, std::move(reply));
  }
  running_attempt_ = 0;
  if (!answer_) return Steps::kDone;

  absl::StatusOr<MessagePtr> result = *std::exchange(answer_, std::nullopt);
  if (history.has_missed() && (only_reads || !result.ok())) return Steps::kMore;
  if (result.ok() && ContinuesPage(submission, *result, only_reads)) return Steps::kMore;
  Answer(std::move(submission.reply), std::move(result));
  return Steps::kDone;
}

// Joins a list's response to what earlier steps found. Returns true if the page is still
// unfinished, in which case the submission keeps it. An audited call runs only once, so its page
// may come short.
bool Engine::ContinuesPage(Submission& submission, MessagePtr& response, bool may_continue) {
  const Method& method = submission.method;
  if (method.response_token == nullptr) return false;
  const std::string token = NextTokenOf(method, *response);
  if (submission.page != nullptr) {
    submission.page->MergeFrom(*response);
    response = std::move(submission.page);
  }
  const bool continues = may_continue && Page::IsUnfinished(token);
  response->GetReflection()->SetString(response.get(), method.response_token,
                                       continues ? token : Page::Finished(token));
  if (continues) submission.page = std::move(response);
  return continues;
}

void Engine::Answer(Reply reply, absl::StatusOr<MessagePtr> result) {
  const size_t bytes = result.ok() ? (*result)->ByteSizeLong() : 0;
  held_reply_bytes_ += bytes;
  outbox_.Add([this, bytes, reply = std::move(reply), result = std::move(result)]() mutable {
    held_reply_bytes_ -= bytes;
    reply(std::move(result));
  });
}

void Engine::Deliver(StreamEvent event) {
  if (event.caller == nullptr) event.caller = Caller::Anyone();
  for (Interceptor* interceptor : interceptors_) {
    if (!interceptor->Authorize(event)) return;
  }
  const StreamMethod& method = *event.method;
  method.handle(components_, std::move(event));
}

void Engine::Reconfigure(const Settings& settings) {
  settings_.subnets = settings.subnets;
  settings_.groups = settings.groups;
  settings_.host_access = settings.host_access;
  settings_.webhooks = settings.webhooks;
  settings_.archive = settings.archive;
  settings_.logs = settings.logs;
  archive_.SetRetention(AllTables());
  transaction_.Reconfigure(settings_.subnets, settings_.groups, settings_.host_access);
}

void Engine::OnPause(absl::Duration pause) {
  for (const auto& component : created_) component->OnPause(pause);
}

Steps::Progress Engine::Trim() {
  const absl::Status status = archive_.Trim(transaction_.now());
  trim_awaits_disk_ = IsColdRead(status);
  if (trim_awaits_disk_) return Steps::kMore;
  trim_status_.Update(status);
  return Steps::kDone;
}

absl::Status Engine::EndTurn() {
  if (!disk_is_behind()) steps_.RunNext();
  if (!settings_.is_frozen) {
    for (const auto& component : created_) component->BeforeScheduling();
    scheduler_.RunSlice(disk_is_behind());
    for (const auto& component : created_) component->AfterScheduling();
  }
  if (!trim_awaits_disk_) steps_.Start(Steps::kOwnFlow, [this] { return Trim(); });
  RETURN_IF_ERROR(trim_status_);
  if (archive_.has_open_writes() || NextTimeToStore() <= now()) transaction_.StoreTime();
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

// While the wall clock is behind, the next engine would start from the last commit's time, and
// every timer would be late by the time since. So an idle engine then stores its time now and then.
absl::Time Engine::NextTimeToStore() const {
  if (clock_.offset() <= kNotableClockOffset) return absl::InfiniteFuture();
  return absl::FromUnixMicros(state_.meta().written_at()) + kNotableClockOffset;
}

absl::Duration Engine::TimeToNextTurn(const SystemTime& system) const {
  absl::Time next = steps_.has_ready()    ? absl::InfinitePast()
                    : settings_.is_frozen ? absl::InfiniteFuture()
                                          : scheduler_.next_work();
  if (disk_is_behind()) next = std::max(next, now() + kWaitForDisk);
  if (settings_.is_frozen) return next - now();
  if (!trim_awaits_disk_) next = std::min(next, archive_.next_trim());
  next = std::min({next, clock_.follow_at(), NextTimeToStore()});
  for (const auto& component : created_) next = std::min(next, component->next_due());
  EngineClock later = clock_;
  later.Advance(system);
  return next - later.now();
}

}  // namespace berth
