#include <thread>

#include "absl/strings/str_split.h"
#include "base/files.h"
#include "server/audit/audit_files.h"
#include "tests/access/secured_engine.h"
#include "tests/support/test_engine.h"

namespace berth {
namespace {

using ::testing::Pair;

std::vector<std::string> LinesIn(const std::filesystem::path& file) {
  return absl::StrSplit(ReadFile(file).value_or(""), '\n', absl::SkipEmpty());
}

template <typename Condition>
bool Eventually(Condition holds) {
  for (int round = 0; round < 12'000 && !holds(); ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return holds();
}

TEST(Audit, KeepsWhoChangedWhatButNoValuesAndNoReads) {
  SecuredEngine server;
  server.audit->entries.clear();
  server.Must("RegisterTaskDefinition",
              TaskFields("web", "environment: [{name: A, value: hunter2}]"));
  server.Must("ListTasks");
  const std::string task =
      server
          .Must("RunTask", absl::StrCat(kWaits, ", cluster: default, taskDefinition: web, ",
                                        "overrides: {containerOverrides: [{name: app, command: "
                                        "[hunter2]}]}"))
          .Field("task_arn");
  ASSERT_EQ(server.audit->entries.size(), 2);
  EXPECT_THAT(server.audit->entries[0].subjects,
              ElementsAre(Pair("family", "web"), Pair("result", testing::EndsWith("/web:1"))));
  const AuditEntry& run = server.audit->entries[1];
  EXPECT_EQ(run.action, "RunTask");
  EXPECT_EQ(run.caller->key_name, "admin");
  EXPECT_THAT(run.subjects, ElementsAre(Pair("cluster", "default"), Pair("taskDefinition", "web"),
                                        Pair("result", task)));
}

TEST(Audit, EveryMethodThatIsNotAReadIsAudited) {
  for (const Method& method : AllMethods().methods()) {
    const std::string& name = method.descriptor->name();
    const bool reads = method.rule.role == AccessRole::kViewer || name.starts_with("List");
    const bool shows_secret = name == "GetSecretValue" || name.starts_with("GetParameter");
    EXPECT_EQ(method.rule.audited, !reads || shows_secret) << name;
  }
}

TEST(Audit, ChangesStopWhileTheLogIsBehindAndReadsGoOn) {
  SecuredEngine server;
  server.audit->full = true;
  EXPECT_TRUE(
      absl::IsResourceExhausted(server.Try(server.admin, "CreateCluster", "clusterName: late")));
  EXPECT_THAT(server.Must("ListClusters").text(), Not(HasSubstr("late")));
}

TEST(AuditOnDisk, TextStaysTextAndOnlyRefusalsGiveTheirReason) {
  const ScratchFolder folder;
  {
    AuditFiles log(folder.path, 1 << 20);
    ASSERT_TRUE(log.Start().ok());
    log.Record({.action = "A", .subjects = {{"name", "\"}\n{\x1b[2J\xff"}}});
    log.Record({.action = "B", .outcome = absl::InvalidArgumentError("hunter2")});
    log.Record({.action = "C", .outcome = absl::PermissionDeniedError("not yours")});
  }
  EXPECT_THAT(LinesIn(folder.path / "changes.jsonl"),
              ElementsAre(HasSubstr(R"("about":{"name":"\"}\n{\u001b[2J)")));
  EXPECT_THAT(LinesIn(folder.path / "refusals.jsonl"),
              ElementsAre(testing::EndsWith(R"("outcome":"INVALID_ARGUMENT","about":{}})"),
                          HasSubstr(R"("reason":"not yours")")));
}

TEST(AuditOnDisk, AFloodOfRefusalsIsCountedAndLosesNoChange) {
  const ScratchFolder folder;
  const CallerPtr known = std::make_shared<Caller>(Caller{.kind = Caller::kKey, .key_id = "known"});
  constexpr int kFlood = 20'000;
  {
    AuditFiles log(folder.path, int64_t{1} << 30);
    ASSERT_TRUE(log.Start().ok());
    for (int index = 0; index < kFlood; ++index) {
      log.Record({.action = "Flood", .outcome = absl::UnauthenticatedError("no")});
      if (index % 100 == 0) log.Record({.action = "Change"});
    }
    log.Record({known, "Denied", absl::PermissionDeniedError("no")});
  }
  EXPECT_EQ(LinesIn(folder.path / "changes.jsonl").size(), kFlood / 100);
  const std::vector<std::string> refusals = LinesIn(folder.path / "refusals.jsonl");
  EXPECT_THAT(refusals, testing::Contains(HasSubstr("Denied")));
  int written = 0;
  int counted = 0;
  for (const std::string& line : refusals) {
    written += line.find("Flood") != std::string::npos ? 1 : 0;
    const size_t count = line.find("\"count\":\"");
    if (count != std::string::npos) counted += std::stoi(line.substr(count + 9));
  }
  EXPECT_GT(counted, 0);
  EXPECT_EQ(written + counted, kFlood);
}

TEST(AuditOnDisk, ChangesWaitForADiskThatIsFull) {
  const ScratchFolder folder;
  const std::filesystem::path file = folder.path / "changes.jsonl";
  std::filesystem::create_symlink("/dev/full", file);
  {
    AuditFiles log(folder.path, int64_t{1} << 30);
    ASSERT_TRUE(log.Start().ok());
    for (size_t index = 0; index < AuditFiles::kMaxUnwrittenChanges; ++index) {
      log.Record({.action = "Change"});
    }
    EXPECT_TRUE(log.backlogged());
    std::filesystem::remove(file);
    EXPECT_TRUE(Eventually([&] { return !log.backlogged(); }));
  }
  EXPECT_EQ(LinesIn(file).size(), AuditFiles::kMaxUnwrittenChanges);
}

TEST(RotatedFiles, KeepTheNewestWholeLinesWithinTheirRoom) {
  const ScratchFolder folder;
  ASSERT_TRUE(WriteFile(folder.path / "log.jsonl", "torn").ok());
  RotatingFile file(folder.path / "log", 800);
  std::string lines = "first\n";
  ASSERT_TRUE(file.Append(lines).ok());
  EXPECT_THAT(LinesIn(folder.path / "log.jsonl"), ElementsAre("torn", "first"));
  for (int number = 1000; number < 2000; ++number) absl::StrAppend(&lines, number, "\n");
  ASSERT_TRUE(file.Append(lines).ok());

  std::vector<std::string> kept;
  for (int age = RotatingFile::kFiles - 1; age >= 0; --age) {
    const std::string name = age == 0 ? "log.jsonl" : absl::StrCat("log.", age, ".jsonl");
    for (const std::string& line : LinesIn(folder.path / name)) kept.push_back(line);
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path), {}), 8);
  EXPECT_THAT(kept.size() * 5, testing::AllOf(testing::Gt(700), testing::Le(800)));
  for (size_t index = 0; index < kept.size(); ++index) {
    EXPECT_EQ(kept[index], absl::StrCat(2000 - kept.size() + index));
  }
}

}  // namespace
}  // namespace berth
