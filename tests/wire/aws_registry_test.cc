#include "server/wires/aws/aws_registry.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "base/check.h"
#include "google/protobuf/descriptor.pb.h"
#include "google/protobuf/dynamic_message.h"
#include "google/protobuf/text_format.h"
#include "server/auth/authenticator.h"
#include "server/wires/aws/aws_wire.h"
#include "tests/support/test_engine.h"

namespace berth {
namespace {

using testing::HasSubstr;

// A service whose two methods take and return the same message. $0 is its name, and $1 its signing
// name. ECS and Batch have a TagResource too.
constexpr char kMadeUpProto[] = R"(
  name: "$1.proto" package: "$1" syntax: "proto3"
  message_type {
    name: "Thing"
    field { name: "name" json_name: "Name" number: 1 type: TYPE_STRING }
    field { name: "colour" json_name: "Colour" number: 2 type: TYPE_STRING }
    field { name: "limit" json_name: "Limit" number: 3 type: TYPE_INT32 }
  }
  service {
    name: "$0"
    options { [berth.v1.default_aws]: "$1" }
    method { name: "TagResource" input_type: "Thing" output_type: "Thing" }
    method { name: "ListThings" input_type: "Thing" output_type: "Thing" }
  })";

// The server's methods, and those of three made-up services.
const MethodTable& MethodsWithMadeUpOnes() {
  static const auto& table = *[] {
    auto* all = new MethodTable;
    for (const Method& method : AllMethods().methods()) all->Add(method);
    auto* pool = new google::protobuf::DescriptorPool;
    auto* factory = new google::protobuf::DynamicMessageFactory;
    for (const auto& [name, signing_name] :
         {std::pair("Pets", "pets"), std::pair("Boats", "boats"), std::pair("Kites", "kites")}) {
      google::protobuf::FileDescriptorProto proto;
      BERTH_CHECK(google::protobuf::TextFormat::ParseFromString(
          absl::Substitute(kMadeUpProto, name, signing_name), &proto));
      const google::protobuf::ServiceDescriptor& service = *pool->BuildFile(proto)->service(0);
      for (int i = 0; i < service.method_count(); ++i) {
        all->Add(
            Method{.descriptor = service.method(i),
                   .request_prototype = factory->GetPrototype(service.method(i)->input_type())});
      }
    }
    return all;
  }();
  return table;
}

std::vector<AwsService> ServicesWithMadeUpOnes() {
  std::vector<AwsService> services(AwsServices().begin(), AwsServices().end());
  services.push_back({.name = "Pets",
                      .signing_name = "pets",
                      .protocol = JsonProtocol{"Pets_2027."},
                      .error_of =
                          [](const absl::Status&) {
                            return AwsError{418, "PetException"};
                          },
                      .docs_page = "pets.md"});
  const RestJsonProtocol rest{.routes = {{"POST", "/tags/{Name}", "TagResource"},
                                         {"GET", "/things?limit&colour", "ListThings"}}};
  services.push_back({.name = "Boats", .signing_name = "boats", .protocol = rest});
  services.push_back({.name = "Kites", .signing_name = "kites", .protocol = rest});
  return services;
}

class MadeUpServices : public testing::Test, public Endpoint {
 protected:
  MadeUpServices() {
    security_.keys->Publish(std::make_shared<KeySet>(KeySet{.requires_credentials = false}));
  }

  // Returns the name of the method that was called, if any, then the response's status and body.
  std::string Send(HttpRequest request) {
    std::string result;
    called_.clear();
    handler_(std::move(request), [&](const HttpResponse& response) {
      result = absl::StrCat(called_, response.status, " ", response.body);
    });
    return result;
  }

  std::string Target(const std::string& target, const std::string& body = "{}") {
    return Send({.method = "POST", .headers = {{"X-Amz-Target", target}}, .body = body});
  }

  // Every method answers with its request.
  void Submit(const Method& method, Wire, CallerPtr, MessagePtr request, Reply reply) override {
    called_ = method.name + " ";
    reply(std::move(request));
  }
  void CountRefusal(const Method*, Wire, absl::StatusCode) override {}

