#include "server/term/term.h"

#include <condition_variable>
#include <filesystem>
#include <future>
#include <random>

#include "absl/strings/match.h"
#include "base/log.h"
#include "base/mutex.h"
#include "base/status.h"
#include "base/worker.h"
#include "server/audit/audited_endpoint.h"
#include "server/engine/engine_thread.h"
#include "server/engine/request_queue.h"
#include "server/logs/log_service.h"
#include "server/modules/backup/backup_streams.h"
#include "server/modules/batch/job_outcome_counts.h"
#include "server/modules/discovery/discovery_pages.h"
#include "server/modules/discovery/endpoint_directory.h"
#include "server/modules/joining/host_authenticator.h"
#include "server/modules/keys/authorizer.h"
#include "server/modules/secrets/exec_hook.h"
#include "server/modules/secrets/secret_resolver.h"
#include "server/modules/usage/live_usage.h"
#include "server/modules/webhooks/dispatcher.h"
#include "server/modules/webhooks/http_sender.h"
#include "server/term/config_reload.h"
#include "server/wires/aws/aws_wire.h"
#include "server/wires/console/console.h"
#include "storage/group_commit.h"

namespace berth {
namespace {

Random SeededByTheSystem() {
  std::random_device device;
  std::seed_seq seed{device(), device(), device(), device(),
                     device(), device(), device(), device()};
  return Random(seed);
}

// Adds the store's advice to an error, unless a wrong master key or a lost leadership caused it.
absl::Status Explained(const RocksStore& store, const absl::Status& status) {
  return MasterKey::IsKeyError(status) || absl::IsAborted(status) ? status
                                                                  : store.AsStoreError(status);
}

std::unique_ptr<ObjectStore> LogObjects(const ServerContext& context, std::stop_token stop) {
  const config::v1::Logs& logs = context.options.config.logs();
  if (!logs.has_bucket()) {
    return ObjectsInFolder(logs.folder().empty()
                               ? std::filesystem::path(context.options.data_dir) / "logs"
                               : std::filesystem::path(logs.folder()));
  }
  config::v1::LogBucket bucket = logs.bucket();
  if (bucket.prefix().empty()) bucket.set_prefix("berth-logs/");
  if (bucket.region().empty()) bucket.set_region(context.settings.region);
  return ObjectsInBucket(bucket, std::move(stop));
}

// Is sent when the last copy of the pointer goes. It is a 503 unless it has been replaced by then.
using PendingResponse = std::shared_ptr<HttpResponse>;

PendingResponse Pending(HttpResponder respond) {
  return {new HttpResponse{.status = 503, .body = "the server is overloaded or stopping\n"},
          [respond = std::move(respond)](HttpResponse* last) {
            respond(std::move(*std::unique_ptr<HttpResponse>(last)));
          }};
}

class RunningTerm final : public Term, private HistoryLoader {
 public:
  RunningTerm(ServerContext& context, Options options)
      : context_(context), options_(std::move(options)) {}
  ~RunningTerm() override { Stop(); }

  absl::Status Start() {
    const config::v1::ServerConfig& config = context_.config;
    const Settings& settings = context_.settings;
    const MethodTable& methods = context_.modules.methods();
    ASSIGN_OR_RETURN(drivers_,
                     DriverPool::Create(config, settings.region,
                                        std::bind_front(&RunningTerm::OnDriverResult, this)));
    ASSIGN_OR_RETURN(
        secret_hook_,
        secrets::ExecHook::Create(config, std::bind_front(&RunningTerm::OnSecretFetched, this)));
    RETURN_IF_ERROR(StartEngine());
    zone_.emplace(endpoints_, SeededByTheSystem());
    discovery_pages_.emplace(endpoints_);
    aws_wire_ = AwsWireHandler(methods, calls_, access_.authenticator(), settings.account_id);
    console_ =
        Console::Create(methods, calls_, requests_, [this](std::function<void(Call&)> visit) {
          engine_.Post([visit = std::move(visit)](Engine& engine) { visit(engine.call()); });
        });
    return absl::OkStatus();
  }

  Endpoint& calls() override { return calls_; }
  StreamEndpoint& streams() override { return requests_; }
  DriverPool& drivers() override { return *drivers_; }
  std::string own_host_token() const override { return own_host_token_; }

  void Serve(HttpRequest request, HttpResponder respond) override {
    if (request.path == "/readyz") {
      const PendingResponse response = Pending(std::move(respond));
      if (engine_.Overloaded(EngineThread::kCalls)) return;
      engine_.Post([response](Engine&) { *response = {.body = "ready\n"}; }, EngineThread::kCalls);
    } else if (request.path == "/metrics") {
      if (auto refusal = access_.RefusePage(request, pages_.open_metrics(), std::nullopt)) {
        return respond(*std::move(refusal));
      }
      const PendingResponse response = Pending(std::move(respond));
      if (!engine_.Overloaded(EngineThread::kMonitoring)) Scrape({}, response);
    } else if (absl::StartsWith(request.path, discovery::kDiscoveryPrefix)) {
      auto refusal = access_.RefusePage(request, pages_.open_discovery(),
                                        discovery::DiscoveredCluster(request));
      if (refusal) return respond(*std::move(refusal));
      page_writer_.Post([this, request = std::move(request), respond = std::move(respond)] {
        respond(discovery_pages_->Answer(request));
      });
    } else if (Console::Serves(request)) {
      const absl::StatusOr<CallerPtr> caller = access_.authenticator().Identify(request);
      if (caller.ok()) return console_->Handle(request, *caller, std::move(respond));
      access_.authenticator().AuditRefusal(request.path, caller.status(), request.address);
      respond(PageRefusal(caller.status()));
    } else {
      aws_wire_(std::move(request), std::move(respond));
    }
  }

