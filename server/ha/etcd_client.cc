#include "server/ha/etcd_client.h"

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/impl/client_unary_call.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/impl/rpc_method.h>

#include <algorithm>
#include <atomic>
#include <stop_token>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/mutex.h"
#include "base/status.h"
#include "base/text.h"
#include "base/waiting.h"

namespace berth {
namespace {

using google::protobuf::MessageLite;

constexpr absl::Duration kCompactionTimeout = absl::Minutes(2);
constexpr size_t kMaxEtcdErrorBytes = 300;
constexpr absl::Duration kBackoffAfterRefusal = absl::Seconds(1);

bool IsRefusalOfUser(const grpc::Status& status) {
  return status.error_code() == grpc::StatusCode::PERMISSION_DENIED ||
         absl::StrContains(status.error_message(), "authentication failed");
}

class GrpcEtcd final : public EtcdClient {
 public:
  explicit GrpcEtcd(EtcdSettings settings) : settings_(std::move(settings)) {}

  absl::StatusOr<etcd::v1::TxnResponse> Transact(const etcd::v1::TxnRequest& request) override {
    etcd::v1::TxnResponse response;
    RETURN_IF_ERROR(Invoke({"/etcdserverpb.KV/Txn", request, response, settings_.lease * 2 / 3}));
    return response;
  }

  absl::Status Compact(int64_t revision) override {
    etcd::v1::CompactRequest request;
    request.set_revision(revision);
    request.set_physical(true);
    etcd::v1::TxnResponse ignored;
    return Invoke({"/etcdserverpb.KV/Compact", request, ignored, kCompactionTimeout,
                   /*done_already=*/grpc::StatusCode::OUT_OF_RANGE, /*may_need_root=*/true});
  }

  absl::StatusOr<int64_t> Grant(absl::Duration length) override {
    etcd::v1::GrantRequest request;
    request.set_seconds(absl::ToInt64Seconds(length));
    etcd::v1::LeaseResponse response;
    RETURN_IF_ERROR(Invoke({"/etcdserverpb.Lease/LeaseGrant", request, response, length / 2}));
    is_full_ = false;
    return response.id();
  }

  // LeaseKeepAlive is a stream, which etcd ends once it has answered the one request. The timeout
  // is a third of the lease, which leaves time to try other members.
  absl::Status Renew(int64_t lease) override {
    etcd::v1::LeaseRequest request;
    request.set_id(lease);
    etcd::v1::LeaseResponse response;
    RETURN_IF_ERROR(
        Invoke({"/etcdserverpb.Lease/LeaseKeepAlive", request, response, settings_.lease / 3}));
    return response.seconds() > 0 ? absl::OkStatus() : absl::NotFoundError("the lease has ended");
  }

  absl::Status Revoke(int64_t lease) override {
    etcd::v1::LeaseRequest request;
    request.set_id(lease);
    etcd::v1::LeaseResponse ignored;
    return Invoke({"/etcdserverpb.Lease/LeaseRevoke", request, ignored, settings_.lease / 3,
                   /*done_already=*/grpc::StatusCode::NOT_FOUND});
  }

  void Interrupt() override {
    const MutexLock lock(mutex_);
    std::exchange(interruption_, std::stop_source()).request_stop();
  }

  bool is_full() const override { return is_full_; }

 private:
  struct Rpc {
    const char* method;
    const MessageLite& request;
    MessageLite& response;
    absl::Duration timeout;
    grpc::StatusCode done_already = grpc::StatusCode::OK;
    bool may_need_root = false;
  };

  // A connection to one member. It is replaced after any failure, because gRPC would otherwise back
  // off before it reconnects.
  struct Connection {
    std::string endpoint;
    std::shared_ptr<grpc::Channel> channel;
    Mutex login;
    std::string token ABSL_GUARDED_BY(login);
    // This cancels all calls once one has timed out. A compaction would otherwise wait for minutes.
    std::stop_source gone_silent;
  };

  // Tries each member in turn for as long as they fail quickly. With authentication there is one
  // more attempt, because the first failure may only have been an expired token.
  absl::Status Invoke(const Rpc& rpc) {
    const std::stop_token interrupted = NextInterruption();
    absl::Status failure;
    const size_t attempts = settings_.endpoints.size() + (settings_.config.user().empty() ? 0 : 1);
    for (size_t attempt = 0; attempt < attempts; ++attempt) {
      const absl::StatusOr<std::shared_ptr<Connection>> connection = CurrentConnection();
      if (!connection.ok()) return absl::UnavailableError(connection.status().message());
      std::string token;
      grpc::Status status = LogIn(**connection, interrupted, token);
      if (status.ok()) status = Send(**connection, token, rpc, interrupted);
      if (status.ok() || status.error_code() == rpc.done_already) return absl::OkStatus();

      // Neither of these says anything about the member or the login, so the connection is kept.
      if (rpc.may_need_root && status.error_code() == grpc::StatusCode::PERMISSION_DENIED)
        return absl::PermissionDeniedError("etcd lets only its root user do that");
      if (absl::StrContains(status.error_message(), "database space exceeded")) {
        is_full_ = true;
        return absl::UnavailableError(kEtcdIsFull);
      }
      const bool silent = status.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED;
      failure = absl::UnavailableError(absl::StrCat(
          "etcd at ", (*connection)->endpoint, ": ",
          silent ? "no answer in time" : Excerpt(status.error_message(), kMaxEtcdErrorBytes)));
      Abandon(*connection, silent);
      if (IsRefusalOfUser(status)) return BackOffAfter(failure);
      if (silent || interrupted.stop_requested()) break;
    }
    return failure;
  }