  std::string called_;
  const std::vector<AwsService> services_ = ServicesWithMadeUpOnes();
  SecurityContext security_;
  Authenticator authenticator_{security_};
  HttpHandler handler_ =
      AwsWireHandler(MethodsWithMadeUpOnes(), *this, authenticator_, "012345678901", services_);
};

TEST_F(MadeUpServices, EachServiceHasItsOwnTagResource) {
  EXPECT_EQ(Target("Pets_2027.TagResource", R"({"Name":"rex"})"),
            R"(Pets.TagResource 200 {"Name":"rex","Limit":0})");
  EXPECT_EQ(Send({.method = "POST", .path = "/tags/a%2Fb", .body = R"({"Name":"c","Limit":2})"}),
            R"(Boats.TagResource 200 {"Name":"a/b","Limit":2})");
  EXPECT_THAT(Target("AmazonEC2ContainerServiceV20141113.TagResource", R"({"resourceArn":"x"})"),
              testing::StartsWith(R"(TagResource 200 {"resourceArn":"x")"));
  EXPECT_THAT(Send({.method = "POST", .path = "/v1/tags/y", .body = "{}"}),
              testing::StartsWith(R"(TagResource 200 {"resourceArn":"y")"));
  // Followers forward a call by this name, and the audit log and the metrics show it.
  EXPECT_NE(MethodsWithMadeUpOnes().FindMethod("Pets.TagResource"), nullptr);
}

TEST_F(MadeUpServices, AServiceServesNoOtherServicesOperationsAndHasItsOwnErrors) {
  EXPECT_THAT(
      Target("Pets_2027.RunTask"),
      testing::AllOf(testing::StartsWith(R"(418 {"__type":"PetException")"),
                     HasSubstr("not an operation of Pets; call it over gRPC, or as ECS's")));
  EXPECT_THAT(Target("Pets_2027.listthings"), HasSubstr("pets.md lists what it does"));
  EXPECT_THAT(Target("AmazonEC2ContainerServiceV20141113.ListThings"),
              testing::StartsWith(R"(400 {"__type":"UnsupportedFeatureException")"));
  EXPECT_THAT(Target("Cats.ListThings"), HasSubstr(R"(Logs_20140328.\" or \"Pets_2027.\")"));
}

TEST_F(MadeUpServices, TheSigningNameChoosesBetweenServicesThatShareAPath) {
  const HttpHeaders signed_for_kites = {
      {"Authorization", "AWS4-HMAC-SHA256 Credential=ID/20270102/us-east-1/kites/aws4_request"}};
  EXPECT_THAT(Send({.method = "GET", .path = "/things", .headers = signed_for_kites}),
              HasSubstr("Kites.ListThings 200"));
  EXPECT_THAT(Send({.method = "GET", .path = "/things"}), HasSubstr("Boats.ListThings 200"));
}

TEST_F(MadeUpServices, ARouteReadsOnlyTheQueryParametersThatItLists) {
  EXPECT_EQ(Send({.method = "GET", .path = "/things", .query = "colour=sky+blue&limit=3&Name=x"}),
            R"(Boats.ListThings 200 {"Colour":"sky blue","Limit":3})");
  EXPECT_THAT(Send({.method = "GET", .path = "/things", .query = "limit=many"}),
              HasSubstr(R"(400 {"message":"limit: \"many\" is not a whole number"})"));
  EXPECT_THAT(Send({.method = "PUT", .path = "/things"}), HasSubstr("things take GET, not"));
  EXPECT_THAT(Send({.method = "GET", .path = "/things/7"}), HasSubstr("404 "));
}

TEST(AwsRegistry, AMethodOfAServiceWithoutADescriptorStopsTheStart) {
  EXPECT_DEATH(AwsRegistry(AwsServices(), MethodsWithMadeUpOnes()), "services_.end");
}

}  // namespace
}  // namespace berth
