#include "scheduler/placement/query/query.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace berth {
namespace {

struct Host : QuerySubject {
  std::optional<absl::string_view> Attribute(absl::string_view name) const override {
    const auto found = attributes.find(name);
    if (found == attributes.end()) return std::nullopt;
    return found->second;
  }
  std::vector<absl::string_view> TaskGroups() const override { return groups; }
  bool AgentConnected() const override { return true; }
  absl::string_view AgentVersion() const override { return version; }
  absl::string_view Ec2InstanceId() const override { return "i-abcd1234"; }
  int32_t RunningTasksCount() const override { return static_cast<int32_t>(groups.size()); }
  absl::Time RegisteredAt() const override {
    return absl::FromCivil(absl::CivilSecond(2024, 5, 1, 10, 0, 0), absl::UTCTimeZone()) +
           absl::Milliseconds(250);
  }

  std::map<absl::string_view, absl::string_view> attributes = {
      {"ecs.instance-type", "g5.xlarge"},
      {"ecs.availability-zone", "us-east-1b"},
      {"tier", "gold"},
      {"Ready", "true"},
      {"spot", ""},
      {"team/owner", "ml ops (a@b:c)"},
      {"gpu-memory", "24000"},
      {"capability", "8.6"},
      {"driver", "535.104.05"},
      {"built", "2024-05-01"},
  };
  std::vector<absl::string_view> groups = {"service:db"};
  absl::string_view version = "1.9.0";
};

using Expressions = std::initializer_list<absl::string_view>;

void ExpectAll(bool expected, Expressions expressions, const Host& host = {}) {
  for (const absl::string_view expression : expressions) {
    const absl::StatusOr<Query> query = Query::Parse(expression);
    ASSERT_TRUE(query.ok()) << expression << ": " << query.status();
    EXPECT_EQ(query->Matches(host), expected) << expression;
  }
}

std::string ErrorOf(absl::string_view expression) {
  return std::string(Query::Parse(expression).status().message());
}

std::string Repeat(absl::string_view text, int times) {
  std::string result;
  while (times-- > 0) absl::StrAppend(&result, text);
  return result;
}

TEST(Query, AnswersExpressionsAsEcsUsersWriteThem) {
  ExpectAll(true, {"attribute:ecs.instance-type =~ g5.* && attribute:tier in [gold, 'tin']",
                   "attribute:rack !exists", "agentVersion < 1.10.0", "attribute:Ready = true",
                   "attribute:ecs.availability-zone in [us-east-1a, us-east-1b]",
                   "not(task:group == database)", "ec2InstanceId in ['i-abcd1234', 'i-wxyx7890']"});
  ExpectAll(false,
            {"not(task:group == service:db)", "attribute:ecs.instance-type =~ g2.*",
             "(runningTasksCount > 1 or attribute:tier != gold) and agentConnected == true"});
}

TEST(Query, GivesEachOperatorASymbolAndAWord) {
  const struct {
    const char* symbol;
    const char* word;
    const char* holds;
    const char* fails;
  } operators[] = {
      {"==", "equals", "24000", "24001"},
      {"=", "EQUALS", "24000", "2400"},
      {"!=", "not_equals", "1", "24000"},
      {">", "greater_than", "23999", "24000"},
      {">=", "greater_than_equal", "24000", "24001"},
      {"<", "less_than", "24001", "24000"},
      {"<=", "less_than_equal", "24000", "23999"},
      {"in", "IN", "[1, 24000]", "[1, 2]"},
      {"!in", "not_in", "[1, 2]", "[24000]"},
      {"=~", "matches", "240+", "240"},
      {"!~", "not_matches", "400", "2.*"},
  };
  for (const auto& op : operators) {
    for (const char* name : {op.symbol, op.word}) {
      ExpectAll(true, {absl::StrCat("attribute:gpu-memory ", name, " ", op.holds)});
      ExpectAll(false, {absl::StrCat("attribute:gpu-memory ", name, " ", op.fails)});
    }
  }
  ExpectAll(true, {"attribute:spot exists", "attribute:rack not_exists"});
  ExpectAll(false,
            {"attribute:rack exists", "attribute:spot !exists", "attribute:spot not_exists"});
}

TEST(Query, BindsNotThenAndThenOr) {
  ExpectAll(true, {"attribute:spot exists or attribute:no exists and attribute:no exists",
                   "attribute:no exists && attribute:no exists || attribute:spot exists",
                   "not attribute:spot exists OR attribute:spot exists", "!!attribute:spot exists",
                   "not (attribute:spot !exists)"});
  ExpectAll(false, {"(attribute:spot exists or attribute:no exists) and attribute:no exists",
                    "not attribute:no exists and attribute:no exists",
                    "!(attribute:no exists or attribute:spot exists)"});
}

TEST(Query, ReadsBareAndQuotedValues) {
  ExpectAll(true, {"attribute:team/owner == 'ml ops (a@b:c)'", "attribute:spot == ''",
                   R"x(attribute:team/owner in [a, "ml ops (a@b:c)"])x",
                   "(attribute:tier==gold)&&attribute:tier!=tin||attribute:tier<a",
                   "\n attribute:tier in[tin ,gold ]\t"});
  ExpectAll(false, {"attribute:tier == Gold", "attribute:Tier == gold"});
}

TEST(Query, MatchesPatternsAgainstTheWholeValue) {
  ExpectAll(true, {R"((attribute:ecs.instance-type =~ (g4dn|g5)\..*))",
                   "attribute:ecs.instance-type =~ [gp][3-5].{1,128}",
                   R"(attribute:team/owner =~ 'ml ops \(.*')", R"((attribute:team/owner =~ .*\)))",
                   "ec2InstanceId =~ i-.*", "agentConnected =~ t.*"});
  ExpectAll(false, {"attribute:ecs.instance-type =~ g5", "attribute:ecs.instance-type =~ xlarge"});
}

TEST(Query, SatisfiesOnlyNegationsWithAnAbsentAttribute) {
  ExpectAll(true, {"attribute:rack != a", "attribute:rack !in [a]", "attribute:rack !~ .*"});
  ExpectAll(false, {"attribute:rack == ''", "attribute:rack =~ .*", "attribute:rack < 1",
                    "attribute:rack >= 1"});
}

TEST(Query, OrdersAttributesAsNumbersVersionsOrText) {
  ExpectAll(true, {"attribute:gpu-memory > 9000", "attribute:gpu-memory > -1",
                   "attribute:capability > 8.10", "attribute:capability < v8.10",
                   "attribute:driver > 535.54.03", "attribute:driver >= 535",
                   "attribute:tier < tin", "attribute:built > 2024-04-30"});
  ExpectAll(false, {"attribute:tier >= 16", "attribute:tier < 16", "attribute:spot <= 0",
                    "attribute:tier > 1.2.3"});
}

TEST(Query, OrdersAgentVersionsPartByPart) {
  ExpectAll(true, {"agentVersion < 1.10", "agentVersion == 1.9", "agentVersion > 1.9.0-rc1",
                   "agentVersion >= v1.9.0+build7", "agentVersion != 1.90"});
  Host unversioned;
  unversioned.version = "";
  ExpectAll(false, {"agentVersion < 1", "agentVersion >= 1", "agentVersion == 1"}, unversioned);
}

TEST(Query, ComparesDatesInAnyZone) {
  ExpectAll(true, {"registeredAt > 2024-05-01", "registeredAt < 2024-05-02Z",
                   "registeredAt == 2024-05-01T10:00:00", "registeredAt <= 2024-05-01T10:00:00Z",
                   "registeredAt == 2024-05-01T12:00:00+02:00"});
  ExpectAll(false, {"registeredAt > 2024-05-01T10:00:00+00:00", "registeredAt == 2024-05-01"});
}

TEST(Query, AsksWhetherAnyTaskOrNoTaskIsInAGroup) {
  Host host;
  host.groups = {"service:db", "family:train"};
  ExpectAll(true,
            {"task:group == family:train", "task:group =~ service:.*", "task:group exists",
             "task:group in [a, service:db]", "task:group != web", "runningTasksCount == 2"},
            host);
  ExpectAll(false,
            {"task:group != service:db", "task:group !~ family:.*", "task:group !in [service:db]"},
            host);
  host.groups = {};
  ExpectAll(true, {"task:group != web", "task:group !exists", "runningTasksCount < 1"}, host);
  ExpectAll(false, {"task:group =~ .*"}, host);
}

TEST(Query, SaysWhatItsAnswerDependsOn) {
  const struct {
    const char* expression;
    bool only_attributes;
    bool tasks;
  } cases[] = {
      {" attribute:a exists or not attribute:b == c", true, false},
      {"attribute:a exists and agentConnected == true", false, false},
      {"attribute:a exists or (attribute:b exists and !(task:group == c))", false, true},
      {"runningTasksCount < 3", false, true},
  };
  for (const auto& each : cases) {
    const Query query = Query::Parse(each.expression).value();
    EXPECT_EQ(query.ReadsOnlyAttributes(), each.only_attributes) << each.expression;
    EXPECT_EQ(query.ReadsTasks(), each.tasks) << each.expression;
    EXPECT_EQ(query.text(), each.expression);
  }
}

TEST(Query, PointsAtTheColumnAndSaysWhatWasExpected) {
  const std::pair<const char*, const char*> cases[] = {
      {"attribute:tier in gold", R"(column 19: expected a list such as [a, b], found "gold")"},
      {"runningTasksCount =~ 1", R"(column 19: expected ==, !=, <, <=, > or >=, found "=~")"},
      {"", "column 1: expected attribute:NAME, task:group,"},
      {"  tier == gold", "column 3: expected attribute:NAME,"},
      {"attribute: == a", "column 11: expected an attribute's name"},
      {"attribute:a", "column 12: expected ==, !=,"},
      {"attribute:a inside [b]", "column 13: expected ==, !=,"},
      {"attribute:a ==", "column 15: expected a value, found the end"},
      {"attribute:a === b", "column 15: expected a value"},
      {"attribute:a == [b]", "column 16: expected a value"},
      {"attribute:a == 'b", "column 16: expected a closing quote"},
      {"attribute:a in []", "column 17: expected a value"},
      {"attribute:a in [b c]", R"(column 19: expected "," or "]")"},
      {"attribute:a == '日本' c", R"(column 21: expected "and", "or" or the end, found "c")"},
      {"(attribute:a exists", R"x(column 20: expected "and", "or" or ")")x"},
      {"attribute:a exists)", R"(column 19: expected "and", "or" or the end)"},
      {"attribute:a exists and", "column 23: expected attribute:NAME,"},
      {"attribute:a =~ *", "column 16: expected a regular expression"},
      {R"(attribute:a =~ (a)\1)", "column 16: expected a regular expression"},
      {"task:group > a", "column 12: expected ==, !=, in,"},
      {"agentConnected == yes", "column 19: expected true or false"},
      {"agentVersion > latest", "column 16: expected a version"},
      {"runningTasksCount > nan", "column 21: expected a number"},
      {"registeredAt > 2024-02-30", "column 16: expected a date"},
      {"registeredAt > infinite-past", "column 16: expected a date"},
  };
  for (const auto& [expression, start] : cases) {
    EXPECT_PRED2(absl::StartsWith, ErrorOf(expression), start) << expression;
  }
}

