#pragma once

#include <google/protobuf/message.h>

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "absl/status/status.h"

namespace grpc {
class Channel;
}

namespace berth::cli {

// gRPC to berth.v1.ControlPlane. A request of type XRequest goes to the method X. For one thread.
//
// UNAVAILABLE means that the server could not be reached or asks for a retry, and the next call
// dials afresh. A call that `stop` ends is CANCELLED.
class Connection {
 public:
  explicit Connection(std::string address) : address_(std::move(address)) {}

  absl::Status Call(const google::protobuf::Message& request, google::protobuf::Message& response,
                    const std::stop_token& stop = {});

  // Reads each message of a stream into `response` and calls `on_response`, whose error ends it.
  absl::Status Stream(const google::protobuf::Message& request, google::protobuf::Message& response,
                      const std::function<absl::Status()>& on_response,
                      const std::stop_token& stop);

  // Sends one more request, when the server has room for it. False if the call has ended.
  using Send = std::function<bool(const google::protobuf::Message&)>;
  using Speaker = std::function<void(const Send&, const std::stop_token&)>;

  // As Stream, while `speak` sends further requests from a thread of its own. Its return ends them,
  // and it is asked to stop when the call has ended.
  absl::Status Converse(const google::protobuf::Message& request,
                        google::protobuf::Message& response,
                        const std::function<absl::Status()>& on_response, const Speaker& speak,
                        const std::stop_token& stop);

  const std::string& address() const { return address_; }

 private:
  absl::Status Exchange(const google::protobuf::Message& request,
                        google::protobuf::Message& response,
                        const std::function<absl::Status()>& on_response,
                        const std::stop_token& stop);

  std::string address_;
  std::shared_ptr<grpc::Channel> channel_;
  std::string bearer_;  // From the environment, as the channel is dialled.
};

// INVALID_ARGUMENT, naming `flag`, unless `address` is HOST:PORT.
absl::Status CheckAddress(absl::string_view flag, absl::string_view address);

}  // namespace berth::cli
