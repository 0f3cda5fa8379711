#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include "absl/strings/str_cat.h"
#include "berth/v1/common.pb.h"
#include "berth/v1/job.pb.h"
#include "server/rpc/errors.h"
#include "server/wires/aws/protocols.h"
#include "server/wires/aws/services.h"
#include "tests/support/test_engine.h"

namespace berth {
namespace {

using testing::HasSubstr;

constexpr char kTags[] = "/v1/tags/arn%3Aaws%3Abatch%3A%3A%3Ajob%2F1%232";
constexpr char kArn[] = R"(resource_arn: "arn:aws:batch:::job/1#2")";

const AwsService& BatchDescriptor() {
  return *std::ranges::find(AwsServices(), "batch", &AwsService::signing_name);
}

AwsCall ReadBatchCall(const HttpRequest& request) {
  return ReadRestCall(AwsRegistry(AwsServices(), AllMethods()), BatchDescriptor(), request);
}

// "METHOD INPUT", or the refusal.
std::string Read(const HttpRequest& request) {
  const AwsCall call = ReadBatchCall(request);
  if (!call.input.ok()) return std::string(call.input.status().message());
  return absl::StrCat(call.method->descriptor->name(), " ", (*call.input)->ShortDebugString());
}

// "STATUS EXCEPTION BODY".
std::string Answer(const HttpRequest& request, const absl::StatusOr<MessagePtr>& outcome) {
  const HttpResponse response =
      RestResponse(BatchDescriptor(), ReadBatchCall(request).route, outcome);
  return absl::StrCat(response.status, " ",
                      HttpRequest{.headers = response.headers}.Header("x-amzn-ErrorType"), " ",
                      response.body);
}

TEST(BatchProtocol, RoutesByPath) {
  EXPECT_EQ(Read({.method = "POST", .path = "/v1/canceljob", .body = R"({"jobId":"7"})"}),
            R"(CancelJob job_id: "7")");
  EXPECT_THAT(Read({.method = "GET", .path = "/v1/canceljob"}), HasSubstr("takes POST"));
  EXPECT_THAT(Read({.method = "POST", .path = "/v1/listjobs", .body = R"({"allStatuses":true})"}),
              HasSubstr("allStatuses: Berth does not serve this field"));
}

TEST(BatchProtocol, NamesAnOperationThatItLacksAndServesNoneOfEcs) {
  for (const std::string operation :
       {"submitservicejob", "runtask", "summarizejobqueues", "tagresource", ""}) {
    EXPECT_THAT(Read({.method = "POST", .path = "/v1/" + operation}),
                HasSubstr("does not serve the Batch operation \"" + operation + "\""));
  }
}

TEST(BatchProtocol, ReadsTheThreeTagRoutes) {
  EXPECT_EQ(Read({.method = "GET", .path = kTags}), absl::StrCat("ListTagsForResource ", kArn));
  EXPECT_EQ(Read({.method = "POST", .path = kTags, .body = R"({"tags":{"b":"2","a":""}})"}),
            absl::StrCat("TagResource ", kArn,
                         R"( tags { key: "a" value: "" } tags { key: "b" value: "2" })"));
  EXPECT_EQ(Read({.method = "DELETE", .path = kTags, .query = "tagKeys=a+b&tagKeys=c%2B%26"}),
            absl::StrCat("UntagResource ", kArn, R"( tag_keys: "a b" tag_keys: "c+&")"));
  EXPECT_THAT(Read({.method = "PUT", .path = kTags}), HasSubstr("GET, POST or DELETE"));
}

TEST(BatchProtocol, RefusesAFaultyEscape) {
  for (const std::string arn : {"%", "a%4", "%4g", "%-1", "%zz"}) {
    EXPECT_THAT(Read({.method = "GET", .path = "/v1/tags/" + arn}),
                HasSubstr("without two hexadecimal digits"))
        << arn;
  }
}

TEST(BatchProtocol, WritesTagsAsAMapAndTimesAsWholeMilliseconds) {
  auto tags = std::make_unique<v1::ListTagsForResourceResponse>();
  v1::Tag& tag = *tags->add_tags();
  tag.set_key("team");
  tag.set_value("ml");
  EXPECT_EQ(Answer({.method = "GET", .path = kTags}, MessagePtr(std::move(tags))),
            R"(200  {"tags":{"team":"ml"}})");

  auto jobs = std::make_unique<v1::ListJobsResponse>();
  jobs->add_job_summary_list()->set_created_at(1'800'000'000'123);
  EXPECT_EQ(Answer({.method = "POST", .path = "/v1/listjobs"}, MessagePtr(std::move(jobs))),
            R"(200  {"jobSummaryList":[{"createdAt":1800000000123}]})");
}

TEST(BatchProtocol, HasOneExceptionForTheCallersFaultsAndLetsSdksRetryTheRest) {
  const HttpRequest request{.method = "POST", .path = "/v1/submitjob"};
  EXPECT_EQ(Answer(request, absl::NotFoundError("\"a\"")),
            R"(400 ClientException {"message":"\"a\""})");
  EXPECT_THAT(Answer(request, InvalidParameter("a", "b")), HasSubstr("400 ClientException"));
  EXPECT_THAT(Answer(request, absl::AlreadyExistsError("")), HasSubstr("400 ClientException"));
  EXPECT_THAT(Answer(request, absl::InternalError("")), HasSubstr("500 ServerException"));
  EXPECT_THAT(Answer(request, absl::UnavailableError("")), HasSubstr("503 ServerException"));
  EXPECT_THAT(Answer(request, absl::ResourceExhaustedError("")),
              HasSubstr("429 TooManyRequestsException"));
}

}  // namespace
}  // namespace berth
