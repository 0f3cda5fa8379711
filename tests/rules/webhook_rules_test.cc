// Webhooks' config, patterns, signatures and chat text.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "base/status.h"
#include "codec/document.h"
#include "server/config/webhook_settings.h"
#include "server/modules/webhooks/chat_text.h"
#include "server/modules/webhooks/signature.h"

namespace berth::webhooks {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kSampleEvent = R"({
  "source": "aws.ecs", "resources": ["arn:one", "arn:two"],
  "detail": {"status": "STOPPED", "cpu": "256", "version": 5, "exec": false, "none": null,
             "path": "a*b\\c", "v4": "10.0.1.7", "v6": "fd00::7", "empty": [],
             "containers": [{"name": "app", "exitCode": 137}, {"name": "log", "exitCode": 0},
                            {"name": "idle"}]}})";

absl::StatusOr<std::vector<WebhookSpec>> ReadWebhooks(const std::string& list) {
  config::v1::ServerConfig config;
  RETURN_IF_ERROR(ParseDocument("webhooks: [" + list + "]", config));
  return WebhooksFromConfig(config);
}

std::string WithPattern(const std::string& inside) {
  return "{name: pager, url: 'https://hooks.example.com/x', pattern: {" + inside + "}}";
}

bool MatchesSample(const std::string& inside) {
  const auto specs = ReadWebhooks(WithPattern(inside));
  EXPECT_EQ(specs.status(), absl::OkStatus());
  return specs.ok() &&
         specs->at(0).pattern.Matches(ParseJson(kSampleEvent, JsonComments::kRefused).value());
}

// Each pair is the inside of a pattern for `detail` that matches, and one that just fails to.
void ExpectOnlyTheFirstToMatch(const std::vector<std::pair<std::string, std::string>>& pairs) {
  for (const auto& [matching, other] : pairs) {
    EXPECT_TRUE(MatchesSample("detail: {" + matching + "}")) << matching;
    EXPECT_FALSE(MatchesSample("detail: {" + other + "}")) << other;
  }
}

std::string RefusalOfWebhooks(const std::string& list) {
  return std::string(ReadWebhooks(list).status().message());
}

TEST(EventPattern, AnExactValueHasTheTypeThatItIsWrittenWith) {
  ExpectOnlyTheFirstToMatch(
      {{"status: [RUNNING, STOPPED]", "status: [stopped]"},
       {"cpu: ['256']", "cpu: [256]"},
       {"version: [5.0]", "version: ['5']"},
       {"exec: [false]", "exec: ['false']"},
       {"none: [null]", "absent: [null]"},
       {"status: [STOPPED], version: [5]", "status: [STOPPED], version: [6]"}});
}

TEST(EventPattern, ComparesText) {
  ExpectOnlyTheFirstToMatch(
      {{"status: [{prefix: STOP}]", "status: [{prefix: stop}]"},
       {"cpu: [{prefix: '2'}]", "version: [{prefix: '5'}]"},
       {"status: [{suffix: PED}]", "status: [{suffix: STOP}]"},
       {"status: [{prefix: {equals-ignore-case: stop}}]",
        "status: [{prefix: {equals-ignore-case: ped}}]"},
       {"status: [{suffix: {equals-ignore-case: ped}}]",
        "status: [{suffix: {equals-ignore-case: stop}}]"},
       {"status: [{equals-ignore-case: stopped}]", "status: [{equals-ignore-case: stop}]"},
       {"status: [{wildcard: 'S*P*P*'}]", "status: [{wildcard: 'S*P*P*P*'}]"},
       {"status: [{wildcard: 'STOP*PED'}]", "status: [{wildcard: 'STOPP*PED'}]"},
       {R"(path: [{wildcard: 'a\*b\\c'}])", R"(status: [{wildcard: 'S\*'}])"}});
}

