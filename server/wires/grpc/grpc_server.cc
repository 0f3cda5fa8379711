#include "server/wires/grpc/grpc_server.h"

#include <grpcpp/alarm.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/async_unary_call.h>

#include <atomic>
#include <deque>
#include <list>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/mutex.h"
#include "base/status.h"
#include "base/text.h"
#include "berth/peer/v1/peer.pb.h"
#include "protocol/channel.h"
#include "protocol/error_cause.h"
#include "server/auth/authenticator.h"
#include "server/config/listen_address.h"
#include "server/wires/grpc/call_authenticator.h"
#include "server/wires/grpc/close_connections.h"
#include "server/wires/grpc/completion_queues.h"
#include "server/wires/grpc/health.h"
#include "server/wires/grpc/listener.h"
#include "server/wires/grpc/tls_credentials.h"
#include "server/wires/grpc/unread_replies.h"

namespace berth {
namespace {

using google::protobuf::Message;
using google::protobuf::MethodDescriptor;

// A follower's forwarding stream carries the replies for all of that follower's clients.
constexpr size_t kMaxUnsentPeerBytes = size_t{512} << 20;
// One thread reads every socket, and handles all that one socket has delivered before it reads the
// next. Without this limit, one client could delay the agents' heartbeats. A client queues its
// further calls by itself.
constexpr int kMaxCallsPerConnection = 2048;
// This is more than an agent has in flight, so its heartbeats are still read while the engine is
// busy.
constexpr int kMaxUnprocessedMessages = 256;
// Clients refuse more than 8 KiB of trailers, and a message is percent-encoded in them.
constexpr size_t kMaxErrorBytes = 2400;
constexpr auto kShutdownGrace = std::chrono::milliseconds(100);

// Returns the status with which to end a call, and adds its cause to the call's trailing metadata.
grpc::Status ToGrpc(const absl::Status& status, grpc::ServerContext& context) {
  if (const std::string cause = ErrorCauseName(status); !cause.empty()) {
    context.AddTrailingMetadata(kErrorCauseKey, cause);
  }
  const absl::string_view message = status.message();
  return {static_cast<grpc::StatusCode>(status.code()), message.size() <= kMaxErrorBytes
                                                            ? std::string(message)
                                                            : Excerpt(message, kMaxErrorBytes)};
}

grpc::ByteBuffer Serialize(const Message& message) {
  grpc::Slice slice(message.ByteSizeLong());
  message.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slice.begin()));
  return {&slice, 1};
}

absl::StatusOr<MessagePtr> Parse(const grpc::ByteBuffer& buffer, const Message& prototype) {
  grpc::Slice slice;
  MessagePtr message(prototype.New());
  if ((buffer.TrySingleSlice(&slice).ok() || buffer.DumpToSingleSlice(&slice).ok()) &&
      message->ParseFromArray(slice.begin(), static_cast<int>(slice.size()))) {
    return message;
  }
  return absl::InvalidArgumentError(absl::StrCat("the request is not a valid ",
                                                 prototype.GetTypeName(),
                                                 "; check that its strings are UTF-8"));
}

// A service whose methods take and return bytes, built from descriptors as generated code would be.
class RawService final : public grpc::Service {
 public:
  int Add(const MethodDescriptor& method, bool as_stream) {
    using Kind = grpc::internal::RpcMethod;
    const std::string& path =
        paths_.emplace_back(absl::StrCat("/", method.service()->full_name(), "/", method.name()));
    AddMethod(new grpc::internal::RpcServiceMethod(
        path.c_str(), as_stream ? Kind::BIDI_STREAMING : Kind::NORMAL_RPC, nullptr));
    const int index = static_cast<int>(paths_.size()) - 1;
    MarkMethodRaw(index);
    return index;
  }

  using Service::RequestAsyncBidiStreaming;
  using Service::RequestAsyncUnary;

 private:
  std::deque<std::string> paths_;
};

// The state that all calls share. It counts the open calls, since the queues may be shut down only
// when none is left.
struct SharedState {
  Endpoint& calls;
  CallAuthenticator authenticator;
  std::optional<CompletionQueues> queues;
  std::atomic<int64_t> open_calls = 0;
  UnreadReplies unread;
  int port = 0;
};

class OpenCallGuard {
 public:
  explicit OpenCallGuard(SharedState& shared) : shared_(shared) { ++shared_.open_calls; }
  OpenCallGuard(const OpenCallGuard&) = delete;
  OpenCallGuard& operator=(const OpenCallGuard&) = delete;
  ~OpenCallGuard() {
    if (--shared_.open_calls == 0) shared_.open_calls.notify_all();
  }

