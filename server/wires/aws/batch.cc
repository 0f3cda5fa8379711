#include "absl/container/btree_map.h"
#include "base/status.h"
#include "berth/v1/batch_tags.pb.h"
#include "berth/v1/common.pb.h"
#include "codec/json.h"
#include "server/rpc/errors.h"
#include "server/rpc/refusals.h"
#include "server/wires/aws/services.h"

namespace berth {
namespace {

// Batch's model has only ClientException and ServerException. The others come from its gateway.
AwsError BatchError(const absl::Status& status) {
  const std::string standard = EcsExceptionName(status);
  if (IsRefusal(status)) return {403, standard};
  if (standard == "ThrottlingException") return {429, "TooManyRequestsException"};
  if (standard != "ServerException" || absl::IsAlreadyExists(status)) {
    return {400, "ClientException"};
  }
  return {absl::IsUnavailable(status) ? 503 : 500, "ServerException"};
}

// Batch shares ECS's three tag methods, but writes tags as a map where ECS has a list.
absl::Status ReadTagMap(absl::string_view json, google::protobuf::Message& input) {
  v1::BatchTags body;
  RETURN_IF_ERROR(FromAwsJson(json, body));
  // The keys are sorted, because a protobuf map's order differs from run to run.
  for (const auto& [key, value] :
       absl::btree_map<std::string, std::string>(body.tags().begin(), body.tags().end())) {
    v1::Tag& tag = *static_cast<v1::TagResourceRequest&>(input).add_tags();
    tag.set_key(key);
    tag.set_value(value);
  }
  return absl::OkStatus();
}

std::string WriteTagMap(const google::protobuf::Message& output) {
  v1::BatchTags body;
  for (const v1::Tag& tag : static_cast<const v1::ListTagsForResourceResponse&>(output).tags()) {
    (*body.mutable_tags())[tag.key()] = tag.value();
  }
  return ToJson(body, JsonDialect::kAws);
}

}  // namespace

AwsService BatchService() {
  const RestJsonProtocol protocol{
      .operation_prefix = "/v1/",
      .routes = {{"GET", "/v1/tags/{resourceArn}", "ListTagsForResource", nullptr, WriteTagMap},
                 {"POST", "/v1/tags/{resourceArn}", "TagResource", ReadTagMap},
                 {"DELETE", "/v1/tags/{resourceArn}?tagKeys", "UntagResource"}}};
  return {.name = "Batch",
          .signing_name = "batch",
          .protocol = protocol,
          .error_of = BatchError,
          .docs_page = "docs/reference/batch-compatibility.md"};
}

}  // namespace berth
