#include "protocol/channel.h"

#include <grpc/grpc.h>
#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>

#include "absl/base/call_once.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace berth {

void KeepGrpcUntilExit() {
  static absl::once_flag once;
  absl::call_once(once, grpc_init);
}

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address,
                                           const ChannelSecurity& security,
                                           grpc::ChannelArguments& arguments) {
  KeepGrpcUntilExit();
  if (!security.tls) {
    return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  }
  if (!security.server_name.empty()) arguments.SetSslTargetNameOverride(security.server_name);
  grpc::SslCredentialsOptions options;
  options.pem_root_certs = security.ca_pem;
  options.pem_cert_chain = security.certificate_pem;
  options.pem_private_key = security.key_pem;
  return grpc::CreateCustomChannel(address, grpc::SslCredentials(options), arguments);
}

std::shared_ptr<grpc::Channel> OpenDirectChannel(const std::string& address,
                                                 const ChannelSecurity& security) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetMaxReceiveMessageSize(-1);
  return OpenChannel(address, security, arguments);
}

void AddBearerToken(absl::string_view bearer, grpc::ClientContext& context) {
  // gRPC aborts on a value that HTTP/2 cannot carry.
  if (bearer.empty() || !std::all_of(bearer.begin(), bearer.end(), absl::ascii_isgraph)) return;
  context.AddMetadata("authorization", absl::StrCat("Bearer ", bearer));
}

}  // namespace berth
