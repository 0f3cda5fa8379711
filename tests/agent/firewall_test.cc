#include "agent/network/firewall.h"

#include <gmock/gmock.h>

#include "tests/agent/world.h"

namespace berth::agent {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class FirewallTest : public testing::Test {
 protected:
  std::unique_ptr<Firewall::Entry> Add(const std::string& address, const std::string& groups) {
    return firewall.Add(Parse<v1::Interface>("cidr: '10.80.0.0/24' address: '" + address +
                                             "' security_groups: " + groups),
                        [this](const absl::Status& result) { results.push_back(result); });
  }

  void Answer(const std::string& update) {
    clock.Advance(absl::Milliseconds(10));
    firewall.OnUpdate(
        Parse<v1::FirewallUpdate>(absl::StrCat("watch_id: ", watches.back().id(), " ", update)));
  }

  // Returns the scripts that run in the next moments.
  std::string Written() {
    clock.Advance(absl::Milliseconds(100));
    return std::exchange(scripts, "");
  }

  FakeClock clock;
  std::vector<v1::FirewallWatch> watches;
  std::string scripts;
  int failures = 0;  // This many of the next scripts fail.
  bool bypasses_host = false;
  std::vector<absl::Status> results;
  Firewall firewall{
      {.table = "t"},
      {.clock = clock,
       .send_watch = [this](const v1::FirewallWatch& watch) { watches.push_back(watch); },
       .run_script =
           [this](const FirewallRuleset::Script& script, const Firewall::Done& done) {
             scripts += script.text;
             const absl::Status result =
                 failures-- > 0 ? absl::UnknownError("no table") : absl::OkStatus();
             clock.Schedule(absl::Milliseconds(1), [done, result] { done(result); });
           },
       .may_bypass_host = [this](const v1::Interface&) { return bypasses_host; }}};
  const std::string db =
      "groups { id: 'db' rules { protocol: 6 from_port: 5432 to_port: 5432 group: 'web' } }";
};

TEST_F(FirewallTest, ATaskIsReadyOnlyOnceItsRulesAreInTheKernel) {
  const auto task = Add("10.80.0.4", "'db'");
  EXPECT_EQ(Written(), "");
  EXPECT_TRUE(results.empty());
  Answer(db);
  EXPECT_THAT(Written(), HasSubstr("tcp dport 5432 ip saddr @members_"));
  EXPECT_EQ(results, std::vector{absl::OkStatus()});
}

TEST_F(FirewallTest, ATableThatGoesBeforeTheServerHasAnsweredComesBackClosed) {
  const auto task = Add("10.80.0.4", "'db'");
  clock.Advance(Firewall::kCheckInterval);
  EXPECT_THAT(Written(), Not(HasSubstr("add table")));
  failures = 1;
  clock.Advance(Firewall::kCheckInterval);
  EXPECT_THAT(Written(), HasSubstr("task_in_10_80_0_4 drop"));
  EXPECT_TRUE(results.empty());
  Answer(db);
  EXPECT_THAT(Written(), HasSubstr("tcp dport 5432"));
}

TEST_F(FirewallTest, AChangeCostsOnlyWhatChanged) {
  const auto first = Add("10.80.0.4", "'db'");
  Answer(db + "sets { name: 'web' replace: true added: [1, 2, 3] }");
  Written();
  Answer("sets { name: 'web' added: 4 }");
  EXPECT_THAT(Written(),
              testing::MatchesRegex("add element ip t members_[0-9a-f]+ \\{ 0.0.0.4 \\}\n"));

  const auto second = Add("10.80.0.5", "'db'");
  EXPECT_THAT(Written(), Not(HasSubstr("5432")));
  EXPECT_EQ(watches.size(), 1);
  EXPECT_EQ(results.size(), 2);
}

TEST_F(FirewallTest, AFlushedTableIsWrittenAgain) {
  const auto task = Add("10.80.0.4", "'db'");
  Answer(db);
  Written();
  failures = 1;
  clock.Advance(Firewall::kCheckInterval);
  EXPECT_THAT(Written(), HasSubstr("tcp dport 5432"));
}

TEST_F(FirewallTest, ATaskFailsIfItsRulesCannotBeWritten) {
  failures = 1;
  const auto task = Add("10.80.0.4", "'db'");
  Answer(db);
  Written();
  ASSERT_EQ(results.size(), 1);
  EXPECT_THAT(std::string(results[0].message()), HasSubstr("cannot be written: no table"));
}

TEST_F(FirewallTest, ATaskFailsIfItsNetworkWouldEscapeItsRules) {
  bypasses_host = true;
  const auto grouped = Add("10.80.0.4", "'db'");
  const auto plain = Add("10.80.0.5", "[]");
  Answer(db);
  Written();
  ASSERT_EQ(results.size(), 2);
  EXPECT_THAT(std::string(results[0].message()), HasSubstr("cannot be enforced"));
  EXPECT_EQ(results[1], absl::OkStatus());
}

TEST_F(FirewallTest, AGroupIsForgottenSomeTimeAfterItsLastTask) {
  auto task = Add("10.80.0.4", "'db'");
  Answer(db);
  task = nullptr;
  clock.Advance(Firewall::kLingerTime + 2 * Firewall::kCheckInterval);
  EXPECT_TRUE(watches.back().groups().empty());
  Answer("");
  EXPECT_THAT(Written(), HasSubstr("delete set ip t members_"));
}

TEST_F(FirewallTest, NoTextOfAUsersReachesAScript) {
  const auto task = Add("10.80.0.4", "'x; flush ruleset'");
  Answer(
      "groups { id: 'x; flush ruleset' rules { protocol: -1 cidr: '1.1.1.1; flush ruleset' } rules "
      "{ protocol: -1 group: 'flush ruleset' } }");
  EXPECT_THAT(Written(), Not(HasSubstr("ruleset")));
}

}  // namespace
}  // namespace berth::agent
