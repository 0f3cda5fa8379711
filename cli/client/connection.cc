#include "cli/client/connection.h"

#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/support/channel_arguments.h>
#include <grpcpp/support/sync_stream.h>

#include <optional>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "cli/client/credentials.h"
#include "cli/client/keepalive_probe.h"
#include "cli/client/outage_retrier.h"
#include "cli/output/terminal.h"
#include "protocol/error_cause.h"

namespace berth::cli {
namespace {

using google::protobuf::Message;

constexpr std::chrono::seconds kCallTimeout{60};
// A restored server checks its keys for half as long at most.
constexpr absl::Duration kLongestKeyCheck = absl::Seconds(10);
constexpr int kMaxResponseBytes = 256 << 20;
// Keepalive pings detect a server that has vanished during an idle stream. gRPC servers allow at
// most one ping every five minutes.
constexpr int kKeepaliveMs = 6 * 60 * 1000;

absl::StatusOr<ServerRing> RingOf(absl::string_view servers) {
  ASSIGN_OR_RETURN(std::vector<std::string> list, ParseServerList("--server", servers));
  return ServerRing(std::move(list));
}

std::string MethodOf(const Message& request) {
  const google::protobuf::FileDescriptor& file = *request.GetDescriptor()->file();
  return absl::StrCat(
      "/", file.service_count() > 0 ? file.service(0)->full_name() : "berth.v1.ControlPlane", "/",
      absl::StripSuffix(request.GetDescriptor()->name(), "Request"));
}

absl::Status Decode(const grpc::ByteBuffer& buffer, Message& message) {
  grpc::Slice bytes;
  if (buffer.DumpToSingleSlice(&bytes).ok() &&
      message.ParseFromArray(bytes.begin(), static_cast<int>(bytes.size()))) {
    return absl::OkStatus();
  }
  return absl::InternalError("the reply did not come from a Berth server; check --server");
}

absl::StatusOr<grpc::ByteBuffer> Encode(const Message& request) {
  // Protobuf would only log invalid UTF-8 and send it, and the server's error could not say what is
  // wrong.
  const google::protobuf::LogSilencer silencer;
  const std::string bytes = request.SerializeAsString();
  if (!std::unique_ptr<Message>(request.New())->ParseFromString(bytes)) {
    return absl::InvalidArgumentError("an argument is not UTF-8 text; convert it with iconv");
  }
  const grpc::Slice slice(bytes);
  return grpc::ByteBuffer(&slice, 1);
}

// gRPC's message for a failed connection ends with the operating system's error, which is the
// useful part.
absl::string_view LastClause(absl::string_view message) {
  const size_t colon = message.rfind(": ");
  return colon == absl::string_view::npos ? message : message.substr(colon + 2);
}

// Words a failure to connect. A server with TLS just hangs up on a client without it, so a
// connection that was opened and then closed gets advice about TLS.
absl::Status DialFailure(const ServerRing& ring, absl::string_view message) {
  const auto says = [&](absl::string_view words) { return absl::StrContains(message, words); };
  const bool answered =
      !says("timed out") && (says("Socket closed") || says("reset by peer") || says("handshake") ||
                             says("Handshake") || says("peer certificate"));
  if (answered) {
    return absl::UnavailableError(
        absl::StrCat("cannot talk to ", ring.current(), " (", LastClause(message),
                     "). If the server uses TLS, set $BERTH_CA_FILE to its CA and use a name that "
                     "is in its certificate. If it does not, unset $BERTH_CA_FILE."));
  }
  return absl::UnavailableError(
      absl::StrCat("no server answers at ", ring.current(), " (", LastClause(message), ")",
                   ring.has_several() ? ""
                                      : ". Start one with `berth dev`, or give its gRPC address in "
                                        "--server or $BERTH_SERVER."));
}

// The state of one call to the ring's current server: how far it has got, and what can cancel it.
class CallInProgress {
 public:
  CallInProgress(const ServerRing& ring, const std::shared_ptr<grpc::Channel>& channel,
                 const std::string& bearer, const std::stop_token& stop)
      : ring_(ring), stop_(stop), cancel_(stop, [this] { context_.TryCancel(); }) {
    AddBearerToken(bearer, context_);
    // With a single server there is nowhere to fail over to, so the call just waits.
    if (ring.has_several()) probe_.emplace(channel, context_);
  }

