#pragma once

#include <google/protobuf/message.h>

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "cli/client/failover.h"

namespace grpc {
class ByteBuffer;
class Channel;
}  // namespace grpc

namespace berth::cli {

// A gRPC connection to the server's API. A request of type XRequest goes to the method X. Only
// one thread may use it.
//
// Given several servers, it stays with the first that answers, and retries a failed call on the
// next one when CallWithFailover allows. UNAVAILABLE means that no server could be reached, that
// the connection broke, or that the server asks for a retry; the next call then reconnects. A call
// that `stop` ends returns CANCELLED. Any call waits out the seconds in which a restored server
// accepts no key.
class Connection {
 public:
  // `servers` is the value of --server. If it is invalid, every call returns that error.
  explicit Connection(absl::string_view servers);

  absl::Status Call(const google::protobuf::Message& request, google::protobuf::Message& response,
                    const std::stop_token& stop = {});

  // Reads each message of a stream into `response` and calls `on_response`. An error from
  // `on_response` ends the stream.
  absl::Status Stream(const google::protobuf::Message& request, google::protobuf::Message& response,
                      const std::function<absl::Status()>& on_response,
                      const std::stop_token& stop);

  // Sends one more request, blocking until the server has room for it. Returns false if the call
  // has ended.
  using Send = std::function<bool(const google::protobuf::Message&)>;
  using RequestWriter = std::function<void(const Send&, const std::stop_token&)>;

  // Works like Stream, but also runs `write_requests` on its own thread once the first response has
  // arrived. When that function returns, the request stream is closed. Its token is stopped when
  // the call ends.
  absl::Status BidiStream(const google::protobuf::Message& request,
                          google::protobuf::Message& response,
                          const std::function<absl::Status()>& on_response,
                          const RequestWriter& write_requests, const std::stop_token& stop);

  // Returns the servers in the form that --server takes. A call must have succeeded first.
  std::string servers() const;

 private:
  using AttemptFunction = absl::FunctionRef<CallAttempt(const grpc::ByteBuffer& encoded_request)>;

  absl::Status WithFailover(const google::protobuf::Message& request, AttemptFunction exchange);
  absl::Status Dial();
  CallAttempt AttemptCall(const std::string& method, grpc::ByteBuffer buffer,
                          google::protobuf::Message& response,
                          const std::function<absl::Status()>& on_response,
                          const std::stop_token& stop);
  CallAttempt AttemptBidiCall(const std::string& method, grpc::ByteBuffer buffer,
                              google::protobuf::Message& response,
                              const std::function<absl::Status()>& on_response,
                              const RequestWriter& write_requests, const std::stop_token& stop);

  absl::StatusOr<ServerRing> ring_;
  std::shared_ptr<grpc::Channel> channel_;  // The channel to the ring's current server.
  std::string bearer_;                      // Read from the environment when the channel is opened.
};

}  // namespace berth::cli