 private:
  SharedState& shared_;
};

struct Route {
  SharedState& shared;
  RawService& service;
  int index;
  bool is_public = false;
};

// One unary call. The object is created to wait for a request, and deletes itself once the reply is
// sent.
class UnaryCall {
 public:
  static void Await(Route route, const Method& method) { new UnaryCall(route, method); }

 private:
  UnaryCall(Route route, const Method& method) : route_(route), method_(method) {
    grpc::ServerCompletionQueue* queue = route.shared.queues->main();
    route.service.RequestAsyncUnary(route.index, &context_, &request_, &writer_, queue, queue,
                                    &arrived_);
  }

  void OnArrived(bool ok) {
    if (!ok) {
      delete this;
      return;
    }
    Await(route_, method_);
    absl::StatusOr<CallerPtr> caller =
        route_.shared.authenticator.Identify(context_, method_.name, method_.rule);
    absl::StatusOr<MessagePtr> request =
        caller.ok() ? Parse(request_, *method_.request_prototype) : caller.status();
    if (!request.ok()) {
      route_.shared.calls.CountRefusal(&method_, Wire::kGrpc, request.status().code());
      return Finish(std::move(request));
    }
    route_.shared.calls.Submit(
        method_, Wire::kGrpc, *std::move(caller), *std::move(request),
        [this](absl::StatusOr<MessagePtr> result) { Finish(std::move(result)); });
  }

  void Finish(absl::StatusOr<MessagePtr> result) {
    const grpc::ByteBuffer reply = result.ok() ? Serialize(**result) : grpc::ByteBuffer();
    route_.shared.unread.Add(unread_handle_, reply.Length(), [this] {
      CloseIfStuck(route_.shared.port, context_.peer());
      context_.TryCancel();
    });
    if (result.ok()) {
      writer_.Finish(reply, grpc::Status::OK, &finished_);
    } else {
      writer_.FinishWithError(ToGrpc(result.status(), context_), &finished_);
    }
  }

  const Route route_;
  const OpenCallGuard counted_{route_.shared};
  const Method& method_;
  grpc::ServerContext context_;
  grpc::ByteBuffer request_;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> writer_{&context_};
  UnreadReplies::Handle unread_handle_;
  Completion arrived_ = [this](bool ok) { OnArrived(ok); };
  Completion finished_ = [this](bool) {
    route_.shared.unread.Remove(unread_handle_);
    delete this;
  };
};

// One streaming call. The object keeps itself alive through `self_` until gRPC has ended the call
// and each of its operations, which `operations_` counts. At most one read and one write are in
// flight. Reading pauses while the endpoint has kMaxUnprocessedMessages unprocessed messages, and a
// client that lets too many unsent bytes pile up is cancelled.
class Stream final : public StreamPeer {
 public:
  static void Await(Route route, const StreamMethod& method, StreamEndpoint& endpoint) {
    auto stream = std::make_shared<Stream>(route, method, endpoint);
    stream->self_ = stream;
    stream->context_.AsyncNotifyWhenDone(&stream->done_step_);
    route.service.RequestAsyncBidiStreaming(route.index, &stream->context_, &stream->stream_,
                                            stream->queue_.get(), route.shared.queues->main(),
                                            &stream->arrived_step_);
  }

  Stream(Route route, const StreamMethod& method, StreamEndpoint& endpoint)
      : route_(route), method_(method), endpoint_(endpoint) {}

  void Send(const Message& message) override {
    grpc::ByteBuffer buffer = Serialize(message);
    const MutexLock lock(mutex_);
    if (closing_ || done_) return;
    if (unsent_bytes_ > method_.options.max_unsent_bytes) return context_.TryCancel();
    unsent_bytes_ += buffer.Length();
    unsent_.emplace_back().Swap(&buffer);
    if (std::exchange(writing_, true)) return;
    // Writing makes system calls, which are too slow for the engine's thread, so an alarm hands the
    // write to the queue's thread.
    ++operations_;
    wake_.Set(queue_.get(), gpr_time_0(GPR_CLOCK_MONOTONIC), &woken_step_);
  }

  void Close(const absl::Status& status) override {
    const MutexLock lock(mutex_);
    if (closing_ || done_) return;
    closing_ = ToGrpc(status, context_);
    WriteNext();
  }

