#pragma once

#include <string>
#include <variant>

#include "base/http/http_server.h"
#include "server/api/stream.h"
#include "server/traffic/dns_zone.h"

// What clients ask of a server that is one of several, on its way to the leader. Nobody has yet
// verified who they are: a caller here is an Unverified one.
namespace berth {

struct CallErrand {
  const Method* method;
  CallerPtr caller;
  MessagePtr request;
  Reply reply;
};

struct HttpErrand {
  HttpRequest request;
  HttpResponder respond;
};

struct DnsErrand {
  std::string query;
  DnsTransport transport;
  DnsReply reply;
};

using Errand = std::variant<CallErrand, StreamEvent, HttpErrand, DnsErrand>;

// About how much memory it takes.
size_t BytesOf(const Errand& errand);

// Answers with an error, in the errand's own protocol. DNS gets silence, so its client moves on.
void Refuse(Errand errand, const absl::Status& why);

// For an errand that has had no effect. Clients know it by its first words, and try another server.
absl::Status NoLeader(absl::string_view why);

// A way to the leader: its own engine, or a link to it. Any thread may use it.
class Desk {
 public:
  virtual ~Desk() = default;

  // Once false, it stays so.
  virtual bool open() const = 0;
  // Does not block. A desk that has closed refuses the errand.
  virtual void Take(Errand errand) = 0;
};

// For std::visit.
template <typename... Cases>
struct ByType : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
ByType(Cases...) -> ByType<Cases...>;

}  // namespace berth