TEST(Query, BoundsLengthAndDepth) {
  const std::string longest = "attribute:a != " + std::string(Query::kMaxLength - 15, 'x');
  ExpectAll(true, {longest, Repeat("(", 32) + "attribute:spot exists" + Repeat(")", 32)});
  EXPECT_EQ(ErrorOf(longest + "x"),
            "column 2001: an expression may have at most 2,000 bytes; shorten it");
  for (const char* opener : {"(", "!"}) {
    EXPECT_EQ(ErrorOf(Repeat(opener, 1000)),
              "column 33: an expression may nest at most 32 deep; flatten it");
  }
}

TEST(Query, BoundsPatternsTogetherAndLogsNothing) {
  testing::internal::CaptureStderr();
  const std::string one = ErrorOf("attribute:a =~ " + Repeat(R"(\pL{1000})", 20));
  const std::string many = ErrorOf(Repeat("attribute:a =~ a{1000} or ", 6) + "attribute:a exists");
  const std::string faulty = ErrorOf("attribute:a =~ a**");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_TRUE(absl::StrContains(one, "too large")) << one;
  EXPECT_TRUE(absl::StrContains(many, "too large")) << many;
  EXPECT_TRUE(absl::StrContains(faulty, "RE2")) << faulty;
}

TEST(Query, EitherParsesAMangledExpressionOrPointsAtAColumn) {
  const std::string sound =
      "not(task:group in [a, 'b']) && (attribute:tier =~ g.* or registeredAt > 2024-05-01) || "
      "agentVersion <= 1.9 and runningTasksCount != 1";
  constexpr absl::string_view kDebris = "()[]'\"!=~<>&|,\\ .*-9a\xff";
  std::mt19937 random(1);
  int parsed = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text = sound;
    for (int edits = 1 + random() % 3; edits > 0; --edits) {
      const size_t at = random() % text.size();
      const size_t removed = random() % 4;
      text.replace(at, removed, 1, kDebris[random() % kDebris.size()]);
    }
    const absl::StatusOr<Query> query = Query::Parse(text);
    if (!query.ok()) {
      ASSERT_PRED2(absl::StartsWith, query.status().message(), "column ") << text;
      continue;
    }
    ++parsed;
    ExpectAll(!query->Matches(Host()), {"not (" + text + " )"});
  }
  EXPECT_GT(parsed, 100);
}

}  // namespace
}  // namespace berth
