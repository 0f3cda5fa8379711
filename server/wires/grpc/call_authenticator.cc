#include "server/wires/grpc/call_authenticator.h"

#include <grpcpp/server_context.h>

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "server/auth/authenticator.h"

namespace berth {
namespace {

absl::string_view Metadata(const grpc::ServerContext& context, const char* name) {
  const auto found = context.client_metadata().find(name);
  if (found == context.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

}  // namespace

// gRPC gives "ipv4:10.0.0.1:80" or "ipv6:%5B::1%5D:80".
std::string AddressOf(const grpc::ServerContext& context) {
  std::string peer = context.peer();
  peer.erase(0, peer.find(':') + 1);
  if (peer.starts_with('%')) absl::StrReplaceAll({{"%5B", "["}, {"%5D", "]"}}, &peer);
  return peer;
}

absl::StatusOr<CallerPtr> CallAuthenticator::Identify(const grpc::ServerContext& context,
                                                      absl::string_view method,
                                                      const AccessRule& rule) const {
  // With TLS a browser can speak HTTP/2 to this port. The port serves no pages, so any request with
  // an origin comes from a foreign site.
  if (const absl::string_view origin = Metadata(context, "origin"); !origin.empty()) {
    authenticator.AuditRefusal(method, ForeignOrigin(origin), AddressOf(context));
    return ForeignOrigin(origin);
  }
  const absl::string_view authorization = Metadata(context, "authorization");
  const std::string address = AddressOf(context);
  RETURN_IF_ERROR(authenticator.CheckConnection(address, server_address, method));
  if (!verifies) return Unverified(std::string(authorization), address);
  return authenticator.Verify(authorization, address, method, rule);
}

}  // namespace berth
