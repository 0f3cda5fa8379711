#include "server/wires/aws/aws_wire.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "berth/v1/task.pb.h"
#include "server/auth/authenticator.h"
#include "server/rpc/errors.h"
#include "tests/support/test_engine.h"

namespace berth {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;

// Answers ListTasks with the cluster's name, or fails as it is told to.
class FakeEndpoint : public Endpoint {
 public:
  void Submit(const Method& method, Wire wire, CallerPtr /*caller*/, MessagePtr request,
              Reply reply) override {
    EXPECT_EQ(wire, Wire::kAwsJson);
    ASSERT_EQ(method.descriptor->name(), "ListTasks");
    if (!failure.ok()) return reply(failure);
    auto response = std::make_unique<v1::ListTasksResponse>();
    response->add_task_arns(dynamic_cast<v1::ListTasksRequest&>(*request).cluster());
    reply(std::move(response));
  }

  void CountRefusal(const Method* method, Wire, absl::StatusCode code) override {
    refusals.push_back(absl::StrCat(method == nullptr ? "none" : method->descriptor->name(), " ",
                                    absl::StatusCodeToString(code)));
  }

  absl::Status failure;
  std::vector<std::string> refusals;
};

class AwsWire : public testing::Test {
 protected:
  AwsWire() {
    security_.keys->Publish(std::make_shared<KeySet>(KeySet{.requires_credentials = false}));
  }

  HttpResponse Send(HttpRequest request) {
    HttpResponse response{.status = 0};
    handler_(std::move(request), [&](HttpResponse sent) { response = std::move(sent); });
    return response;
  }

  HttpResponse Call(absl::string_view operation, std::string body = "{}") {
    return Send({.method = "POST",
                 .path = "/",
                 .headers = {{"x-amz-target",
                              absl::StrCat("AmazonEC2ContainerServiceV20141113.", operation)}},
                 .body = std::move(body)});
  }

  // "STATUS BODY" of a call that the endpoint fails.
  std::string Failing(absl::Status failure) {
    endpoint_.failure = std::move(failure);
    const HttpResponse response = Call("ListTasks");
    return absl::StrCat(response.status, " ", response.body);
  }

  FakeEndpoint endpoint_;
  SecurityContext security_;
  Authenticator authenticator_{security_};
  HttpHandler handler_ = AwsWireHandler(AllMethods(), endpoint_, authenticator_, "012345678901");
};

std::string RequestId(const HttpResponse& response) {
  return std::string(HttpRequest{.headers = response.headers}.Header("x-amzn-RequestId"));
}

TEST_F(AwsWire, RoutesByTarget) {
  const HttpResponse response = Call("ListTasks", R"({"cluster":"gpu"})");
  EXPECT_EQ(response.status, 200);
  EXPECT_EQ(response.content_type, "application/x-amz-json-1.1");
  EXPECT_EQ(response.body, R"({"taskArns":["gpu"]})");
  EXPECT_THAT(endpoint_.refusals, ElementsAre());
}

TEST_F(AwsWire, GivesEachResponseItsOwnRequestId) {
  const std::string first = RequestId(Call("ListTasks"));
  const std::string second = RequestId(Call("Nothing"));
  const auto uuid = MatchesRegex("[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-.{12}");
  EXPECT_THAT(first, uuid);
  EXPECT_THAT(second, uuid);
  EXPECT_NE(first, second);
}

TEST_F(AwsWire, ShapesErrorsAsEcsDoes) {
  EXPECT_EQ(Failing(EcsError(absl::StatusCode::kNotFound, "ClusterNotFoundException", "\"a\"")),
            R"(400 {"__type":"ClusterNotFoundException","message":"\"a\""})");
  EXPECT_EQ(Failing(Conflict("used", {"arn:1", "arn:2"})),
            R"(400 {"__type":"ConflictException","message":"used",)"
            R"("resourceIds":["arn:1","arn:2"]})");
}

TEST_F(AwsWire, GivesOnlyPassingFaultsAStatusThatSdksRetry) {
  EXPECT_THAT(Failing(absl::UnavailableError("")), HasSubstr(R"(503 {"__type":"ServerException")"));
  EXPECT_THAT(Failing(absl::InternalError("")), HasSubstr(R"(500 {"__type":"ServerException")"));
  EXPECT_THAT(Failing(absl::ResourceExhaustedError("")),
              HasSubstr(R"(429 {"__type":"ThrottlingException")"));
  EXPECT_THAT(Failing(EcsError(absl::StatusCode::kResourceExhausted, "LimitExceededException", "")),
              HasSubstr(R"(400 {"__type":"LimitExceededException")"));
}

TEST_F(AwsWire, NamesAnOperationThatItLacks) {
  EXPECT_THAT(Call("ExecuteCommand").body,
              AllOf(HasSubstr("UnsupportedFeatureException"), HasSubstr("ExecuteCommand")));
  EXPECT_THAT(Call("Explain").body, HasSubstr("over gRPC"));
  EXPECT_THAT(Send({.method = "POST", .headers = {{"X-Amz-Target", "Logs.PutLogEvents"}}}).body,
              AllOf(HasSubstr("UnknownOperationException"), HasSubstr("Logs.PutLogEvents")));
  EXPECT_THAT(Call("SubmitJob").body, HasSubstr("or as Batch's"));
  EXPECT_THAT(endpoint_.refusals, AllOf(testing::SizeIs(4), testing::Each("none UNIMPLEMENTED")));
}

TEST_F(AwsWire, RefusesAndCountsABadBody) {
  const HttpResponse response = Call("ListTasks", R"({"maxResults":"many"})");
  EXPECT_EQ(response.status, 400);
  EXPECT_THAT(response.body, HasSubstr(R"("InvalidParameterException","message":"maxResults: )"));
  EXPECT_THAT(endpoint_.refusals, ElementsAre("ListTasks INVALID_ARGUMENT"));
}

TEST_F(AwsWire, RunsNoOperationForAGet) {
  const HttpHeaders headers = {{"X-Amz-Target", "AmazonEC2ContainerServiceV20141113.ListTasks"}};
  EXPECT_THAT(Send({.method = "GET", .headers = headers}).body, HasSubstr("takes POST"));
}

TEST_F(AwsWire, TellsCallersTheirAccount) {
  const std::string form = "Version=2011-06-15&Action=GetCallerIdentity";
  const auto identity = AllOf(HasSubstr("<Account>012345678901</Account>"),
                              HasSubstr("<Arn>arn:aws:iam::012345678901:root</Arn>"));
  EXPECT_THAT(Send({.method = "POST", .body = form}).body, identity);
  EXPECT_THAT(Send({.method = "GET", .query = form}).body, identity);
}

TEST_F(AwsWire, NamesAnActionThatItLacksAsText) {
  const HttpResponse response = Send({.method = "POST", .body = "Action=<AssumeRole>"});
  EXPECT_EQ(response.status, 400);
  EXPECT_THAT(response.body, HasSubstr("&lt;AssumeRole&gt;"));
}

TEST_F(AwsWire, AnswersAnythingElseWithNotFound) {
  const HttpResponse response = Send({.method = "POST", .path = "/v2/submitjob"});
  EXPECT_EQ(response.status, 404);
  EXPECT_THAT(response.body, HasSubstr("/v2/submitjob"));
}

}  // namespace
}  // namespace berth