TEST(EventPattern, ComparesNumbersAndAddresses) {
  ExpectOnlyTheFirstToMatch(
      {{"version: [{numeric: ['=', 5]}]", "cpu: [{numeric: ['=', 256]}]"},
       {"version: [{numeric: ['>=', 5]}]", "version: [{numeric: ['>', 5]}]"},
       {"version: [{numeric: ['>', -1, '<=', 5]}]", "version: [{numeric: ['>', -1, '<', 5]}]"},
       {"v4: [{cidr: 10.0.0.0/23}]", "v4: [{cidr: 10.0.0.0/24}]"},
       {"v6: [{cidr: 'fd00::/8'}]", "v6: [{cidr: 0.0.0.0/0}]"}});
}

TEST(EventPattern, AnythingButNeedsTheFieldToBeThere) {
  ExpectOnlyTheFirstToMatch(
      {{"status: [{anything-but: RUNNING}]", "absent: [{anything-but: RUNNING}]"},
       {"version: [{anything-but: [1, 2]}]", "version: [{anything-but: [1, 5]}]"},
       {"status: [{anything-but: {prefix: RUN}}]",
        "status: [{anything-but: {prefix: [RUN, STOP]}}]"},
       {"status: [{anything-but: {suffix: ING}}]", "status: [{anything-but: {wildcard: '*ED'}}]"},
       {"status: [{anything-but: stopped}]",
        "status: [{anything-but: {equals-ignore-case: stopped}}]"}});
}

TEST(EventPattern, OnlyALeafExists) {
  ExpectOnlyTheFirstToMatch(
      {{"status: [{exists: true}]", "status: [{exists: false}]"},
       {"none: [{exists: true}]", "containers: [{exists: true}]"},
       {"empty: [{exists: false}]", "empty: [{exists: true}]"},
       {"absent: {deep: [{exists: false}]}", "absent: {deep: [{exists: true}]}"},
       {"absent: [x, {exists: false}]", "status: [x, {exists: false}]"}});
}

TEST(EventPattern, OneElementOfAnArrayMustMatchAllThatIsSaidOfIt) {
  EXPECT_TRUE(MatchesSample("resources: ['arn:two']"));
  ExpectOnlyTheFirstToMatch(
      {{"containers: {name: [app], exitCode: [137]}", "containers: {name: [app], exitCode: [0]}"},
       {"containers.name: [log], containers.exitCode: [0]",
        "containers.name: [log], containers.exitCode: [137]"},
       {"containers: {name: [idle], exitCode: [{exists: false}]}",
        "containers: {name: [app], exitCode: [{exists: false}]}"}});
}

TEST(EventPattern, OrNeedsOneAlternativeAndTheFieldsBesideIt) {
  ExpectOnlyTheFirstToMatch(
      {{"$or: [{version: [1]}, {status: [STOPPED]}]", "$or: [{version: [1]}, {status: [RUNNING]}]"},
       {"exec: [false], $or: [{version: [5]}, {a: [b]}]",
        "exec: [true], $or: [{version: [5]}, {a: [b]}]"}});
}

