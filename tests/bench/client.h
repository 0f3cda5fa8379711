#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/strip.h"
#include "absl/time/time.h"

namespace berth::bench {

using Message = google::protobuf::Message;
using Method = google::protobuf::MethodDescriptor;

// Takes a method of ControlPlane, or a full name such as berth.ssm.v1.Ssm.GetParameter.
const Method& MethodNamed(absl::string_view name);
inline std::unique_ptr<Message> NewMessage(const google::protobuf::Descriptor& type) {
  return std::unique_ptr<Message>(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(&type)->New());
}
// Returns whether the JSON client can call the method.
bool IsServedAsJson(const Method& method);

// Gets a page of the HTTP port, which must answer with 200.
void FetchPage(const std::string& address, const std::string& path);

template <typename Response>
struct Replies {
  std::vector<Response> responses;  // In the order of their requests.
  absl::Duration took;              // From the first request to the last reply.
};

// For a server with TLS and keys; empty for one without.
struct Credentials {
  std::string ca_file;
  std::string key_id;
  std::string secret;
};

// Connections to one server, each with one call at a time, all driven by the caller's thread. A
// call that fails ends the benchmark.
class Client {
 public:
  static std::unique_ptr<Client> OverGrpc(const std::string& address, int connections,
                                          const Credentials& credentials = {});
  // One connection, with up to `calls` at a time. They are sent in order.
  static std::unique_ptr<Client> Pipelined(const std::string& address, int calls);
  static std::unique_ptr<Client> OverJson(const std::string& address, int connections,
                                          const Credentials& credentials = {});
  virtual ~Client() = default;

  // Encoding and decoding are not timed: on a small machine they would measure the client.
  template <typename Response, typename Request>
  Replies<Response> CallAll(const std::vector<Request>& requests) {
    const Method& method = MethodNamed(absl::StripSuffix(Request::descriptor()->name(), "Request"));
    std::vector<std::string> bodies;
    for (const Request& request : requests) bodies.push_back(Encode(method, request));
    const auto start = std::chrono::steady_clock::now();
    Exchange(method, bodies);
    Replies<Response> replies{.took = absl::FromChrono(std::chrono::steady_clock::now() - start)};
    for (const std::string& body : bodies) Decode(body, replies.responses.emplace_back());
    return replies;
  }

  template <typename Response, typename Request>
  Response Call(const Request& request) {
    return std::move(CallAll<Response>(std::vector{request}).responses.front());
  }

  // Makes a call whose types are known only from `method`, and returns how long it took.
  absl::Duration Call(const Method& method, const Message& request, Message& response) {
    std::string body = Encode(method, request);
    const auto start = std::chrono::steady_clock::now();
    Exchange(method, {&body, 1});
    const absl::Duration took = absl::FromChrono(std::chrono::steady_clock::now() - start);
    Decode(body, response);
    return took;
  }

  // A refusal for overload is tried again. Only for one gRPC connection.
  bool patient = false;
  // The same for a server that knows of no leader.
  bool persistent = false;

 private:
  virtual std::string Encode(const Method& method, const Message& request) const = 0;
  // Replaces each request with its reply.
  virtual void Exchange(const Method& method, std::span<std::string> bodies) = 0;
  virtual void Decode(const std::string& body, Message& response) const = 0;
};

}  // namespace berth::bench
