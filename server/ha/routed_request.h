#pragma once

#include <string>
#include <variant>

#include "base/http/http_server.h"
#include "server/rpc/stream.h"
#include "server/wires/dns/dns_zone.h"

// A client's request on its way to the leader, when there are several servers. The caller has not
// been authenticated yet; the leader does that.
namespace berth {

struct RoutedCall {
  const Method* method;
  CallerPtr caller;
  MessagePtr request;
  Reply reply;
};

struct RoutedHttp {
  HttpRequest request;
  HttpResponder respond;
};

struct RoutedDns {
  std::string query;
  DnsTransport transport;
  DnsReply reply;
};

using RoutedRequest = std::variant<RoutedCall, StreamEvent, RoutedHttp, RoutedDns>;

// Estimates how much memory the request takes.
size_t BytesOf(const RoutedRequest& routed);

// Answers with an error in the request's own protocol. A DNS query gets no answer, so that its
// client tries another server.
void Refuse(RoutedRequest routed, const absl::Status& why);

// The error for a request that has had no effect because there is no leader. Clients recognise it,
// and try another server.
absl::Status NoLeader(absl::string_view why);

// Somewhere to send requests so that they reach the leader: this server's engine (LocalLeader) or a
// stream to another server (Forwarder). Any thread may use it.
class LeaderTarget {
 public:
  virtual ~LeaderTarget() = default;

  // Returns whether it accepts requests. Once it is false, it stays false.
  virtual bool open() const = 0;
  // Passes the request on without blocking. A target that has closed refuses it.
  virtual void Dispatch(RoutedRequest routed) = 0;
};

// Combines lambdas into one visitor for std::visit.
template <typename... Cases>
struct OverloadSet : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
OverloadSet(Cases...) -> OverloadSet<Cases...>;

}  // namespace berth
