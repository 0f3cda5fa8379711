#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/strings/substitute.h"
#include "base/text.h"
#include "codec/ec2_query.h"
#include "server/wires/aws/protocols.h"

namespace berth {
namespace {

constexpr absl::string_view kEc2ResultXml = R"(<?xml version="1.0" encoding="UTF-8"?>
<$0 xmlns="http://ec2.amazonaws.com/doc/$1/"><requestId>$2</requestId>$3</$0>
)";

constexpr absl::string_view kEc2ErrorXml = R"(<?xml version="1.0" encoding="UTF-8"?>
<Response><Errors><Error><Code>$0</Code><Message>$1</Message></Error></Errors><RequestID>$2</RequestID></Response>
)";

absl::string_view FormOf(const HttpRequest& request) {
  return request.body.empty() ? request.query : request.body;
}

}  // namespace

bool IsEc2Request(const Ec2Protocol& protocol, const HttpRequest& request) {
  return absl::StrContains(request.Header("Authorization"), "/ec2/aws4_request") ||
         absl::StrContains(FormOf(request), absl::StrCat("&Version=", protocol.version));
}

// A page of another site can make a browser send a GET with no Origin, so only a POST is served.
AwsCall ReadEc2Call(const AwsRegistry& registry, const AwsService& service,
                    const HttpRequest& request) {
  const absl::string_view action = QueryActionOf(request).value_or("");
  const Method* method = registry.Find(service, action);
  if (method == nullptr)
    return {nullptr, UnservedOperation(service, "the EC2 operation " + Quote(action))};
  if (request.method != "POST")
    return {method,
            absl::InvalidArgumentError("an operation takes POST, not " + Quote(request.method))};
  MessagePtr input(method->request_prototype->New());
  if (absl::Status read = FromEc2Form(FormOf(request), *input); !read.ok())
    return {method, std::move(read)};
  return {method, std::move(input)};
}

HttpResponse Ec2Response(const AwsService& service, const absl::StatusOr<MessagePtr>& result,
                         absl::string_view request_id) {
  if (result.ok()) {
    return {.content_type = "text/xml",
            .body = absl::Substitute(kEc2ResultXml, (*result)->GetDescriptor()->name(),
                                     std::get<Ec2Protocol>(service.protocol).version, request_id,
                                     ToEc2Xml(**result))};
  }
  const AwsError error = service.error_of(result.status());
  return {.status = error.http_status,
          .content_type = "text/xml",
          .body = absl::Substitute(kEc2ErrorXml, error.exception,
                                   EscapeXml(result.status().message()), request_id)};
}

}  // namespace berth