TEST(EventPattern, AFaultIsRefusedWithItsWebhookAndItsPath) {
  for (const auto& [pattern, refusal] : std::vector<std::pair<std::string, std::string>>{
           {"", ": is empty"},
           {"detail: {}", ".detail: is empty"},
           {"source: aws.ecs", ".source: must be a list"},
           {"source: []", ".source: must be a list"},
           {"source: [[a]]", ".source[0]: must be a single value"},
           {"a: {b: [c, {begins: d}]}", R"(.a.b[1]: "begins" is not an operator)"},
           {"a: [{prefix: b, suffix: c}]", ".a[0]: must have exactly one operator"},
           {"a: [{prefix: 1}]", ".a[0].prefix: must be a string"},
           {"a: [{exists: maybe}]", ".a[0].exists: must be true or false"},
           {"a: [{numeric: ['>', b]}]", ".a[0].numeric: must be a comparison"},
           {"a: [{numeric: ['>', 5, '<', 5]}]", ".a[0].numeric: must be a comparison"},
           {"a: [{numeric: ['<', 5, '>', 1]}]", ".a[0].numeric: must be a comparison"},
           {"a: [{cidr: 10.0.0.0/33}]", ".a[0].cidr: must be a range"},
           {"a: [{wildcard: 'b**'}]", ".a[0].wildcard: has two *"},
           {R"(a: [{wildcard: 'b\'}])", ".a[0].wildcard: has a backslash"},
           {"a: [{anything-but: []}]", ".a[0].anything-but: is empty"},
           {"a: [{anything-but: {exists: true}}]", R"(.a[0].anything-but: "exists" is not)"},
           {"$or: [{a: [b]}]", ".$or: must be a list of two or more"},
           {"$or: [{a: [b]}, {c: d}]", ".$or[1].c: must be a list"}}) {
    EXPECT_THAT(RefusalOfWebhooks(WithPattern(pattern)),
                HasSubstr("webhook pager: webhooks[0].pattern" + refusal));
  }
}

TEST(WebhookConfig, RefusesABadUrlWithoutShowingIt) {
  for (const std::string url :
       {"hush", "ftp://hush", "https:///hush", "http://a/hush hush", "http://a:hush"}) {
    const std::string refusal = RefusalOfWebhooks("{name: pager, url: '" + url + "'}");
    EXPECT_THAT(refusal, HasSubstr("webhooks[0].url: is not valid"));
    EXPECT_THAT(refusal, Not(HasSubstr("hush")));
  }
  EXPECT_EQ(RefusalOfWebhooks("'https://hush'"), "webhooks[0]: expected an object, found a URL");
  EXPECT_EQ(ReadWebhooks("{name: a, url: 'http://me:pw@[::1]:80/x@y'}")->at(0).target.host,
            "[::1]");
}

TEST(WebhookConfig, RefusesARepeatedNameAndAnUnknownFormat) {
  EXPECT_THAT(RefusalOfWebhooks("{name: a, url: 'http://a'}, {name: a, url: 'http://b'}"),
              HasSubstr("used twice"));
  EXPECT_THAT(RefusalOfWebhooks("{name: a, url: 'http://a', format: slack}"),
              HasSubstr("use eventbridge or text"));
}

// The figures are those with which the libraries of Standard Webhooks test themselves.
TEST(WebhookSignature, IsThatOfStandardWebhooks) {
  const std::string key = KeyOfSecret("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw\n").value();
  EXPECT_THAT(
      SignedHeaders(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", absl::FromUnixSeconds(1614265330),
                    R"({"test": 2432232314})"),
      ElementsAre("webhook-id: msg_p5jXN8AQM9LWM0D4loKWxJek", "webhook-timestamp: 1614265330",
                  "webhook-signature: v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="));
}

TEST(WebhookSignature, ASecretWithoutThePrefixIsItsOwnKey) {
  EXPECT_EQ(KeyOfSecret("correct horse battery\n").value(), "correct horse battery");
  EXPECT_FALSE(KeyOfSecret("short").ok());
  EXPECT_FALSE(KeyOfSecret("whsec_this is not base64, however long!").ok());
}

TEST(ChatText, KeepsWhatAUserWroteFromBecomingAMentionOrMarkup) {
  v1::Event event;
  event.mutable_job()->set_job_name("_train_");
  event.mutable_job()->set_job_id("7f3a");
  event.mutable_job()->set_job_queue("arn:aws:batch:r:1:job-queue/main");
  event.mutable_job()->set_status("FAILED");
  event.mutable_job()->set_status_reason("` <!channel> @all\n# *big*");
  EXPECT_EQ(ChatText(event, "default"),
            "Job `_train_` (`7f3a`) in queue `main` is FAILED: "
            "`' \u2039!channel\u203A @\u200Ball\\n# *big*`");
}

}  // namespace
}  // namespace berth::webhooks
