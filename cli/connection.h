#pragma once

#include <google/protobuf/message.h>

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "cli/failover.h"

namespace grpc {
class ByteBuffer;
class Channel;
}  // namespace grpc

namespace berth::cli {

// gRPC to berth.v1.ControlPlane. A request of type XRequest goes to the method X. For one thread.
//
// Of several servers it keeps to the first that answers, and a call goes on to the next as far as
// TryServers allows. UNAVAILABLE means that no server could be reached, or that one was lost or
// asks for a retry; the next call dials afresh. A call that `stop` ends is CANCELLED.
class Connection {
 public:
  // `servers` is the value of --server. If that is not valid, each call says so.
  explicit Connection(absl::string_view servers);

  absl::Status Call(const google::protobuf::Message& request, google::protobuf::Message& response,
                    const std::stop_token& stop = {});

  // Reads each message of a stream into `response` and calls `on_response`, whose error ends it.
  absl::Status Stream(const google::protobuf::Message& request, google::protobuf::Message& response,
                      const std::function<absl::Status()>& on_response,
                      const std::stop_token& stop);

  // Sends one more request, when the server has room for it. False if the call has ended.
  using Send = std::function<bool(const google::protobuf::Message&)>;
  using Speaker = std::function<void(const Send&, const std::stop_token&)>;

  // As Stream, while `speak` sends further requests from a thread of its own, which starts with the
  // first response. Its return ends them, and it is asked to stop when the call has ended.
  absl::Status Converse(const google::protobuf::Message& request,
                        google::protobuf::Message& response,
                        const std::function<absl::Status()>& on_response, const Speaker& speak,
                        const std::stop_token& stop);

  // As --server takes them. Requires that a call has succeeded.
  std::string servers() const;

 private:
  using Exchanger = absl::FunctionRef<Attempt(const grpc::ByteBuffer& encoded_request)>;

  absl::Status OnAnyServer(const google::protobuf::Message& request, Exchanger exchange);
  absl::Status Dial();
  Attempt Exchange(const std::string& method, grpc::ByteBuffer buffer,
                   google::protobuf::Message& response,
                   const std::function<absl::Status()>& on_response, const std::stop_token& stop);
  Attempt ExchangeBothWays(const std::string& method, grpc::ByteBuffer buffer,
                           google::protobuf::Message& response,
                           const std::function<absl::Status()>& on_response, const Speaker& speak,
                           const std::stop_token& stop);

  absl::StatusOr<ServerRing> ring_;
  std::shared_ptr<grpc::Channel> channel_;  // To the ring's current server.
  std::string bearer_;                      // From the environment, as the channel is dialled.
};

}  // namespace berth::cli
