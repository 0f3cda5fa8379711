#pragma once

#include <atomic>
#include <memory>
#include <stop_token>
#include <thread>

namespace grpc {
class Channel;
class ClientContext;
}  // namespace grpc

namespace berth::cli {

// Cancels a call within seconds if its server hangs or is cut off. A healthy call may be idle for
// hours, so while it is idle a thread sends health checks on the same connection. gRPC's keepalive
// pings cannot do this, because a server disconnects a client that pings so often.
class KeepaliveProbe {
 public:
  // `call` must outlive this.
  KeepaliveProbe(std::shared_ptr<grpc::Channel> channel, grpc::ClientContext& call);

  void OnMessage() { got_message_ = true; }
  bool has_cancelled() const { return has_cancelled_; }

 private:
  bool ServerAnswers(const std::stop_token& stop) const;

  const std::shared_ptr<grpc::Channel> channel_;
  std::atomic<bool> got_message_ = false;
  std::atomic<bool> has_cancelled_ = false;
  std::jthread thread_;
};

}  // namespace berth::cli