  grpc::ClientContext& context() { return context_; }
  void MarkSent() { stage_ = CallAttempt::kSent; }

  // Decodes one response and passes it to `on_response`. Returns whether to read another.
  bool OnResponse(const grpc::ByteBuffer& buffer, Message& response,
                  const std::function<absl::Status()>& on_response) {
    if (probe_) probe_->OnMessage();
    own_error_ = Decode(buffer, response);
    if (on_response) stage_ = CallAttempt::kStreaming;
    if (own_error_.ok() && on_response) own_error_ = on_response();
    if (!own_error_.ok()) context_.TryCancel();
    return own_error_.ok();
  }

  CallAttempt Ended(const grpc::Status& end) const {
    if (!own_error_.ok()) return {own_error_, stage_};
    const bool timed_out =
        stage_ == CallAttempt::kSent && end.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED;
    return {StatusOf(end), timed_out ? CallAttempt::kTimedOut : stage_};
  }

 private:
  absl::Status StatusOf(const grpc::Status& end) const {
    absl::Status status(static_cast<absl::StatusCode>(end.error_code()), end.error_message());
    if (stop_.stop_requested() && !status.ok()) return absl::CancelledError("interrupted");
    const bool fell_silent = absl::IsCancelled(status) && probe_ && probe_->has_cancelled();
    if (absl::IsDeadlineExceeded(status) || fell_silent) {
      return absl::UnavailableError(absl::StrCat(ring_.current(), " did not answer in time"));
    }
    if (absl::IsCancelled(status)) {
      return absl::UnavailableError(
          absl::StrCat("the server at ", ring_.current(), " is stopping"));
    }
    if (absl::IsUnavailable(status) && stage_ == CallAttempt::kNotSent) {
      return DialFailure(ring_, status.message());
    }
    if (absl::IsUnauthenticated(status)) {
      return absl::UnauthenticatedError(
          absl::StrCat(status.message(), ". $BERTH_CREDENTIALS names the file of the key to use."));
    }
    const auto& trailers = context_.GetServerTrailingMetadata();
    const auto cause = trailers.find(kErrorCauseKey);
    if (cause == trailers.end()) return status;
    return WithErrorCause(status, {{cause->second.data(), cause->second.size()}});
  }

  const ServerRing& ring_;
  const std::stop_token& stop_;
  grpc::ClientContext context_;
  const std::stop_callback<std::function<void()>> cancel_;
  std::optional<KeepaliveProbe> probe_;
  CallAttempt::Stage stage_ = CallAttempt::kNotSent;
  absl::Status own_error_;
};

}  // namespace

Connection::Connection(absl::string_view servers) : ring_(RingOf(servers)) {}

absl::Status Connection::Call(const Message& request, Message& response,
                              const std::stop_token& stop) {
  return Stream(request, response, nullptr, stop);
}

absl::Status Connection::Stream(const Message& request, Message& response,
                                const std::function<absl::Status()>& on_response,
                                const std::stop_token& stop) {
  return WithFailover(request, [&](const grpc::ByteBuffer& buffer) {
    return AttemptCall(MethodOf(request), buffer, response, on_response, stop);
  });
}

absl::Status Connection::BidiStream(const Message& request, Message& response,
                                    const std::function<absl::Status()>& on_response,
                                    const RequestWriter& write_requests,
                                    const std::stop_token& stop) {
  return WithFailover(request, [&](const grpc::ByteBuffer& buffer) {
    return AttemptBidiCall(MethodOf(request), buffer, response, on_response, write_requests, stop);
  });
}

std::string Connection::servers() const { return absl::StrJoin(ring_->servers(), ","); }

absl::Status Connection::WithFailover(const Message& request, AttemptFunction exchange) {
  RETURN_IF_ERROR(ring_.status());
  ASSIGN_OR_RETURN(const grpc::ByteBuffer buffer, Encode(request));
  const auto try_current_server = [&] {
    CallAttempt attempt{.status = channel_ == nullptr ? Dial() : absl::OkStatus()};
    if (attempt.status.ok()) attempt = exchange(buffer);
    if (absl::IsUnavailable(attempt.status)) channel_ = nullptr;
    return attempt;
  };
  for (int retries = 0;; ++retries) {
    absl::Status status = CallWithFailover(*ring_, IsIdempotent(request), try_current_server);
    if (!HasErrorCause(status, kKeysUncheckedCause) || retries * kRetryInterval > kLongestKeyCheck)
      return status;
    if (retries == 0) PrintNote("berth: ", status.message(), "; trying again");
    absl::SleepFor(kRetryInterval);
  }
}

absl::Status Connection::Dial() {
  ASSIGN_OR_RETURN(const ChannelSecurity security, SecurityFromEnvironment(ring_->servers()));
  bearer_ = security.bearer;
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxResponseBytes);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  // $http_proxy is meant for the web, not for a cluster's own network.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // With gRPC's shared pool, a new channel would inherit the backoff of the one that failed.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  channel_ = ring_->Open(security, arguments);
  return absl::OkStatus();
}