  void Resolve(absl::string_view query, DnsTransport transport, DnsReply reply) override {
    reply(zone_->Answer(query, transport));
  }

  void Adopt(KeyPair admin_key) override {
    engine_.Post([key = std::move(admin_key)](Engine& engine) {
      if (const absl::Status status = engine.Get<keys::Authorizer>().AdoptAdminKey(key);
          !status.ok()) {
        Log(LogLevel::kError, "cannot adopt the admin key", {{"error", status.message()}});
      }
    });
  }

  void Reload(config::v1::ServerConfig config) override {
    ReloadConfig(context_, config, std::bind_front(&RunningTerm::Reconfigure, this));
  }

  void Abort(const absl::Status& why) override { engine_.Fail(why); }

  // The members that remain use neither the store nor a driver, so requests may go on arriving.
  void Stop() override {
    engine_.Stop();
    history_reader_.reset();
    logs_ = nullptr;
    access_.audit().AwaitAll();
    drivers_ = nullptr;
    secret_hook_ = nullptr;
    webhook_sender_.reset();
    backups_ = nullptr;
    log_ = nullptr;
  }

 private:
  absl::Status StartEngine() {
    log_ = std::make_unique<GroupCommit>(
        options_.store,
        GroupCommit::Callbacks{
            .on_durable =
                [this](uint64_t sequence, absl::Duration took) {
                  engine_.OnDurable(sequence);
                  metrics_.ObserveCommit(took);
                },
            .on_failure = [this](const absl::Status& status) { engine_.Fail(status); }});
    backups_ = std::make_unique<backup::BackupStreams>(*context_.store);
    Components outside;
    outside.Share(access_.security());
    outside.Provide<InstanceDriver>(*drivers_);
    outside.Provide(*backups_);
    logs_ = std::make_unique<LogService>(std::bind_front(LogObjects, std::cref(context_)),
                                         options_.is_frozen ? nullptr : &options_.store);
    outside.Provide(*logs_);
    outside.Provide<HistoryLoader>(*this);
    outside.Provide<webhooks::Sender>(*webhook_sender_);
    if (secret_hook_ != nullptr) outside.Provide<secrets::SecretHook>(*secret_hook_);
    Settings settings = context_.settings;
    settings.is_frozen = options_.is_frozen;
    absl::StatusOr<std::unique_ptr<Engine>> engine =
        Engine::Open(context_.modules, std::move(outside), settings, options_.store, *log_,
                     SeededByTheSystem(), SystemTime::Now());
    if (!engine.ok()) return Explained(*context_.store, engine.status());
    const State& state = (*engine)->state();
    Log(LogLevel::kInfo, "store loaded",
        {{"folder", context_.options.data_dir},
         {"epoch", state.meta().epoch()},
         {"instances", state.instances().size()},
         {"tasks", state.tasks().size()}});
    metrics_.Follow((*engine)->Get<Transaction>());
    endpoints_ = (*engine)->Get<discovery::EndpointDirectory>().snapshot();
    own_host_token_ = (*engine)->Get<joining::HostAuthenticator>().OwnHostToken();
    engine_.Start(*std::move(engine));
    engine_.Post(
        [this](Engine& running) { running.AfterDurable([this] { EndClaim(absl::OkStatus()); }); });
    MutexLock lock(mutex_);
    claim_ended_.wait(
        lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return claim_.has_value(); });
    // Only now is it certain that this server leads, and so may change the log store.
    if (claim_->ok()) logs_->Start();
    return *claim_;
  }

  // The check and the change are one command, so no task can take an address between them. It
  // changes nothing stored, and so need not wait for a disk that is behind.
  absl::Status Reconfigure(const ConfigChange& change) {
    ASSIGN_OR_RETURN(const std::unique_ptr<DriverPool> drivers,
                     DriverPool::Create(change.after, change.settings.region, nullptr));
    std::promise<absl::Status> sent;
    std::future<absl::Status> result = sent.get_future();
    engine_.Post(
        [&, sent = std::move(sent)](Engine& engine) mutable {
          const absl::Status status = change.CheckStrandsNothing(engine.state());
          if (status.ok()) {
            drivers_->TakeGroupsFrom(*drivers);
            engine.Reconfigure(change.settings);
          }
          sent.set_value(status);
        },
        EngineThread::kMonitoring);
    try {
      return result.get();
    } catch (const std::future_error&) {
      return absl::UnavailableError("the server's engine has just stopped; try again");
    }
  }

