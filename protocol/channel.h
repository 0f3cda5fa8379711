#pragma once

#include <memory>
#include <string>

#include "absl/strings/string_view.h"

namespace grpc {
class Channel;
class ChannelArguments;
class ClientContext;
}  // namespace grpc

// The CLI, the agent and other servers use these to connect to a server and authenticate.
namespace berth {

struct ChannelSecurity {
  bool tls = false;
  // The CAs that the server's certificate must chain to. If it is empty, the system's are used.
  std::string ca_pem;
  // The name that the certificate must have, if it differs from the host that is dialled.
  std::string server_name;
  // An access key as ID:SECRET, or a host's credential. It is empty if the client has neither.
  std::string bearer;
  // A client certificate, for a server that asks for one, as etcd can.
  std::string certificate_pem;
  std::string key_pem;
};

// Keeps gRPC from shutting itself down when its last object goes. After a write to a full socket,
// that shutdown can wait ten seconds for a poller that has nothing left to do.
void KeepGrpcUntilExit();

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address,
                                           const ChannelSecurity& security,
                                           grpc::ChannelArguments& arguments);

// Opens a channel between servers. It ignores proxies and has its own connection, so it does not
// share another channel's reconnection backoff.
std::shared_ptr<grpc::Channel> OpenDirectChannel(const std::string& address,
                                                 const ChannelSecurity& security);

// Adds "authorization: Bearer ..." to a call, unless `bearer` is empty or is not visible ASCII.
void AddBearerToken(absl::string_view bearer, grpc::ClientContext& context);

}  // namespace berth
