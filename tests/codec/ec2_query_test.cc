#include "codec/ec2_query.h"

#include <gmock/gmock.h>

#include "berth/ec2/v1/ec2.pb.h"

namespace berth {
namespace {

TEST(Ec2Query, ListsKeepTheOrderOfTheirNumbers) {
  ec2::v1::DescribeSecurityGroupsRequest request;
  ASSERT_EQ(FromEc2Form("Action=A&Version=1&GroupId.10=c&GroupId.2=b&Filter.1.Value.1=x+%26y&"
                        "GroupId.1=a&Filter.1.Name=n",
                        request),
            absl::OkStatus());
  EXPECT_EQ(request.ShortDebugString(),
            R"(group_ids: "a" group_ids: "b" group_ids: "c" filters { name: "n" values: "x &y" })");
}

TEST(Ec2Query, ABadFormIsNamed) {
  const std::pair<const char*, const char*> forms[] = {
      {"GroupId.1=%ff", "is not UTF-8"},          {"GroupId.1=%f", "hexadecimal"},
      {"GroupId.1=a&GroupId.1=b", "given twice"}, {"GroupId=a&GroupId.1=b", "mixes"},
      {"GroupId..1=a", "not the name"},           {"Colour=red", "does not serve this field"},
      {"MaxResults=many", "a whole number"},      {"1=a", "mixes"}};
  for (const auto& [form, words] : forms) {
    ec2::v1::DescribeSecurityGroupsRequest request;
    EXPECT_THAT(std::string(FromEc2Form(form, request).message()), testing::HasSubstr(words))
        << form;
  }
}

TEST(Ec2Query, AUsersTextStaysTextInXml) {
  ec2::v1::CreateSecurityGroupResponse response;
  response.add_tags()->set_key("</key><b>&");
  EXPECT_EQ(ToEc2Xml(response),
            "<tagSet><item><key>&lt;/key&gt;&lt;b&gt;&amp;</key></item></tagSet>");
}

}  // namespace
}  // namespace berth
