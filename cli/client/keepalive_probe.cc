#include "cli/client/keepalive_probe.h"

#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>

#include "base/waiting.h"

namespace berth::cli {
namespace {

constexpr char kHealthMethod[] = "/grpc.health.v1.Health/Check";
constexpr absl::Duration kIdleBeforeProbe = absl::Seconds(1);
constexpr std::chrono::seconds kHealthTimeout{4};

}  // namespace

KeepaliveProbe::KeepaliveProbe(std::shared_ptr<grpc::Channel> channel, grpc::ClientContext& call)
    : channel_(std::move(channel)), thread_([this, &call](const std::stop_token& stop) {
        while (Sleep(kIdleBeforeProbe, stop)) {
          // On a slow link the probe's answer can be stuck behind the call's own messages, so those
          // also count as signs of life.
          if (got_message_.exchange(false) || ServerAnswers(stop) || got_message_) continue;
          has_cancelled_ = true;
          return call.TryCancel();
        }
      }) {}

// Only a timeout counts as silence. A broken connection fails the call by itself.
bool KeepaliveProbe::ServerAnswers(const std::stop_token& stop) const {
  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kHealthTimeout);
  const grpc::Slice nothing;
  const auto check = grpc::GenericStub(channel_).PrepareUnaryCall(
      &context, kHealthMethod, grpc::ByteBuffer(&nothing, 1), &queue);
  const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
  grpc::ByteBuffer answer;
  grpc::Status end;
  void* tag = &queue;
  bool ok = false;
  check->StartCall();
  check->Finish(&answer, &end, tag);
  queue.Next(&tag, &ok);
  return end.error_code() != grpc::StatusCode::DEADLINE_EXCEEDED;
}

}  // namespace berth::cli