CallAttempt Connection::AttemptCall(const std::string& method, grpc::ByteBuffer buffer,
                                    Message& response,
                                    const std::function<absl::Status()>& on_response,
                                    const std::stop_token& stop) {
  grpc::CompletionQueue queue;
  CallInProgress progress(*ring_, channel_, bearer_, stop);
  grpc::ClientContext& context = progress.context();
  if (!on_response) context.set_deadline(std::chrono::system_clock::now() + kCallTimeout);
  const auto call = grpc::GenericStub(channel_).PrepareCall(&context, method, &queue);
  // Only one operation is in flight at a time, so they can all use the same tag.
  void* tag = &queue;
  const auto completed = [&] {
    bool ok = false;
    return queue.Next(&tag, &ok) && ok;
  };

  call->StartCall(tag);
  if (completed()) {
    progress.MarkSent();
    call->WriteLast(buffer, grpc::WriteOptions(), tag);
    completed();
    do {
      call->Read(&buffer, tag);
    } while (completed() && progress.OnResponse(buffer, response, on_response));
  }
  grpc::Status end;
  call->Finish(&end, tag);
  completed();
  return progress.Ended(end);
}

CallAttempt Connection::AttemptBidiCall(const std::string& method, grpc::ByteBuffer buffer,
                                        Message& response,
                                        const std::function<absl::Status()>& on_response,
                                        const RequestWriter& write_requests,
                                        const std::stop_token& stop) {
  // The blocking interface lets one thread write while another handles a response.
  using Factory = grpc::internal::ClientReaderWriterFactory<grpc::ByteBuffer, grpc::ByteBuffer>;
  CallInProgress progress(*ring_, channel_, bearer_, stop);
  const std::unique_ptr<grpc::ClientReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>> call(
      Factory::Create(channel_.get(), {method.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING},
                      &progress.context()));
  // A write that fails on a live connection may have arrived all the same.
  const bool is_connected = channel_->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY;
  if (call->Write(buffer) || is_connected) progress.MarkSent();
  {
    const Send send = [&call](const Message& message) {
      const absl::StatusOr<grpc::ByteBuffer> bytes = Encode(message);
      return bytes.ok() && call->Write(*bytes);
    };
    std::optional<std::jthread> writer_thread;
    while (call->Read(&buffer) && progress.OnResponse(buffer, response, on_response)) {
      if (writer_thread) continue;
      writer_thread.emplace([&](const std::stop_token& has_ended) {
        write_requests(send, has_ended);
        call->WritesDone();
      });
    }
  }
  return progress.Ended(call->Finish());
}

}  // namespace berth::cli