  void OnTaken() override {
    const MutexLock lock(mutex_);
    if (unprocessed_-- == kMaxUnprocessedMessages && !closing_ && !done_) Read();
  }

 private:
  // Returns a completion that runs `body`, and releases the stream if that was its last operation.
  Completion CompletionFor(void (Stream::*body)(bool)) {
    return [this, body](bool ok) {
      (this->*body)(ok);
      std::shared_ptr<Stream> last;
      const MutexLock lock(mutex_);
      if (--operations_ == 0) last.swap(self_);
    };
  }

  void OnArrived(bool ok) {
    if (!ok) {
      const MutexLock lock(mutex_);
      --operations_;  // gRPC never signals the end of a call that did not begin.
      return;
    }
    Await(route_, method_, endpoint_);
    absl::StatusOr<CallerPtr> caller =
        route_.is_public ? Unverified("", AddressOf(context_))
                         : route_.shared.authenticator.Identify(
                               context_, method_.descriptor->name(), method_.rule);
    if (!caller.ok()) return Close(caller.status());
    const MutexLock lock(mutex_);
    caller_ = *std::move(caller);
    Read();
  }

  void OnRead(bool ok) {
    if (!ok && method_.options.reports_input_ended && !done_)
      return Report(StreamEvent::kInputEnded);
    if (!ok) return Close(absl::OkStatus());
    absl::StatusOr<MessagePtr> message = Parse(incoming_, *method_.request_prototype);
    // Otherwise an idle stream would keep the buffer of its last message.
    incoming_.Clear();
    if (!message.ok()) return Close(message.status());
    if (!done_) Report(StreamEvent::kMessage, *std::move(message));
    const MutexLock lock(mutex_);
    if (++unprocessed_ == kMaxUnprocessedMessages) return;
    if (method_.descriptor->client_streaming() && !closing_ && !done_) Read();
  }

  void OnWoken(bool /*ok*/) {
    const MutexLock lock(mutex_);
    writing_ = false;
    WriteNext();
  }

  void OnWritten(bool ok) {
    MutexLock lock(mutex_);
    writing_ = false;
    unsent_bytes_ -= unsent_.front().Length();
    unsent_.pop_front();
    if (!ok) return context_.TryCancel();
    WriteNext();
    const bool drained = !writing_ && !done_;
    lock.Unlock();
    if (drained && method_.options.reports_drained) Report(StreamEvent::kDrained);
  }

  void OnFinished(bool /*ok*/) {}

  void OnDone(bool /*ok*/) {
    {
      const MutexLock lock(mutex_);
      done_ = true;
      if (caller_ == nullptr) return;
    }
    Report(StreamEvent::kClosed);
  }

  void Read() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    ++operations_;
    stream_.Read(&incoming_, &read_step_);
  }

  void WriteNext() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (writing_ || done_ || (unsent_.empty() && !closing_)) return;
    writing_ = true;
    ++operations_;
    if (unsent_.empty()) {
      stream_.Finish(*closing_, &finished_step_);
    } else {
      stream_.Write(unsent_.front(), &written_step_);
    }
  }

  void Report(StreamEvent::Type type, MessagePtr message = nullptr) {
    endpoint_.Deliver({&method_, type, self_, std::move(message), caller_});
  }

  const Route route_;
  const OpenCallGuard counted_{route_.shared};
  const StreamMethod& method_;
  StreamEndpoint& endpoint_;
  const std::shared_ptr<grpc::CompletionQueue> queue_ = route_.shared.queues->ForStream();
  grpc::ServerContext context_;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream_{&context_};
  grpc::ByteBuffer incoming_;
  grpc::Alarm wake_;
  std::shared_ptr<Stream> self_;
  Completion arrived_step_ = CompletionFor(&Stream::OnArrived);
  Completion read_step_ = CompletionFor(&Stream::OnRead);
  Completion woken_step_ = CompletionFor(&Stream::OnWoken);
  Completion written_step_ = CompletionFor(&Stream::OnWritten);
  Completion finished_step_ = CompletionFor(&Stream::OnFinished);
  Completion done_step_ = CompletionFor(&Stream::OnDone);

  Mutex mutex_;
  // The first two operations are the call's arrival and its end, which may complete on different
  // threads.
  int operations_ ABSL_GUARDED_BY(mutex_) = 2;
  // A list is used because even an empty deque allocates 512 bytes.
  std::list<grpc::ByteBuffer> unsent_ ABSL_GUARDED_BY(mutex_);
  size_t unsent_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int unprocessed_ ABSL_GUARDED_BY(mutex_) = 0;
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<grpc::Status> closing_ ABSL_GUARDED_BY(mutex_);
  // This is set once, under the lock, before the first read. While it is null, the endpoint is not
  // told about the stream.
  CallerPtr caller_;
  bool done_ = false;  // Written only by queue_'s thread, which may read it without the lock.
};

