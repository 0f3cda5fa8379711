#include "cli/connection.h"

#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/support/channel_arguments.h>
#include <grpcpp/support/sync_stream.h>

#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/credentials.h"

namespace berth::cli {
namespace {

using google::protobuf::Message;

constexpr std::chrono::seconds kCallTimeout{60};
constexpr int kMaxResponseBytes = 256 << 20;
// Finds a server that vanished under a quiet stream. gRPC servers allow a ping every five minutes.
constexpr int kKeepaliveMs = 6 * 60 * 1000;

// Also gives the credential to present with each call.
absl::StatusOr<std::shared_ptr<grpc::Channel>> Dial(const std::string& address,
                                                    std::string& bearer) {
  ASSIGN_OR_RETURN(const ChannelSecurity security, SecurityFromEnvironment(address));
  bearer = security.bearer;
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxResponseBytes);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  // $http_proxy is meant for the web, not for a cluster's own network.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // A shared pool would hand a new channel the back-off of the one that failed.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return OpenChannel(address, security, arguments);
}

std::string MethodOf(const Message& request) {
  return absl::StrCat("/berth.v1.ControlPlane/",
                      absl::StripSuffix(request.GetDescriptor()->name(), "Request"));
}

absl::Status Decode(const grpc::ByteBuffer& buffer, Message& message) {
  grpc::Slice bytes;
  if (buffer.DumpToSingleSlice(&bytes).ok() &&
      message.ParseFromArray(bytes.begin(), static_cast<int>(bytes.size()))) {
    return absl::OkStatus();
  }
  return absl::InternalError("the reply is not Berth's; check --server");
}

absl::StatusOr<grpc::ByteBuffer> Encode(const Message& request) {
  // Protobuf would log the fault and send the bytes, for the server to refuse without naming it.
  const google::protobuf::LogSilencer silencer;
  const std::string bytes = request.SerializeAsString();
  if (!std::unique_ptr<Message>(request.New())->ParseFromString(bytes)) {
    return absl::InvalidArgumentError("an argument is not UTF-8 text; convert it with iconv");
  }
  const grpc::Slice slice(bytes);
  return grpc::ByteBuffer(&slice, 1);
}

// gRPC's own words for a failed dial end with the system's.
absl::string_view LastClause(absl::string_view message) {
  const size_t colon = message.rfind(": ");
  return colon == absl::string_view::npos ? message : message.substr(colon + 2);
}

// A server with TLS hangs up on a client without, and gRPC can say no more than that.
absl::Status DialFailure(const std::string& address, absl::string_view message) {
  const bool answered =
      absl::StrContains(message, "Socket closed") || absl::StrContains(message, "reset by peer") ||
      absl::StrContains(message, "handshake") || absl::StrContains(message, "Handshake") ||
      absl::StrContains(message, "peer certificate");
  if (answered) {
    return absl::UnavailableError(absl::StrCat(
        "cannot talk to ", address, " (", LastClause(message),
        "). Set $BERTH_CA_FILE to the server's CA if it has TLS, and only then; and dial a name "
        "that its certificate bears."));
  }
  return absl::UnavailableError(absl::StrCat(
      "no server answers at ", address, " (", LastClause(message),
      "). Start one with `berth dev`, or give its gRPC address in --server or $BERTH_SERVER."));
}

absl::Status StatusOf(const grpc::Status& end, const std::string& address, bool connected,
                      const std::stop_token& stop) {
  absl::Status status(static_cast<absl::StatusCode>(end.error_code()), end.error_message());
  if (stop.stop_requested() && !status.ok()) return absl::CancelledError("interrupted");
  if (absl::IsDeadlineExceeded(status)) {
    status = absl::UnavailableError(absl::StrCat(address, " did not answer in time"));
  } else if (absl::IsCancelled(status)) {
    status = absl::UnavailableError(absl::StrCat("the server at ", address, " is stopping"));
  } else if (absl::IsUnavailable(status) && !connected) {
    status = DialFailure(address, status.message());
  } else if (absl::IsUnauthenticated(status)) {
    status = absl::UnauthenticatedError(
        absl::StrCat(status.message(), ". $BERTH_CREDENTIALS names the file of the key to use."));
  }
  return status;
}

}  // namespace

