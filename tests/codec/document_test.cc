#include "codec/document.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "berth/config/v1/config.pb.h"
#include "codec/json.h"

namespace berth {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

constexpr char kWeb[] = R"({"family": "web", "cpu": "256",
  "containerDefinitions": [{"name": "é😀", "memory": 512, "essential": true}]})";
constexpr char kWebYaml[] = R"(family: web
cpu: 256
containerDefinitions:
  - name: é😀
    memory: "512"
    essential: yes
)";

v1::RegisterTaskDefinitionRequest Parsed(absl::string_view bytes) {
  const auto request = ParseDefinition(bytes);
  EXPECT_TRUE(request.ok()) << request.status();
  return request.value_or(v1::RegisterTaskDefinitionRequest());
}

std::string Meaning(absl::string_view bytes) { return ToJson(Parsed(bytes), JsonDialect::kAws); }

std::string ParseError(absl::string_view bytes) {
  const absl::Status status = ParseDefinition(bytes).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
  return std::string(status.message());
}

template <typename Unit>
std::string Encoded(const std::basic_string<Unit>& text, bool big_endian) {
  std::string bytes;
  for (const Unit unit : text) {
    for (size_t i = 0; i < sizeof unit; ++i) {
      bytes += static_cast<char>(unit >> 8 * (big_endian ? sizeof unit - 1 - i : i));
    }
  }
  return bytes;
}

TEST(Document, ReadsJsonAndYamlAlike) {
  EXPECT_EQ(Parsed(kWeb).container_definitions(0).memory(), 512);
  EXPECT_EQ(Meaning(kWebYaml), Meaning(kWeb));
  EXPECT_EQ(Meaning(absl::StrCat("---\n", kWebYaml, "---\n")), Meaning(kWeb));
  EXPECT_EQ(Meaning(absl::StrCat("// Ours.\n", kWeb)), Meaning(kWeb));
  EXPECT_EQ(Parsed("{family: web}").family(), "web");
}

TEST(Document, ReadsWhatWindowsSaves) {
  for (const char* text : {kWeb, kWebYaml}) {
    EXPECT_EQ(Meaning(absl::StrCat("\xEF\xBB\xBF", absl::StrReplaceAll(text, {{"\n", "\r\n"}}))),
              Meaning(kWeb));
  }
  EXPECT_EQ(Parsed("family: |\r\n  a\r\n  b\r\n").family(), "a\nb\n");
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(Parsed(Encoded<char16_t>(u"\uFEFF{\"family\":\"é☃😀\"}", big_endian)).family(), "é☃😀");
  }
}

TEST(Document, NamesAnEncodingThatItDoesNotRead) {
  for (const bool big_endian : {false, true}) {
    EXPECT_THAT(ParseError(Encoded<char16_t>(u"family: é☃😀", big_endian)),
                HasSubstr("UTF-16 without a byte-order mark; save it as UTF-8"));
    EXPECT_THAT(ParseError(Encoded<char32_t>(U"\uFEFFfamily: é☃😀", big_endian)),
                HasSubstr("UTF-32"));
  }
}

TEST(Document, SaysWhereAnEncodingIsBroken) {
  EXPECT_THAT(ParseError(Encoded<char16_t>(u"\uFEFFa: b\nc: ", false) + "x"),
              StartsWith("line 2, column 4: the file starts as UTF-16"));
  EXPECT_THAT(ParseError("{\n\"family\": \"caf\xE9\"}"), HasSubstr("save it as UTF-8"));
  EXPECT_THAT(ParseError("cpu: 1\nfamily: caf\xE9 noir\n"), StartsWith("line 2, column "));
}

TEST(Document, KeepsTheTextOfScalarsInStringFields) {
  const auto request = Parsed(R"(
cpu: .25 vcpu
memory: 2GB
containerDefinitions: [{command: [010, no, 1.10, 0x1F, 1e3, 12:30, "null", !!str ~, True]}])");
  EXPECT_EQ(request.cpu(), ".25 vcpu");
  EXPECT_EQ(request.memory(), "2GB");
  EXPECT_THAT(request.container_definitions(0).command(),
              ElementsAre("010", "no", "1.10", "0x1F", "1e3", "12:30", "null", "~", "True"));
  EXPECT_EQ(Parsed(R"({"family": 1.10})").family(), "1.10");

  config::v1::ServerConfig config;
  ASSERT_TRUE(ParseDocument("accountId: 000000000010\nhistoryDays: 3.0", config).ok());
  EXPECT_EQ(config.account_id(), "000000000010");
  EXPECT_EQ(config.history_days(), 3);
}

