#include "server/wires/aws/sts.h"

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/strings/substitute.h"
#include "base/text.h"
#include "server/rpc/errors.h"

namespace berth {
namespace {

constexpr absl::string_view kIdentity =
    R"(<GetCallerIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
  <GetCallerIdentityResult>
    <Arn>arn:aws:iam::$0:$2</Arn>
    <UserId>$3</UserId>
    <Account>$0</Account>
  </GetCallerIdentityResult>
  <ResponseMetadata><RequestId>$1</RequestId></ResponseMetadata>
</GetCallerIdentityResponse>
)";

constexpr absl::string_view kError =
    R"(<ErrorResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
  <Error>
    <Type>Sender</Type>
    <Code>$2</Code>
    <Message>$0</Message>
  </Error>
  <RequestId>$1</RequestId>
</ErrorResponse>
)";

std::optional<absl::string_view> ActionIn(absl::string_view form) {
  for (absl::string_view pair : absl::StrSplit(form, '&')) {
    if (absl::ConsumePrefix(&pair, "Action=")) return pair;
  }
  return std::nullopt;
}

std::string EscapeXml(absl::string_view text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

HttpResponse Error(int status, absl::string_view code, absl::string_view message,
                   absl::string_view request_id) {
  return {.status = status,
          .content_type = "text/xml",
          .body = absl::Substitute(kError, EscapeXml(message), request_id, code)};
}

}  // namespace

std::optional<absl::string_view> QueryActionOf(const HttpRequest& request) {
  const std::optional<absl::string_view> action = ActionIn(request.query);
  return action ? action : ActionIn(request.body);
}

HttpResponse AnswerQuery(absl::string_view action, const Caller& caller,
                         absl::string_view account_id, absl::string_view request_id) {
  if (action != "GetCallerIdentity") {
    return Error(400, "InvalidAction",
                 absl::StrCat("Berth does not serve ", Quote(action),
                              "; beyond ECS and Batch it has only STS's GetCallerIdentity"),
                 request_id);
  }
  const bool has_key = caller.kind == Caller::kKey;
  const std::string account = EscapeXml(account_id);
  return {.content_type = "text/xml",
          .body = absl::Substitute(kIdentity, account, request_id,
                                   has_key ? "user/" + EscapeXml(caller.key_name) : "root",
                                   has_key ? caller.key_id : account)};
}

HttpResponse RefuseQuery(const absl::Status& why, absl::string_view request_id) {
  const std::string in_json = EcsExceptionName(why);
  absl::string_view code = absl::StripSuffix(in_json, "Exception");
  if (code == "UnrecognizedClient") code = "InvalidClientTokenId";
  if (code == "InvalidSignature") code = "SignatureDoesNotMatch";
  return Error(403, code, why.message(), request_id);
}

}  // namespace berth
