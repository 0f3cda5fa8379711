#include "server/server.h"

#include <condition_variable>
#include <mutex>
#include <random>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/http/http_server.h"
#include "base/log.h"
#include "base/status.h"
#include "server/access/access.h"
#include "server/access/audited_endpoint.h"
#include "server/access/gatekeeper.h"
#include "server/awsjson/aws_wire.h"
#include "server/backup/backup_streams.h"
#include "server/console/console.h"
#include "server/drivers/drivers.h"
#include "server/engine/engine_thread.h"
#include "server/engine/front_door.h"
#include "server/grpc/grpc_server.h"
#include "server/joining/enrolment.h"
#include "server/listen_address.h"
#include "server/metrics/metrics.h"
#include "server/secrets/exec_hook.h"
#include "server/traffic/discovery_pages.h"
#include "server/traffic/dns_server.h"
#include "storage/group_commit.h"
#include "storage/rocks_store.h"

namespace berth {
namespace {

Random SeededByTheSystem() {
  std::random_device device;
  std::seed_seq seed{device(), device(), device(), device(),
                     device(), device(), device(), device()};
  return Random(seed);
}

class RunningServer final : public Server {
 public:
  // The engine goes first, so that each call that it took is answered while the ports still serve.
  ~RunningServer() override {
    if (access_ != nullptr) access_->StopFollowing();
    engine_.Stop();
    backups_ = nullptr;
  }

  absl::Status Start(const ServerOptions& options) {
    ASSIGN_OR_RETURN(Settings settings, Settings::FromConfig(options.config));
    ASSIGN_OR_RETURN(access_, Access::Open(options));
    settings.security = access_->security();
    open_metrics_ = options.config.access().open_metrics();
    open_discovery_ = options.config.access().open_discovery();
    ASSIGN_OR_RETURN(drivers_,
                     Drivers::Create(options.config, settings.region,
                                     std::bind_front(&RunningServer::OnDriverResult, this)));
    ASSIGN_OR_RETURN(
        secret_hook_,
        ExecHook::Create(options.config, std::bind_front(&RunningServer::OnSecretFetched, this)));
    settings.secret_hook = secret_hook_.get();
    RETURN_IF_ERROR(StartEngine(settings, options.data_dir));
    RETURN_IF_ERROR(access_->Start(std::bind_front(&RunningServer::OnAdminKey, this)));
    if (!options.dns_address.empty()) RETURN_IF_ERROR(StartDns(options.dns_address));

    calls_.emplace(door_, access_->audit());
    ASSIGN_OR_RETURN(grpc_, GrpcServer::Start(options.grpc_address, *calls_, door_,
                                              access_->authenticator(), access_->certificates()));
    aws_wire_ = AwsWireHandler(*calls_, access_->authenticator(), settings.account_id);
    console_ = Console::Create(*calls_, door_, [this](std::function<void(Call&)> visit) {
      engine_.Post([visit = std::move(visit)](Engine& engine) { visit(engine.call()); });
    });
    ASSIGN_OR_RETURN(
        http_, HttpServer::Start(options.http_address, std::bind_front(&RunningServer::Route, this),
                                 {}, access_->https()));
    grpc_address_ = WithPort(options.grpc_address, grpc_->port());
    http_address_ = WithPort(options.http_address, http_->port());
    drivers_->Open(grpc_address_);
    Log(LogLevel::kInfo, "ready", {{"grpc", grpc_address_}, {"http", http_address_}});
    return absl::OkStatus();
  }

  std::string grpc_address() const override { return grpc_address_; }
  std::string http_address() const override { return http_address_; }
  std::string own_host_token() const override { return own_host_token_; }

  absl::Status Wait(std::stop_token stop) override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, stop, [this] { return !failure_.ok(); });
    return failure_;
  }

