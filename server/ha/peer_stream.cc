#include "server/ha/peer_stream.h"

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/impl/rpc_method.h>
#include <grpcpp/support/sync_stream.h>

#include <atomic>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/waiting.h"
#include "protocol/channel.h"

namespace berth {
namespace {

constexpr size_t kMaxPeerErrorBytes = 300;
constexpr absl::Duration kWatchPeriod = absl::Milliseconds(100);

class GrpcPeerStream final : public PeerStream {
 public:
  GrpcPeerStream(const PeerDialInfo& call, absl::Duration timeout, const std::stop_token& stop)
      : address_(call.address),
        channel_(OpenDirectChannel(call.address, {.tls = !call.presence.tls_name().empty(),
                                                  .ca_pem = call.presence.ca_pem(),
                                                  .server_name = call.presence.tls_name()})),
        on_stop_(stop, [this] { context_.TryCancel(); }),
        watchdog_(std::bind_front(&GrpcPeerStream::Watch, this, timeout)),
        stream_(Streams::Create(
            channel_.get(),
            {"/berth.peer.v1.Peering/Open", grpc::internal::RpcMethod::BIDI_STREAMING},
            &context_)) {
    peer::v1::OpenRequest request;
    *request.mutable_greeting() = call.greeting;
    stream_->Write(request);
  }

  ~GrpcPeerStream() override { context_.TryCancel(); }

  bool Read(peer::v1::OpenResponse& response) override {
    const bool read = stream_->Read(&response);
    heard_ = true;
    return read;
  }
  bool Write(const peer::v1::OpenRequest& request) override { return stream_->Write(request); }
  void Cancel() override { context_.TryCancel(); }

  absl::Status Finish() override {
    const grpc::Status status = stream_->Finish();
    if (status.ok()) return absl::OkStatus();
    return absl::UnavailableError(absl::StrCat(
        "the server at ", address_, ": ",
        silent_ ? "no answer in time" : Excerpt(status.error_message(), kMaxPeerErrorBytes)));
  }

 private:
  using Streams =
      grpc::internal::ClientReaderWriterFactory<peer::v1::OpenRequest, peer::v1::OpenResponse>;

  // Silence is measured by counting sleeps instead of reading a clock, so that a pause of this
  // process is not blamed on the other server.
  void Watch(absl::Duration timeout, const std::stop_token& stop) {
    for (absl::Duration silence; Sleep(kWatchPeriod, stop);) {
      silence = heard_.exchange(false) ? absl::ZeroDuration() : silence + kWatchPeriod;
      if (silence < timeout) continue;
      silent_ = true;
      return Cancel();
    }
  }

  const std::string address_;
  const std::shared_ptr<grpc::Channel> channel_;
  grpc::ClientContext context_;
  std::atomic<bool> heard_ = false;
  std::atomic<bool> silent_ = false;
  // These two are declared before `stream_`, because opening it blocks until there is a connection.
  const std::stop_callback<std::function<void()>> on_stop_;
  const std::jthread watchdog_;
  const std::unique_ptr<grpc::ClientReaderWriter<peer::v1::OpenRequest, peer::v1::OpenResponse>>
      stream_;
};

}  // namespace

std::unique_ptr<PeerStream> PeerStream::Dial(const PeerDialInfo& call, absl::Duration timeout,
                                             const std::stop_token& stop) {
  return std::make_unique<GrpcPeerStream>(call, timeout, stop);
}

}  // namespace berth
