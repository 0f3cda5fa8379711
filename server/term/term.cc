#include "server/term/term.h"

#include <condition_variable>
#include <mutex>
#include <random>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "server/audit/audited_endpoint.h"
#include "server/engine/engine_thread.h"
#include "server/engine/request_queue.h"
#include "server/modules/backup/backup_streams.h"
#include "server/modules/discovery/discovery_pages.h"
#include "server/modules/joining/host_authenticator.h"
#include "server/modules/keys/authorizer.h"
#include "server/modules/secrets/exec_hook.h"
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

// Neither a wrong key nor a lost leadership says anything against the store.
absl::Status Explained(const RocksStore& store, const absl::Status& status) {
  return MasterKey::IsKeyError(status) || absl::IsAborted(status) ? status
                                                                  : store.AsStoreError(status);
}

class RunningTerm final : public Term {
 public:
  RunningTerm(ServerContext& context, Options options)
      : context_(context), options_(std::move(options)) {}
  ~RunningTerm() override { Stop(); }

  absl::Status Start() {
    const config::v1::ServerConfig& config = context_.options.config;
    Settings settings = context_.settings;
    ASSIGN_OR_RETURN(drivers_,
                     DriverPool::Create(config, settings.region,
                                        std::bind_front(&RunningTerm::OnDriverResult, this)));
    ASSIGN_OR_RETURN(
        secret_hook_,
        ExecHook::Create(config, std::bind_front(&RunningTerm::OnSecretFetched, this)));
    settings.secret_hook = secret_hook_.get();
    RETURN_IF_ERROR(StartEngine(settings));
    zone_.emplace(endpoints_, SeededByTheSystem());
    aws_wire_ = AwsWireHandler(calls_, access_.authenticator(), settings.account_id);
    console_ = Console::Create(calls_, requests_, [this](std::function<void(Call&)> visit) {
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
      AskEngine(EngineThread::kCalls, std::move(respond),
                [](Engine&) { return HttpResponse{.body = "ready\n"}; });
    } else if (request.path == "/metrics") {
      if (auto refusal = access_.RefusePage(request, pages_.open_metrics(), std::nullopt)) {
        return respond(*std::move(refusal));
      }
      AskEngine(EngineThread::kMonitoring, std::move(respond), [this](Engine& engine) {
        return HttpResponse{
            .content_type = Metrics::kContentType,
            .body = metrics_.Render(Gauges::Take(engine.call(), engine.backlog_bytes()))};
      });
    } else if (absl::StartsWith(request.path, kDiscoveryPrefix)) {
      auto refusal =
          access_.RefusePage(request, pages_.open_discovery(), DiscoveredCluster(request));
      respond(refusal ? *std::move(refusal) : DiscoveryPage(*endpoints_, request));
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
      if (const absl::Status status = engine.call().authorizer->AdoptAdminKey(key); !status.ok()) {
        Log(LogLevel::kError, "cannot adopt the admin key", {{"error", status.message()}});
      }
    });
  }

  void Abort(const absl::Status& why) override { engine_.Fail(why); }

  // What is left uses neither the store nor a driver, so requests may go on arriving.
  void Stop() override {
    engine_.Stop();
    drivers_ = nullptr;
    secret_hook_ = nullptr;
    backups_ = nullptr;
    log_ = nullptr;
  }

 private:
  absl::Status StartEngine(const Settings& settings) {
    log_ = std::make_unique<GroupCommit>(
        options_.store,
        GroupCommit::Callbacks{
            .on_durable =
                [this](uint64_t sequence, absl::Duration took) {
                  engine_.OnDurable(sequence);
                  metrics_.ObserveCommit(took);
                },
            .on_failure = [this](const absl::Status& status) { engine_.Fail(status); }});
    absl::StatusOr<std::unique_ptr<Engine>> engine =
        Engine::Open(settings, options_.store, *log_, *drivers_, SeededByTheSystem(), absl::Now());
    if (!engine.ok()) return Explained(*context_.store, engine.status());
    const State& state = (*engine)->state();
    Log(LogLevel::kInfo, "store loaded",
        {{"folder", context_.options.data_dir},
         {"epoch", state.meta().epoch()},
         {"instances", state.instances().size()},
         {"tasks", state.tasks().size()}});
    (*engine)->AddObserver(metrics_);
    backups_ = std::make_unique<BackupStreams>(*context_.store);
    (*engine)->ServeBackups(*backups_);
    endpoints_ = (*engine)->endpoints();
    own_host_token_ = (*engine)->call().host_authenticator->OwnHostToken();
    engine_.Start(*std::move(engine));
    engine_.Post(
        [this](Engine& running) { running.AfterDurable([this] { EndClaim(absl::OkStatus()); }); });
    std::unique_lock lock(mutex_);
    claim_ended_.wait(lock, [this] { return claim_.has_value(); });
    return *claim_;
  }