 private:
  // Returns when the engine's claim on the store is durable.
  absl::Status StartEngine(const Settings& settings, const std::string& data_dir) {
    ASSIGN_OR_RETURN(store_, RocksStore::Open(data_dir));
    log_ = std::make_unique<GroupCommit>(
        *store_, GroupCommit::Callbacks{
                     .on_durable =
                         [this](uint64_t sequence, absl::Duration took) {
                           engine_.OnDurable(sequence);
                           metrics_->ObserveCommit(took);
                         },
                     .on_failure = [this](const absl::Status& status) { engine_.Fail(status); }});
    absl::StatusOr<std::unique_ptr<Engine>> engine =
        Engine::Open(settings, *store_, *log_, *drivers_, SeededByTheSystem(), absl::Now());
    if (MasterKey::IsOwnError(engine.status())) return engine.status();
    if (!engine.ok()) return store_->Explained(engine.status());
    const State& state = (*engine)->state();
    Log(LogLevel::kInfo, "store loaded",
        {{"folder", data_dir},
         {"epoch", state.meta().epoch()},
         {"instances", state.instances().size()},
         {"tasks", state.tasks().size()}});
    (*engine)->AddObserver(*metrics_);
    backups_ = std::make_unique<BackupStreams>(*store_);
    (*engine)->ServeBackups(*backups_);
    endpoints_ = (*engine)->endpoints();
    own_host_token_ = (*engine)->call().enrolment->OwnHostToken();
    engine_.Start(*std::move(engine));
    engine_.Post([this](Engine& running) {
      running.AfterDurable([this] { Update([this] { claimed_ = true; }); });
    });
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return claimed_ || !failure_.ok(); });
    return failure_;
  }

  absl::Status StartDns(const std::string& address) {
    ASSIGN_OR_RETURN(dns_, DnsServer::Start(address, DnsZone(endpoints_, SeededByTheSystem())));
    Log(LogLevel::kInfo, "serving DNS", {{"dns", WithPort(address, dns_->port())}});
    return absl::OkStatus();
  }

  void OnDriverResult(DriverResult result) {
    engine_.Post([result = std::move(result)](Engine& engine) { engine.OnDriverResult(result); });
  }

  void OnAdminKey(KeyPair key) {
    engine_.Post([key = std::move(key)](Engine& engine) {
      if (const absl::Status status = engine.call().gatekeeper->Adopt(key); !status.ok()) {
        Log(LogLevel::kError, "cannot adopt the admin key", {{"error", status.message()}});
      }
    });
  }

  void OnSecretFetched(FetchedSecret fetched) {
    engine_.Post([fetched = std::move(fetched)](Engine& engine) mutable {
      engine.OnSecretFetched(std::move(fetched));
    });
  }

  void Update(absl::FunctionRef<void()> change) {
    const std::lock_guard lock(mutex_);
    change();
    changed_.notify_all();
  }

  void Route(HttpRequest request, HttpResponder respond) {
    if (request.path == "/healthz") {
      respond({.body = "ok\n"});
    } else if (request.path == "/readyz") {
      AskEngine(EngineThread::kCalls, std::move(respond),
                [](Engine&) { return HttpResponse{.body = "ready\n"}; });
    } else if (request.path == "/metrics") {
      if (auto refusal = access_->RefusePage(request, open_metrics_, std::nullopt)) {
        return respond(*std::move(refusal));
      }
      AskEngine(EngineThread::kMonitoring, std::move(respond), [this](Engine& engine) {
        return HttpResponse{
            .content_type = "text/plain; version=0.0.4; charset=utf-8",
            .body = metrics_->Render(Gauges::Take(engine.call(), engine.backlog_bytes()))};
      });
    } else if (absl::StartsWith(request.path, kDiscoveryPrefix)) {
      auto refusal = access_->RefusePage(request, open_discovery_, DiscoveredCluster(request));
      respond(refusal ? *std::move(refusal) : DiscoveryPage(*endpoints_, request));
    } else if (Console::Serves(request)) {
      const absl::StatusOr<CallerPtr> caller = access_->authenticator().Identify(request);
      if (caller.ok()) return console_->Handle(request, *caller, std::move(respond));
      access_->authenticator().NoteRefusal(request.path, caller.status(), request.address);
      respond(PageRefusal(caller.status()));
    } else {
      aws_wire_(std::move(request), std::move(respond));
    }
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

  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool claimed_ = false;
  absl::Status failure_;

  std::unique_ptr<Access> access_;
  bool open_metrics_ = false;
  bool open_discovery_ = false;
  const std::unique_ptr<Metrics> metrics_ = Metrics::Create();
  std::unique_ptr<RocksStore> store_;
  std::unique_ptr<BackupStreams> backups_;
  EngineThread engine_{[this](const absl::Status& status) {
    Update([&] { failure_ = store_->Explained(status); });
  }};
  std::unique_ptr<GroupCommit> log_;
  std::unique_ptr<Drivers> drivers_;
  std::unique_ptr<ExecHook> secret_hook_;
  FrontDoor door_{engine_, *metrics_};
  std::optional<AuditedEndpoint> calls_;
  HttpHandler aws_wire_;
  std::unique_ptr<Console> console_;
  std::shared_ptr<const EndpointBoard> endpoints_;
  std::unique_ptr<DnsServer> dns_;
  std::unique_ptr<GrpcServer> grpc_;
  std::unique_ptr<HttpServer> http_;
  std::string grpc_address_;
  std::string http_address_;
  std::string own_host_token_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerOptions& options) {
  auto server = std::make_unique<RunningServer>();
  RETURN_IF_ERROR(server->Start(options));
  return server;
}

}  // namespace berth