  // Stops calling etcd for a while after it has rejected the user. Every member would do the same,
  // and each login costs etcd a slow password hash.
  absl::Status BackOffAfter(const absl::Status& refusal) {
    const MutexLock lock(mutex_);
    backoff_until_ = SinceBoot() + kBackoffAfterRefusal;
    return refusal_ = refusal;
  }

  std::stop_token NextInterruption() {
    const MutexLock lock(mutex_);
    return interruption_.get_token();
  }

  static grpc::Status Send(const Connection& connection, const std::string& token, const Rpc& rpc,
                           const std::stop_token& interrupted) {
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + rpc.timeout));
    // This header makes a member that has lost etcd's own leader fail the call instead of waiting.
    context.AddMetadata("hasleader", "true");
    if (!token.empty()) context.AddMetadata("token", token);
    const auto cancel = [&context] { context.TryCancel(); };
    const std::stop_callback on_interruption(interrupted, cancel);
    const std::stop_callback on_silence(connection.gone_silent.get_token(), cancel);
    return grpc::internal::BlockingUnaryCall<MessageLite, MessageLite>(
        connection.channel.get(), {rpc.method, grpc::internal::RpcMethod::NORMAL_RPC}, &context,
        rpc.request, &rpc.response);
  }

  grpc::Status LogIn(Connection& connection, const std::stop_token& interrupted,
                     std::string& token) const {
    if (settings_.config.user().empty()) return grpc::Status::OK;
    const MutexLock lock(connection.login);
    if (connection.token.empty()) {
      const absl::StatusOr<std::string> password = settings_.ReadPassword();
      if (!password.ok()) return {grpc::UNAUTHENTICATED, std::string(password.status().message())};
      etcd::v1::AuthenticateRequest request;
      request.set_name(settings_.config.user());
      request.set_password(*password);
      etcd::v1::AuthenticateResponse response;
      grpc::Status status = Send(
          connection, "",
          {"/etcdserverpb.Auth/Authenticate", request, response, settings_.lease / 3}, interrupted);
      if (!status.ok()) return status;
      // gRPC aborts on a value that HTTP/2 cannot carry.
      if (std::ranges::all_of(response.token(), absl::ascii_isgraph))
        connection.token = response.token();
    }
    token = connection.token;
    return grpc::Status::OK;
  }

  absl::StatusOr<std::shared_ptr<Connection>> CurrentConnection() {
    const MutexLock lock(mutex_);
    if (connection_ != nullptr) return connection_;
    if (SinceBoot() < backoff_until_) return refusal_;
    ASSIGN_OR_RETURN(const ChannelSecurity security, settings_.ReadSecurity());
    connection_ = std::make_shared<Connection>();
    connection_->endpoint = NextEndpoint();
    connection_->channel = OpenDirectChannel(connection_->endpoint, security);
    return connection_;
  }

  // Chooses the next member. It skips a member that recently timed out: during etcd's own election
  // the live members fail at once, and each retry on the silent one would cost a whole timeout.
  const std::string& NextEndpoint() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto next = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) -> const std::string& {
      return settings_.endpoints[connections_opened_++ % settings_.endpoints.size()];
    };
    const std::string& endpoint = next();
    return endpoint == silent_ && SinceBoot() < avoid_until_ ? next() : endpoint;
  }

  void Abandon(const std::shared_ptr<Connection>& connection, bool silent) {
    if (silent) connection->gone_silent.request_stop();
    const MutexLock lock(mutex_);
    if (connection_ != connection) return;
    connection_ = nullptr;
    if (!silent || SinceBoot() < avoid_until_) return;
    silent_ = connection->endpoint;
    avoid_until_ = SinceBoot() + settings_.lease;
  }

  const EtcdSettings settings_;
  std::atomic<bool> is_full_ = false;
  Mutex mutex_;
  std::stop_source interruption_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<Connection> connection_ ABSL_GUARDED_BY(mutex_);
  size_t connections_opened_ ABSL_GUARDED_BY(mutex_) = 0;
  std::string silent_ ABSL_GUARDED_BY(mutex_);
  absl::Status refusal_ ABSL_GUARDED_BY(mutex_);
  // These two are times on the SinceBoot clock.
  absl::Duration avoid_until_ ABSL_GUARDED_BY(mutex_);
  absl::Duration backoff_until_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<EtcdClient> EtcdClient::Create(EtcdSettings settings) {
  return std::make_unique<GrpcEtcd>(std::move(settings));
}

}  // namespace berth