  void EndClaim(const absl::Status& outcome) {
    const MutexLock lock(mutex_);
    if (!claim_) claim_ = outcome;
    claim_ended_.notify_all();
  }

  void OnDriverResult(DriverResult result) {
    engine_.Post([result = std::move(result)](Engine& engine) {
      engine.Get<Scheduler>().scaler().OnResult(result);
    });
  }

  void OnSecretFetched(secrets::FetchedSecret fetched) {
    engine_.Post([fetched = std::move(fetched)](Engine& engine) mutable {
      engine.Get<secrets::SecretResolver>().OnFetched(std::move(fetched));
    });
  }

  void OnWebhookAttempt(webhooks::Attempt attempt) {
    engine_.Post([attempt = std::move(attempt)](Engine& engine) {
      engine.Get<webhooks::Dispatcher>().OnAttempt(attempt);
    });
  }

  // The calls that wait for a load limit how many can be queued.
  void Load(MissedReads reads, absl::AnyInvocable<void(bool)> then) override {
    history_reader_->Post([this, reads = std::move(reads), then = std::move(then)]() mutable {
      const bool loaded = LoadIntoCache(options_.store, reads).ok();
      engine_.Post([loaded, then = std::move(then)](Engine&) mutable { then(loaded); });
    });
  }

  // Each part is a command of its own, and the text is written off the engine's thread.
  void Scrape(Gauges gauges, PendingResponse response) {
    engine_.Post(
        [this, gauges = std::move(gauges), response = std::move(response)](Engine& engine) mutable {
          if (gauges.usage.TakeNext(engine.state(), engine.Get<usage::LiveUsage>()) ||
              gauges.TakeNext(engine.call(), engine.backlog_bytes()))
            return Scrape(std::move(gauges), std::move(response));
          gauges.TakeLogs(*logs_);
          gauges.health.TakeCounts(engine.Get<batch::JobOutcomeCounts>(),
                                   engine.Get<webhooks::Dispatcher>());
          metrics_writer_.Post([this, gauges = std::move(gauges), response = std::move(response)] {
            *response = {.content_type = Metrics::kContentType, .body = metrics_.Render(gauges)};
          });
        },
        EngineThread::kMonitoring);
  }

  ServerContext& context_;
  const Options options_;
  AccessManager& access_ = *context_.access;
  Metrics& metrics_ = *context_.metrics;
  const config::v1::Access& pages_ = context_.options.config.access();

  Mutex mutex_;
  std::condition_variable claim_ended_;
  std::optional<absl::Status> claim_ ABSL_GUARDED_BY(mutex_);

  std::unique_ptr<backup::BackupStreams> backups_;
  EngineThread engine_{[this](const absl::Status& status) {
                         options_.on_failure(Explained(*context_.store, status));
                         EndClaim(Explained(*context_.store, status));
                       },
                       [this](absl::Duration took) { metrics_.ObserveTurn(took); }};
  std::unique_ptr<GroupCommit> log_;
  std::unique_ptr<DriverPool> drivers_;
  std::unique_ptr<secrets::ExecHook> secret_hook_;
  std::optional<webhooks::HttpSender> webhook_sender_{
      std::in_place, std::bind_front(&RunningTerm::OnWebhookAttempt, this)};
  RequestQueue requests_{engine_, metrics_,
                         options_.store.shared()
                             ? "the leader has stopped, or has lost its lease in etcd"
                             : RequestQueue::kStopping};
  AuditedEndpoint calls_{requests_, access_.audit(), options_.check_room};
  std::unique_ptr<LogService> logs_;
  HttpHandler aws_wire_;
  std::unique_ptr<Console> console_;
  std::shared_ptr<const discovery::EndpointSnapshot> endpoints_;
  std::optional<DnsZone> zone_;
  std::optional<discovery::DiscoveryPages> discovery_pages_;
  std::string own_host_token_;

  std::optional<Worker> history_reader_{std::in_place, "berth-history"};
  Worker metrics_writer_{"berth-metrics"};
  Worker page_writer_{"berth-discovery"};
};

}  // namespace

absl::StatusOr<std::unique_ptr<Term>> Term::Start(ServerContext& context, Options options) {
  auto term = std::make_unique<RunningTerm>(context, std::move(options));
  RETURN_IF_ERROR(term->Start());
  // A later term of this process must go on from the time of the leader before it.
  context.settings.reset_clock = false;
  return term;
}

absl::Status Term::DryRun(const ServerContext& context) {
  struct Nowhere final : CommitLog, InstanceDriver {
    void Append(uint64_t /*epoch*/, uint64_t /*sequence*/, Batch /*batch*/) override {}
    void Start(DriverCall /*call*/) override {}
  } nowhere;
  Components outside;
  outside.Share(
      std::make_shared<SecurityContext>(SecurityContext{context.access->security()->master_key}));
  outside.Provide<InstanceDriver>(nowhere);
  const absl::Status status =
      Engine::Open(context.modules, std::move(outside), context.settings, *context.store, nowhere,
                   SeededByTheSystem(), SystemTime::Now())
          .status();
  return status.ok() ? status : Explained(*context.store, status);
}

}  // namespace berth
