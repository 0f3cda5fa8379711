#pragma once

#include <memory>
#include <string>

#include "absl/strings/string_view.h"

namespace grpc {
class Channel;
class ChannelArguments;
class ClientContext;
}  // namespace grpc

// How the CLI and the agent reach a server, and say who they are.
namespace berth {

struct ChannelSecurity {
  bool tls = false;
  std::string ca_pem;       // What the server's certificate must chain to. Empty: the system's CAs.
  std::string server_name;  // The name that it must bear, if not the host that is dialled.
  std::string bearer;       // An access key as ID:SECRET, or a host's credential. Empty for none.
  std::string certificate_pem;  // To show a server that asks for one, as etcd can.
  std::string key_pem;
};

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address,
                                           const ChannelSecurity& security,
                                           grpc::ChannelArguments& arguments);

// For links among servers: no proxy, and a connection of its own, which shares no other's back-off.
std::shared_ptr<grpc::Channel> OpenDirectChannel(const std::string& address,
                                                 const ChannelSecurity& security);

// Sends "authorization: Bearer ..." with a call, unless `bearer` is empty or is not visible ASCII.
void Present(absl::string_view bearer, grpc::ClientContext& context);

}  // namespace berth