absl::Status Connection::Call(const Message& request, Message& response,
                              const std::stop_token& stop) {
  return Exchange(request, response, nullptr, stop);
}

absl::Status Connection::Stream(const Message& request, Message& response,
                                const std::function<absl::Status()>& on_response,
                                const std::stop_token& stop) {
  return Exchange(request, response, on_response, stop);
}

absl::Status Connection::Exchange(const Message& request, Message& response,
                                  const std::function<absl::Status()>& on_response,
                                  const std::stop_token& stop) {
  RETURN_IF_ERROR(CheckAddress("--server", address_));
  ASSIGN_OR_RETURN(grpc::ByteBuffer buffer, Encode(request));
  if (channel_ == nullptr) {
    ASSIGN_OR_RETURN(channel_, Dial(address_, bearer_));
  }

  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  Present(bearer_, context);
  if (!on_response) context.set_deadline(std::chrono::system_clock::now() + kCallTimeout);
  const auto call = grpc::GenericStub(channel_).PrepareCall(&context, MethodOf(request), &queue);
  const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
  // One operation is under way at a time, so the tag says nothing.
  void* tag = &queue;
  const auto completed = [&] {
    bool ok = false;
    return queue.Next(&tag, &ok) && ok;
  };

  call->StartCall(tag);
  const bool connected = completed();
  absl::Status status;
  if (connected) {
    call->WriteLast(buffer, grpc::WriteOptions(), tag);
    completed();
    while (status.ok()) {
      call->Read(&buffer, tag);
      if (!completed()) break;
      status = Decode(buffer, response);
      if (status.ok() && on_response) status = on_response();
    }
    if (!status.ok()) context.TryCancel();
  }
  grpc::Status end;
  call->Finish(&end, tag);
  completed();
  RETURN_IF_ERROR(status);

  status = StatusOf(end, address_, connected, stop);
  if (absl::IsUnavailable(status)) channel_ = nullptr;
  return status;
}

absl::Status Connection::Converse(const Message& request, Message& response,
                                  const std::function<absl::Status()>& on_response,
                                  const Speaker& speak, const std::stop_token& stop) {
  RETURN_IF_ERROR(CheckAddress("--server", address_));
  ASSIGN_OR_RETURN(grpc::ByteBuffer buffer, Encode(request));
  if (channel_ == nullptr) {
    ASSIGN_OR_RETURN(channel_, Dial(address_, bearer_));
  }

  // The blocking interface, since it lets one thread write while another is busy with a response.
  using Factory = grpc::internal::ClientReaderWriterFactory<grpc::ByteBuffer, grpc::ByteBuffer>;
  grpc::ClientContext context;
  Present(bearer_, context);
  const std::string method = MethodOf(request);
  const std::unique_ptr<grpc::ClientReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>> call(
      Factory::Create(channel_.get(), {method.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING},
                      &context));
  const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
  const bool connected = call->Write(buffer);
  absl::Status status;
  {
    const Send send = [&call](const Message& message) {
      const absl::StatusOr<grpc::ByteBuffer> bytes = Encode(message);
      return bytes.ok() && call->Write(*bytes);
    };
    const std::jthread speaker([&](const std::stop_token& has_ended) {
      speak(send, has_ended);
      call->WritesDone();
    });
    while (status.ok() && call->Read(&buffer)) {
      status = Decode(buffer, response);
      if (status.ok()) status = on_response();
    }
    if (!status.ok()) context.TryCancel();
  }
  const grpc::Status end = call->Finish();
  RETURN_IF_ERROR(status);
  status = StatusOf(end, address_, connected, stop);
  if (absl::IsUnavailable(status)) channel_ = nullptr;
  return status;
}

absl::Status CheckAddress(absl::string_view flag, absl::string_view address) {
  const size_t colon = address.rfind(':');
  if (uint32_t port = 0; colon != absl::string_view::npos && colon > 0 &&
                         absl::SimpleAtoi(address.substr(colon + 1), &port) && port <= 65535 &&
                         !absl::StrContains(address, '/')) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat(flag, ": ", Quote(address), " is not HOST:PORT, such as 127.0.0.1:7400"));
}

}  // namespace berth::cli
