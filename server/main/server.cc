#include "server/main/server.h"

#include <condition_variable>

#include "absl/strings/match.h"
#include "base/log.h"
#include "base/mutex.h"
#include "base/status.h"
#include "base/text.h"
#include "server/config/listen_address.h"
#include "server/ha/replicated_backend.h"
#include "server/main/modules.h"
#include "server/modules/discovery/discovery_pages.h"
#include "server/rpc/errors.h"
#include "server/term/config_reload.h"
#include "server/term/term.h"
#include "server/wires/aws/aws_wire.h"
#include "server/wires/dns/dns_server.h"
#include "server/wires/grpc/grpc_server.h"
#include "storage/replication/replica.h"

namespace berth {
namespace {

// A replica that started by itself would make a second cluster out of the same hosts, and it might
// lack the latest commits.
absl::Status CheckNotAReplica(const ServerContext& context) {
  const auto mark = Replica::ReadMark(*context.store);
  if (!mark.ok()) return context.store->AsStoreError(mark.status());
  if (!mark->has_value()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the store in ", Quote(context.options.data_dir), " is a replica of a log in etcd, and the ",
      "config has no etcd. Give the cluster's --config; or, to go on with this server alone, stop ",
      "the others and run `berth store detach`"));
}

class RunningServer final : public Server {
 public:
  explicit RunningServer(const ServerOptions& options) : context_{AllModules(), options} {}

  // The backend goes first, so that each call that it took is answered while the ports still serve.
  ~RunningServer() override {
    if (context_.access != nullptr) context_.access->StopWatchingFiles();
    if (backend_ != nullptr) backend_->Stop();
  }

  absl::Status Start() {
    RETURN_IF_ERROR(ReadConfig());
    RETURN_IF_ERROR(options_.config.has_etcd() ? StartAsMember() : StartAlone());
    Log(LogLevel::kInfo, "ready", {{"grpc", grpc_address_}, {"http", http_address_}});
    return absl::OkStatus();
  }

  std::string grpc_address() const override { return grpc_address_; }
  std::string http_address() const override { return http_address_; }
  std::string own_host_token() const override { return own_host_token_; }

  void Reload(const absl::StatusOr<config::v1::ServerConfig>& config) override {
    absl::Status status = config.status();
    if (status.ok() && config->has_etcd())
      status = EtcdSettings::FromConfig(config->etcd()).status();
    status.ok() ? backend_->Reload(*config) : LogRefusedConfig(status);
  }

  absl::Status Wait(std::stop_token stop) override {
    MutexLock lock(mutex_);
    failed_.wait(lock, stop,
                 [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !failure_.ok(); });
    return failure_;
  }

 private:
  // Drivers and hooks belong to a term, but a fault in their config must not wait for a failover.
  absl::Status ReadConfig() {
    ASSIGN_OR_RETURN(context_.settings, Settings::FromConfig(options_.config));
    context_.settings.reset_clock = options_.reset_clock;
    ASSIGN_OR_RETURN(context_.access, AccessManager::Open(options_));
    return CheckPrograms(options_.config, context_.settings);
  }

  absl::Status StartAlone() {
    ASSIGN_OR_RETURN(context_.store, RocksStore::Open(options_.data_dir));
    RETURN_IF_ERROR(CheckNotAReplica(context_));
    ASSIGN_OR_RETURN(std::unique_ptr<Term> started,
                     Term::Start(context_, {*context_.store, on_failure_}));
    Term& term = *started;
    backend_ = std::move(started);
    own_host_token_ = term.own_host_token();
    RETURN_IF_ERROR(OpenPorts(nullptr));
    term.drivers().Open(grpc_address_);
    return absl::OkStatus();
  }

  absl::Status StartAsMember() {
    ASSIGN_OR_RETURN(EtcdSettings etcd, EtcdSettings::FromConfig(options_.config.etcd()));
    if (!options_.peer_address.empty()) {
      RETURN_IF_ERROR(CheckDialable("--peer-addr", options_.peer_address, "10.0.0.2:7400"));
    }
    if (options_.discard_sealed) {
      return InvalidParameter(
          "--discard-sealed",
          "is for a single server; stop every server, run `berth store detach`, ",
          "and start that one without etcd");
    }
    ASSIGN_OR_RETURN(context_.store, RocksStore::Open(options_.data_dir));
    if (!options_.config.logs().has_bucket() && options_.config.logs().folder().empty()) {
      Log(LogLevel::kWarning,
          "each server keeps its own log store, so after a failover only the output that hosts "
          "still "
          "have can be read; give the config a logs.bucket");
    }
    auto created = std::make_unique<ReplicatedBackend>(context_, std::move(etcd), on_failure_);
    ReplicatedBackend& member = *created;
    backend_ = std::move(created);
    RETURN_IF_ERROR(OpenPorts(&member.peers()));
    return member.Join(options_.peer_address.empty() ? Dialable(grpc_address_)
                                                     : options_.peer_address);
  }

  absl::Status OpenPorts(StreamEndpoint* peers) {
    AccessManager& access = *context_.access;
    RETURN_IF_ERROR(access.Start(std::bind_front(&Backend::Adopt, backend_.get())));
    if (!options_.dns_address.empty()) {
      ASSIGN_OR_RETURN(dns_, DnsServer::Start(options_.dns_address,
                                              std::bind_front(&Backend::Resolve, backend_.get())));
      Log(LogLevel::kInfo, "serving DNS", {{"dns", WithPort(options_.dns_address, dns_->port())}});
    }
    ASSIGN_OR_RETURN(grpc_, GrpcServer::Start(options_.grpc_address,
                                              {context_.modules.methods(), backend_->calls(),
                                               backend_->streams(), peers},
                                              access.authenticator(), access.certificates()));
    ASSIGN_OR_RETURN(
        http_, HttpServer::Start(options_.http_address,
                                 std::bind_front(&RunningServer::Route, this), {}, access.https()));
    grpc_address_ = WithPort(options_.grpc_address, grpc_->port());
    http_address_ = WithPort(options_.http_address, http_->port());
    return absl::OkStatus();
  }

  void Route(HttpRequest request, HttpResponder respond) {
    if (request.path == "/healthz") return respond({.body = "ok\n"});
    // A local Prometheus or Traefik runs as a user of its own, and these pages change nothing.
    const bool is_page = request.path == "/readyz" || request.path == "/metrics" ||
                         absl::StartsWith(request.path, discovery::kDiscoveryPrefix);
    const absl::Status allowed = is_page
                                     ? absl::OkStatus()
                                     : context_.access->authenticator().CheckConnection(
                                           request.address, request.server_address, request.path);
    if (!allowed.ok())
      return respond(RefuseAwsCall(request, allowed).value_or(PageRefusal(allowed)));
    backend_->Serve(std::move(request), std::move(respond));
  }

  Mutex mutex_;
  std::condition_variable_any failed_;
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
  const OnFailure on_failure_ = [this](const absl::Status& status) {
    const MutexLock lock(mutex_);
    failure_.Update(status);
    failed_.notify_all();
  };

  ServerContext context_;
  const ServerOptions& options_ = context_.options;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<DnsServer> dns_;
  std::unique_ptr<GrpcServer> grpc_;
  std::unique_ptr<HttpServer> http_;
  std::string grpc_address_;
  std::string http_address_;
  std::string own_host_token_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerOptions& options) {
  auto server = std::make_unique<RunningServer>(options);
  RETURN_IF_ERROR(server->Start());
  return server;
}

}  // namespace berth
