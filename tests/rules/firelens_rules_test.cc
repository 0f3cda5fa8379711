// Which uses of FireLens a launch accepts.

#include <gmock/gmock.h>

#include <string>
#include <utility>

#include "server/modules/definitions/definition_notes.h"
#include "tests/rules/definitions.h"

namespace berth {
namespace {

using ::testing::HasSubstr;

// The container "app" logs with `logs` to the router "side".
std::string FirelensRefusal(absl::string_view logs,
                            absl::string_view router = "type: 'fluentbit'") {
  const std::string app = absl::StrCat("logConfiguration: {logDriver: 'awsfirelens', ", logs, "}");
  const std::string side = absl::StrCat("firelensConfiguration: {", router, "}");
  return std::string(definitions::CheckRunnable(DefinitionFor({app, side})).message());
}

TEST(FirelensRules, AcceptWhatEcsDocuments) {
  EXPECT_EQ(FirelensRefusal("options: {}"), "");
  EXPECT_EQ(FirelensRefusal("options: {'include-pattern': 'a', 'log-driver-buffer-limit': '0'}"),
            "");
  EXPECT_EQ(FirelensRefusal("options: {'@type': 'a', '@id': 'b', 'tls.verify': '[c] #d'}",
                            R"(type: 'fluentd', options: {'enable-ecs-log-metadata': 'false',
                               'config-file-type': 'file', 'config-file-value': '/a.conf'})"),
            "");
}

TEST(FirelensRules, NoteOnlyTheSecrets) {
  const auto notes = definitions::NotesOn(
      DefinitionFor({R"(logConfiguration: {logDriver: 'awsfirelens', options: {Name: 'a'},
                                           secretOptions: [{name: 'key', valueFrom: 'b'}]})",
                     "firelensConfiguration: {type: 'fluentbit'}"}));
  ASSERT_EQ(notes.size(), 1U);
  EXPECT_EQ(notes[0].field(), "containerDefinitions[0].logConfiguration.secretOptions[0]");
  EXPECT_EQ(notes[0].treatment(), "MAPPED");
}

TEST(FirelensRules, RequireExactlyOneRouter) {
  const auto refusal = [](const Sketch& sketch) {
    return std::string(definitions::CheckRunnable(DefinitionFor(sketch)).message());
  };
  EXPECT_THAT(refusal({"logConfiguration: {logDriver: 'awsfirelens'}"}),
              HasSubstr("[0].logConfiguration.logDriver: awsfirelens needs a log router"));
  const char* router = "firelensConfiguration: {type: 'fluentd'}";
  EXPECT_THAT(refusal({router, router}),
              HasSubstr("[1].firelensConfiguration: \"app\" is the task's log router"));
}

TEST(FirelensRules, RefuseARouterThatCannotBeConfigured) {
  EXPECT_THAT(FirelensRefusal("options: {}", ""), HasSubstr("[1].firelensConfiguration.type: "));
  const std::pair<const char*, const char*> cases[] = {
      {"'config-file-type': 's3', 'config-file-value': 'arn:aws:s3:::a/b'",
       "config-file-type is s3, and Berth cannot read files from S3; put the file in"},
      {"'config-file-type': 'file'", "an extra config needs both"},
      {"'config-file-value': '/a'", "an extra config needs both"},
      {"'config-file-type': 'file', 'config-file-value': '/a.yaml'",
       "config-file-value names a YAML"},
      {"'config-file-type': 'file', 'config-file-value': '/a\\nb'",
       "\"config-file-value\" holds a line break"},
      {"'enable-ecs-log-metadata': 'no'", "enable-ecs-log-metadata is \"no\""},
      {"colour: 'red'", "\"colour\" is not an option of a router"},
  };
  for (const auto& [options, problem] : cases) {
    EXPECT_THAT(
        FirelensRefusal("options: {}", absl::StrCat("type: 'fluentbit', options: {", options, "}")),
        HasSubstr(absl::StrCat("[1].firelensConfiguration.options: ", problem)));
  }
}

TEST(FirelensRules, RefuseAnOptionThatWouldNotStayOneSetting) {
  const std::pair<std::string, const char*> cases[] = {
      {"Host: 'a'", "the options name no output plugin; add the option Name"},
      {"Name: 'a\\n[INPUT]'", "\"Name\" holds a line break"},
      {"Name: 'a', b: 'c\\rd'", "\"b\" holds a line break"},
      {"Name: 'a', b: ' '", "\"b\" is empty"},
      {"Name: 'a', b: '" + std::string(4000, 'c') + "'", "\"b\" is over 4,000 bytes"},
      {"Name: 'a', '[INPUT]': 'b'", "\"[INPUT]\" cannot name a setting"},
      {"Name: 'a', '@INCLUDE': 'b'", "\"@INCLUDE\" cannot name a setting"},
      {"Name: 'a', 'b c': 'd'", "\"b c\" cannot name a setting"},
      {"'log-driver-buffer-limit': '-1'", "log-driver-buffer-limit is \"-1\""},
      {"'log-driver-buffer-limit': '536870912'", "log-driver-buffer-limit is \"536870912\""},
  };
  for (const auto& [options, problem] : cases) {
    EXPECT_THAT(FirelensRefusal(absl::StrCat("options: {", options, "}")),
                HasSubstr(absl::StrCat("[0].logConfiguration.options: ", problem)));
  }
  EXPECT_THAT(FirelensRefusal("options: {'@type': 'a', '@include': 'b'}", "type: 'fluentd'"),
              HasSubstr("\"@include\" cannot name a setting"));
}

TEST(FirelensRules, RefuseASecretThatIsNoSettingOfThePlugin) {
  const auto refusal = [](const char* name) {
    return FirelensRefusal(absl::StrCat("options: {Name: 'a'}, secretOptions: [{name: '", name,
                                        "', valueFrom: 'b'}]"));
  };
  EXPECT_THAT(refusal("a}"), HasSubstr("secretOptions[0].name: \"a}\" cannot name a setting"));
  EXPECT_THAT(refusal("include-pattern"), HasSubstr("include-pattern cannot be a secret"));
}

}  // namespace
}  // namespace berth