  void EndClaim(const absl::Status& outcome) {
    const std::lock_guard lock(mutex_);
    if (!claim_) claim_ = outcome;
    claim_ended_.notify_all();
  }

  void OnDriverResult(DriverResult result) {
    engine_.Post([result = std::move(result)](Engine& engine) { engine.OnDriverResult(result); });
  }

  void OnSecretFetched(FetchedSecret fetched) {
    engine_.Post([fetched = std::move(fetched)](Engine& engine) mutable {
      engine.OnSecretFetched(std::move(fetched));
    });
  }

  // Answers from the engine's thread, or with 503 if that is overloaded or stopping.
  void AskEngine(EngineThread::Lane lane, HttpResponder respond,
                 std::function<HttpResponse(Engine&)> answer) {
    const std::shared_ptr<HttpResponse> response(
        new HttpResponse{.status = 503, .body = "the server is overloaded or stopping\n"},
        [respond = std::move(respond)](HttpResponse* last) {
          respond(std::move(*std::unique_ptr<HttpResponse>(last)));
        });
    if (engine_.Overloaded(lane)) return;
    engine_.Post(
        [response, answer = std::move(answer)](Engine& engine) { *response = answer(engine); },
        lane);
  }

  ServerContext& context_;
  const Options options_;
  AccessManager& access_ = *context_.access;
  Metrics& metrics_ = *context_.metrics;
  const config::v1::Access& pages_ = context_.options.config.access();

  std::mutex mutex_;
  std::condition_variable claim_ended_;
  std::optional<absl::Status> claim_;

  std::unique_ptr<BackupStreams> backups_;
  EngineThread engine_{[this](const absl::Status& status) {
    options_.on_failure(Explained(*context_.store, status));
    EndClaim(Explained(*context_.store, status));
  }};
  std::unique_ptr<GroupCommit> log_;
  std::unique_ptr<DriverPool> drivers_;
  std::unique_ptr<ExecHook> secret_hook_;
  RequestQueue requests_{engine_, metrics_,
                         options_.store.shared()
                             ? "the leader has stopped, or has lost its lease in etcd"
                             : RequestQueue::kStopping};
  AuditedEndpoint calls_{requests_, access_.audit(), options_.check_room};
  HttpHandler aws_wire_;
  std::unique_ptr<Console> console_;
  std::shared_ptr<const EndpointSnapshot> endpoints_;
  std::optional<DnsZone> zone_;
  std::string own_host_token_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Term>> Term::Start(ServerContext& context, Options options) {
  auto term = std::make_unique<RunningTerm>(context, std::move(options));
  RETURN_IF_ERROR(term->Start());
  return term;
}

absl::Status Term::DryRun(const ServerContext& context) {
  struct Nowhere final : CommitLog, InstanceDriver {
    void Append(uint64_t /*epoch*/, uint64_t /*sequence*/, Batch /*batch*/) override {}
    void Start(DriverCall /*call*/) override {}
  } nowhere;
  Settings settings = context.settings;
  settings.security =
      std::make_shared<SecurityContext>(SecurityContext{settings.security->master_key});
  const absl::Status status =
      Engine::Open(settings, *context.store, nowhere, nowhere, SeededByTheSystem(), absl::Now())
          .status();
  return status.ok() ? status : Explained(*context.store, status);
}

}  // namespace berth