class GrpcServerImpl final : public GrpcServer {
 public:
  GrpcServerImpl(const Endpoints& endpoints, const Authenticator& authenticator)
      : shared_{endpoints.calls, {authenticator, /*verifies=*/endpoints.peers == nullptr}},
        endpoints_(endpoints) {}

  ~GrpcServerImpl() override {
    listener_ = nullptr;
    if (server_ != nullptr) {
      const std::jthread closer = CloseConnectionsAfter(5 * kShutdownGrace, shared_.port);
      server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
    }
    while (const int64_t open = shared_.open_calls) shared_.open_calls.wait(open);
    if (shared_.queues) shared_.queues->Stop();
  }

  absl::Status Start(const std::string& address, const Certificates* certificates) {
    ASSIGN_OR_RETURN(listener_, GrpcListener::Bind(address));
    shared_.port = listener_->port();
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    credentials_ =
        certificates != nullptr ? TlsCredentials(*certificates) : grpc::InsecureServerCredentials();
    acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials_);
    // Nothing reads channelz's counters.
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsPerConnection);
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    shared_.queues.emplace(builder.AddCompletionQueue());

    std::vector<std::function<void()>> starts;
    for (const Method& method : endpoints_.methods.methods()) {
      starts.emplace_back([route = Add(*method.descriptor, /*as_stream=*/false), &method] {
        UnaryCall::Await(route, method);
      });
    }
    const auto add_stream = [&](const StreamMethod& method, StreamEndpoint& endpoint,
                                bool is_public) {
      Route route = Add(*method.descriptor, /*as_stream=*/true);
      route.is_public = is_public;
      starts.emplace_back([route, &method, &endpoint] { Stream::Await(route, method, endpoint); });
    };
    for (const StreamMethod& method : endpoints_.methods.streams()) {
      add_stream(method, endpoints_.streams, /*is_public=*/false);
    }
    if (endpoints_.peers != nullptr) add_stream(peering_, *endpoints_.peers, /*is_public=*/true);
    for (HealthMethod* health : {&health_check_, &health_watch_}) {
      add_stream(health->method(), *health, /*is_public=*/true);
      for (const auto& [name, service] : services_) health->AddService(name);
    }
    for (auto& [name, service] : services_) builder.RegisterService(&service);
    server_ = builder.BuildAndStart();
    shared_.queues->Start();
    if (server_ == nullptr) return absl::InternalError("gRPC did not start");
    shared_.authenticator.server_address = WithPort(address, shared_.port);
    for (const std::function<void()>& start : starts) start();
    listener_->Start([this](int descriptor) {
      grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
      connection.fd = descriptor;
      acceptor_->HandleNewConnection(&connection);
    });
    return absl::OkStatus();
  }

  int port() const override { return shared_.port; }

 private:
  Route Add(const MethodDescriptor& method, bool as_stream) {
    RawService& service = services_[method.service()->full_name()];
    return {shared_, service, service.Add(method, as_stream)};
  }

  SharedState shared_;
  const Endpoints endpoints_;
  const StreamMethod peering_{MethodTaking(*peer::v1::OpenRequest::descriptor()),
                              &peer::v1::OpenRequest::default_instance(),
                              {.max_unsent_bytes = kMaxUnsentPeerBytes}};
  HealthMethod health_check_{HealthMethod::kCheck};
  HealthMethod health_watch_{HealthMethod::kWatch};
  std::map<std::string, RawService> services_;
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::unique_ptr<GrpcListener> listener_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const std::string& address,
                                                              const Endpoints& endpoints,
                                                              const Authenticator& authenticator,
                                                              const Certificates* certificates) {
  KeepGrpcUntilExit();
  gpr_set_log_function([](gpr_log_func_args* entry) {
    Log(LogLevel::kDebug, "gRPC", {{"detail", entry->message}});
  });
  auto transport = std::make_unique<GrpcServerImpl>(endpoints, authenticator);
  if (absl::Status status = transport->Start(address, certificates); !status.ok()) return status;
  return transport;
}

}  // namespace berth
