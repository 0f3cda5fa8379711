#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/strings/substitute.h"
#include "base/listing.h"
#include "base/text.h"
#include "codec/ec2_query.h"
#include "server/wires/aws/protocols.h"

namespace berth {
namespace {

constexpr absl::string_view kResultXml = R"(<$0Response xmlns="$1">
  <$0Result>
$2  </$0Result>
  <ResponseMetadata><RequestId>$3</RequestId></ResponseMetadata>
</$0Response>
)";

constexpr absl::string_view kErrorXml = R"(<ErrorResponse xmlns="$0">
  <Error>
    <Type>Sender</Type>
    <Code>$1</Code>
    <Message>$2</Message>
  </Error>
  <RequestId>$3</RequestId>
</ErrorResponse>
)";

std::optional<absl::string_view> ActionIn(absl::string_view form) {
  for (absl::string_view pair : absl::StrSplit(form, '&')) {
    if (absl::ConsumePrefix(&pair, "Action=")) return pair;
  }
  return std::nullopt;
}

// The request may be meant for a service that Berth lacks, such as IAM, so this lists them all.
absl::Status UnknownAction(const AwsRegistry& registry, absl::string_view action) {
  std::vector<std::string> services;
  std::vector<std::string> actions;
  for (const AwsService& service : registry.services()) {
    if (const auto* protocol = std::get_if<QueryProtocol>(&service.protocol)) {
      for (const QueryAction& each : protocol->actions) {
        actions.push_back(absl::StrCat(service.name, "'s ", each.name));
      }
    } else {
      services.emplace_back(service.name);
    }
  }
  return absl::UnimplementedError(absl::StrCat("Berth does not serve ", Quote(action), "; beyond ",
                                               Listed(services), " it has only ", Listed(actions)));
}

}  // namespace

std::optional<absl::string_view> QueryActionOf(const HttpRequest& request) {
  const std::optional<absl::string_view> action = ActionIn(request.query);
  return action ? action : ActionIn(request.body);
}

HttpResponse AnswerQuery(const AwsRegistry& registry, const AwsService& service,
                         absl::string_view action, const Caller& caller,
                         absl::string_view account_id, absl::string_view request_id) {
  const auto& [xml_namespace, actions] = std::get<QueryProtocol>(service.protocol);
  const auto found = std::ranges::find(actions, action, &QueryAction::name);
  if (found == actions.end()) {
    return QueryErrorResponse(service, UnknownAction(registry, action), request_id);
  }
  return {.content_type = "text/xml",
          .body = absl::Substitute(kResultXml, action, xml_namespace,
                                   found->answer(caller, account_id), request_id)};
}

HttpResponse QueryErrorResponse(const AwsService& service, const absl::Status& status,
                                absl::string_view request_id) {
  const AwsError error = service.error_of(status);
  return {
      .status = error.http_status,
      .content_type = "text/xml",
      .body = absl::Substitute(kErrorXml, std::get<QueryProtocol>(service.protocol).xml_namespace,
                               error.exception, EscapeXml(status.message()), request_id)};
}

}  // namespace berth
