#include "absl/strings/strip.h"
#include "absl/strings/substitute.h"
#include "codec/ec2_query.h"
#include "server/rpc/caller.h"
#include "server/rpc/errors.h"
#include "server/wires/aws/protocols.h"
#include "server/wires/aws/services.h"

namespace berth {
namespace {

// AWS's tools make this call before any other, to learn their account.
std::string GetCallerIdentity(const Caller& caller, absl::string_view account_id) {
  const bool has_key = caller.kind == Caller::kKey;
  const std::string account = EscapeXml(account_id);
  return absl::Substitute(R"(    <Arn>arn:aws:iam::$0:$1</Arn>
    <UserId>$2</UserId>
    <Account>$0</Account>
)",
                          account, has_key ? "user/" + EscapeXml(caller.key_name) : "root",
                          has_key ? caller.key_id : account);
}

AwsError StsError(const absl::Status& status) {
  if (absl::IsUnimplemented(status)) return {400, "InvalidAction"};
  const std::string standard = EcsExceptionName(status);
  if (standard == "UnrecognizedClientException") return {403, "InvalidClientTokenId"};
  if (standard == "InvalidSignatureException") return {403, "SignatureDoesNotMatch"};
  return {403, std::string(absl::StripSuffix(standard, "Exception"))};
}

}  // namespace

AwsService StsService() {
  return {.name = "STS",
          .signing_name = "sts",
          .protocol = QueryProtocol{"https://sts.amazonaws.com/doc/2011-06-15/",
                                    {{"GetCallerIdentity", GetCallerIdentity}}},
          .error_of = StsError};
}

}  // namespace berth
