#include "server/ha/routed_request.h"

#include "absl/strings/str_cat.h"
#include "protocol/error_cause.h"
#include "server/wires/aws/aws_wire.h"

namespace berth {

size_t BytesOf(const RoutedRequest& routed) {
  return std::visit(
      OverloadSet{[](const RoutedCall& call) { return call.request->SpaceUsedLong(); },
                  [](const StreamEvent& event) {
                    return event.message ? event.message->SpaceUsedLong() : 0;
                  },
                  [](const RoutedHttp& http) {
                    return http.request.body.size() + HttpLimits().max_header_bytes;
                  },
                  [](const RoutedDns& dns) { return dns.query.size(); }},
      routed);
}

void Refuse(RoutedRequest routed, const absl::Status& why) {
  std::visit(OverloadSet{[&](RoutedCall& call) { call.reply(why); },
                         [&](StreamEvent& event) { event.peer->Close(why); },
                         [&](RoutedHttp& http) {
                           const HttpResponse page{.status = 503,
                                                   .body = absl::StrCat(why.message(), "\n")};
                           http.respond(RefuseAwsCall(http.request, why).value_or(page));
                         },
                         [](RoutedDns& dns) { dns.reply(""); }},
             routed);
}

absl::Status NoLeader(absl::string_view why) {
  // Released CLIs recognise this error by its first words, so those must not change.
  const std::string message = absl::StrCat("this server has no leader: ", why,
                                           ". Nothing was done, and tasks keep running; try again");
  return WithErrorCause(absl::UnavailableError(message), kNoLeaderCause);
}

}  // namespace berth