TEST(Document, TakesNullForAbsent) {
  EXPECT_EQ(Parsed(R"({"cpu": null, "volumes": null, "newerThanBerth": null})").ByteSizeLong(), 0);
  EXPECT_EQ(Parsed("cpu:\nmemory: ~\nvolumes: null").ByteSizeLong(), 0);
}

TEST(Document, TakesAnEmptyConfigButNoEmptyDefinition) {
  config::v1::ServerConfig config;
  EXPECT_TRUE(ParseDocument("# region: eu-west-1\n", config).ok());
  EXPECT_EQ(ParseError(""), "expected a task definition, found nothing");
  EXPECT_THAT(ParseError(R"([{"name": "web"}])"), HasSubstr("containerDefinitions"));
}

TEST(Document, ReadsADescribedDefinitionWithItsTags) {
  EXPECT_EQ(Meaning(R"({"taskDefinition": {"family": "web", "revision": 4, "status": "ACTIVE",
        "taskDefinitionArn": "arn", "registeredAt": "03/04/2024 10:00", "compatibilities": ["EC2"]},
      "tags": [{"key": "team", "value": "ml"}], "ResponseMetadata": {"RetryAttempts": 0}})"),
            R"({"family":"web","tags":[{"key":"team","value":"ml"}]})");
  EXPECT_THAT(ParseError(R"({"taskDefinition": {}, "tgas": []})"),
              HasSubstr("did you mean \"tags\""));
  EXPECT_THAT(ParseError(R"({"taskDefinition": "web:3"})"), HasSubstr("only refers to one"));
}

TEST(Document, ReadsCloudFormation) {
  const std::string resource = R"({"Type": "AWS::ECS::TaskDefinition", "Properties": {
      "Family": "web", "Volumes": [{"EFSVolumeConfiguration": {"FilesystemId": "fs-1"}}],
      "ProxyConfiguration": {"ProxyConfigurationProperties": [{"Name": "AppPorts"}]},
      "ContainerDefinitions": [{"DockerLabels": {"Team": "ml"}}]}})";
  const auto request = Parsed(resource);
  EXPECT_EQ(request.volumes(0).efs_volume_configuration().file_system_id(), "fs-1");
  EXPECT_EQ(request.proxy_configuration().properties(0).name(), "AppPorts");
  EXPECT_EQ(request.container_definitions(0).docker_labels().count("Team"), 1);
  EXPECT_EQ(Meaning(R"({"Resources": {"Queue": {"Type": "x"}, "A": )" + resource + "}}"),
            Meaning(resource));
  EXPECT_THAT(ParseError(R"({"Resources": {"A": )" + resource + ", \"B\": " + resource + "}}"),
              HasSubstr("found 2"));
}

TEST(Document, RefusesCloudFormationsFunctions) {
  EXPECT_THAT(ParseError("Cpu: 1\nFamily: !Ref Name"),
              StartsWith("line 2, column 9: the tag \"!Ref\" is not evaluated"));
  EXPECT_THAT(ParseError(R"({"Family": {"Fn::Sub": "${Name}"}})"),
              StartsWith("Family: CloudFormation's \"Fn::Sub\" is not evaluated"));
}

TEST(Document, GivesAMisspeltKeysPathAndTheNearestName) {
  EXPECT_EQ(ParseError("containerDefinitions: [{}, {portMappings: [{containerProt: 80}]}]"),
            "containerDefinitions[1].portMappings[0].containerProt: unknown key; did you mean "
            "\"containerPort\"?");
  EXPECT_THAT(ParseError("containerDefinitions: [{env: []}]"), HasSubstr("mean \"environment\""));
  EXPECT_THAT(ParseError("containerDefinitions: [{ports: []}]"),
              HasSubstr("mean \"portMappings\""));
  EXPECT_THAT(ParseError("network_mode: host"), HasSubstr("mean \"networkMode\""));
  EXPECT_THAT(ParseError("zzz: 1"), StartsWith("zzz: unknown key; the nearest valid one here is"));
}

TEST(Document, GivesTheLineAndColumnOfASyntaxError) {
  EXPECT_THAT(ParseError("{\n  \"family\": \"é\",}"),
              StartsWith("line 2, column 17: invalid JSON"));
  EXPECT_THAT(ParseError("family: web\n  cpu: 1\n"), StartsWith("line 2, column 6: invalid YAML"));
  EXPECT_THAT(ParseError("family: \"web\ncpu: 1\n"), HasSubstr("that starts on line 1"));
  EXPECT_THAT(ParseError("# é\nvolumes:\n\t- name: a\n"), HasSubstr("not tabs"));
  EXPECT_THAT(ParseError("family: {{ name }}\n"), HasSubstr("template"));
}

TEST(Document, NamesTheUsualCausesOfASyntaxError) {
  EXPECT_THAT(ParseError("{\"volumes\": [{},\n]}"), HasSubstr("remove the comma"));
  EXPECT_THAT(ParseError("```json\n{}\n```"), HasSubstr("line 1 has a Markdown fence"));
  EXPECT_THAT(ParseError("family:\u00A0web\ncpu: 1"), HasSubstr("line 1 has a no-break space"));
  EXPECT_THAT(ParseError("{\"family\":\n“web”}"), HasSubstr("line 2 has a curly quote"));
}

TEST(Document, RefusesWhatWouldLoseAValue) {
  EXPECT_THAT(ParseError("cpu: 1\nfamily: a\ncpu: 2"), HasSubstr("\"cpu\" is given twice"));
  EXPECT_THAT(ParseError("cpu: 1\nCpu: 2"), HasSubstr("\"cpu\" is given twice"));
  EXPECT_THAT(ParseError("family: a\n---\nfamily: b"), HasSubstr("line 3, column 1: a second"));
}

TEST(Document, ResolvesAliasesAndMergeKeys) {
  EXPECT_EQ(Meaning(R"(
containerDefinitions:
  - &base {name: a, image: &image app, links: [*image]}
  - {name: b, <<: *base})"),
            Meaning(R"(
containerDefinitions:
  - {name: a, image: app, links: [app]}
  - {name: b, image: app, links: [app]})"));
  EXPECT_THAT(ParseError("volumes: &loop [*loop]"), HasSubstr("names no anchor"));
}

TEST(Document, RefusesAliasesThatExpandPastTheLimits) {
  std::string many = "a0: &a0 [x, x]\n";
  std::string deep = "a0: &a0 []\n";
  for (int i = 1; i < 60; ++i) {
    absl::StrAppend(&many, "a", i, ": &a", i, " [*a", i - 1, ", *a", i - 1, "]\n");
    absl::StrAppend(&deep, "a", i, ": &a", i, " [*a", i - 1, "]\n");
  }
  EXPECT_THAT(ParseError(many), HasSubstr("100,000 values"));
  EXPECT_THAT(ParseError(deep), HasSubstr("32 levels"));
  EXPECT_THAT(ParseError("a: [&a " + std::string(1'000'000, 'x') + ", *a, *a, *a, *a]"),
              HasSubstr("4,194,304 bytes"));
}

TEST(Document, RefusesHugeAndDeepInput) {
  EXPECT_THAT(ParseError("a: " + std::string(1'000'000, '[')), HasSubstr("32 levels"));
  EXPECT_EQ(ReadDefinition("/dev/zero").status().message(),
            "/dev/zero: a file is limited to 1,048,576 bytes");
}

TEST(Document, StartsAnErrorWithTheFilesName) {
  const std::string path = testing::TempDir() + "berth-document-test.yaml";
  std::ofstream(path) << "regoin: eu-west-1\n";
  config::v1::ServerConfig config;
  EXPECT_EQ(ReadDocument(path, config).message(),
            path + ": regoin: unknown key; did you mean \"region\"?");
  std::remove(path.c_str());
  EXPECT_EQ(ReadDocument(path, config).message(),
            path + ": cannot be read: No such file or directory");
  EXPECT_EQ(ReadDocument("/", config).message(), "/: cannot be read: Is a directory");
}

}  // namespace
}  // namespace berth
