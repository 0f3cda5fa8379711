// Client tokens on the calls that create something. durability_test.cc has RunTask's own.

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "berth/v1/access_key.pb.h"
#include "server/modules/idempotency/idempotency_record.h"
#include "server/rpc/caller.h"
#include "tests/engine/world/batch.h"
#include "tests/engine/world/scaling.h"

namespace berth {
namespace {

using absl::StrCat;

std::string AnswerTo(World& world, const std::string& method, const std::string& request) {
  const auto answer = world.Submit(method, request);
  world.Settle();
  if (!answer->value().ok()) return answer->value().status().ToString();
  return "answer: " + answer->value().value()->DebugString();
}

TEST(RepeatedCall, GetsTheFirstAnswerAndChangesNothingAlsoAfterARestart) {
  World world(Groups({ExecGroup("cpu", StrCat("max: 1, ", kShapeS))}));
  world.settings().security = std::make_shared<SecurityContext>();
  world.Restart();
  const Batches batch(world);
  const Host& host = world.AddHost();
  TestService::Replicas(world, "web", 0);
  const std::vector<std::pair<std::string, std::string>> calls{
      {"CreateCluster", "clusterName: other"},
      {"CreateCapacityProvider", "name: cpu, autoScalingGroupProvider: {autoScalingGroupArn: cpu}"},
      {"RegisterTaskDefinition",
       "family: one, containerDefinitions: [{name: app, image: busybox, memory: 9}]"},
      {"StartTask", "taskDefinition: one, containerInstances: ['" + host.id() + "']"},
      {"UpdateService", "service: web, forceNewDeployment: true"},
      {"CreateComputeEnvironment", "computeEnvironmentName: lab, type: UNMANAGED"},
      {"CreateSchedulingPolicy", "name: fair"},
      {"CreateJobQueue",
       "jobQueueName: lab, priority: 1, computeEnvironmentOrder: [{order: 1, "
       "computeEnvironment: lab}]"},
      {"RegisterJobDefinition",
       "jobDefinitionName: work, type: container, containerProperties: "
       "{image: busybox, vcpus: 1, memory: 9}"},
      {"SubmitJob",
       "jobName: a, jobQueue: lab, jobDefinition: work, tags: {a: b, c: d, e: f, g: h}"},
      {"CreateJoinToken", "cluster: default"}};
  std::vector<std::string> answers;
  for (const auto& [method, request] : calls) {
    answers.push_back(AnswerTo(world, method, request + ", clientToken: same"));
    ASSERT_TRUE(absl::StartsWith(answers.back(), "answer")) << method << ": " << answers.back();
  }
  world.Restart();
  const auto rows = world.disk.rows();
  for (size_t index = 0; index < calls.size(); ++index) {
    const auto& [method, request] = calls[index];
    EXPECT_EQ(AnswerTo(world, method, request + ", clientToken: same"), answers[index]);
    EXPECT_TRUE(world.disk.rows() == rows) << method;
  }
}

TEST(RepeatedCall, EveryMethodThatCreatesTakesAToken) {
  for (const Method& method : AllMethods().methods()) {
    for (const char* verb : {"Create", "Register", "Run", "Start", "Submit"}) {
      EXPECT_TRUE(!absl::StartsWith(method.name, verb) || method.client_token) << method.name;
    }
  }
}

TEST(RepeatedCall, WaitsForTheFirstWhileThatIsInFlight) {
  World world;
  Host& host = world.AddHost();
  const std::string request = StrCat("taskDefinition: '", world.Define("web"),
                                     "', clientToken: t, containerInstances: ['", host.id(), "']");
  world.Restart(absl::ZeroDuration(), /*hosts_return=*/false);
  const auto first = world.Submit("StartTask", request);
  world.Advance(absl::Seconds(1));
  const auto second = world.Submit("StartTask", request);
  world.Settle();
  ASSERT_FALSE(first->has_value() || second->has_value());

  host.Connect();
  world.Settle();
  EXPECT_EQ(first->value().value()->DebugString(), second->value().value()->DebugString());
  EXPECT_THAT(world.List(), SizeIs(1));
}

TEST(RepeatedCall, IsNotAnsweredBeforeTheFirstIsDurableAndRunsIfACrashLostThat) {
  World world;
  Batches batch(world);
  const std::string request = "jobName: job, jobQueue: main, jobDefinition: work, clientToken: t";
  world.disk_syncs = false;
  world.Submit("SubmitJob", request);
  world.Settle();
  const auto repeat = world.Submit("SubmitJob", request);
  world.Settle();
  EXPECT_FALSE(repeat->has_value());
  EXPECT_EQ(batch.LiveJobs(), 1);

  world.disk_syncs = true;
  world.Restart();
  EXPECT_EQ(batch.LiveJobs(), 0);
  EXPECT_EQ(batch.StatusOf(batch.Submit("", "clientToken: t")), "RUNNABLE");
}

TEST(RepeatedCall, RunsIfTheFirstFailedOrIsADayOldAndConflictsIfItDiffers) {
  World world;
  Batches batch(world);
  EXPECT_THAT(batch.Try("", "clientToken: a b").message(), HasSubstr("clientToken"));
  EXPECT_FALSE(batch.Try("", "clientToken: t, jobQueue: late").ok());
  batch.AddQueue("late", "priority: 1");
  const std::string job = batch.Submit("", "clientToken: t, jobQueue: late");
  EXPECT_TRUE(absl::IsAlreadyExists(batch.Try("", "clientToken: t")));
  world.Advance(absl::Hours(23));
  EXPECT_EQ(batch.Submit("", "clientToken: t, jobQueue: late"), job);
  world.Advance(absl::Hours(2));
  EXPECT_NE(batch.Submit("", "clientToken: t, jobQueue: late"), job);
}

TEST(RepeatedCall, IsAnotherCallIfItHasAnotherKey) {
  World world;
  Batches batch(world);
  v1::SubmitJobRequest request;
  request.set_job_name("job");
  request.set_job_queue("main");
  request.set_job_definition("work");
  request.set_client_token("t");
  for (const char* key : {"one", "two", "one"}) {
    Caller caller = Caller::Unrestricted();
    caller.key_id = key;
    world.engine().Submit(
        *FindMethod("SubmitJob"), Wire::kGrpc, request, [](const auto& /*answer*/) {},
        std::make_shared<Caller>(caller));
    world.Turn();
  }
  EXPECT_EQ(batch.LiveJobs(), 2);
}

TEST(RepeatedCall, StoresNoSecretInTheClear) {
  World world;
  const std::string request = "name: ci, role: admin, clientToken: t";
  const std::string secret = world.Call<v1::CreateAccessKeyResponse>(request).secret();
  EXPECT_EQ(world.Call<v1::CreateAccessKeyResponse>(request).secret(), secret);
  for (const auto& [key, value] : world.disk.rows()) EXPECT_THAT(value, Not(HasSubstr(secret)));
}

TEST(RepeatedCall, IsRefusedIfItsRecordIsDamaged) {
  World world;
  Batches batch(world);
  batch.Submit("", "clientToken: t");
  batch.Submit("", "clientToken: u");
  const std::string key = idempotency::kIdempotencyRecordTable.RowKey(BigEndian(2));
  world.disk.rows().at(key) = "\xff";
  EXPECT_THAT(batch.Try("", "clientToken: u").message(), HasSubstr("was made before"));
  EXPECT_EQ(batch.LiveJobs(), 2);
}

TEST(RepeatedCall, LeavesNoRecordIfItOnlyScales) {
  World world;
  TestService::Replicas(world, "web", 0).Update("desiredCount: 1, clientToken: t");
  EXPECT_EQ(world.engine().call().archive.Of(idempotency::kIdempotencyRecordTable).bytes(), 0);
}

TEST(RepeatedCall, NewTokensAreRefusedBeforeAnOldOneIsForgotten) {
  World world("historyMaxMib: 1");
  const auto define = [&](int number) {
    return AnswerTo(
        world, "RegisterTaskDefinition",
        StrCat("clientToken: t", number,
               ", family: big, containerDefinitions: [{name: a, image: a, memory: 9, command: [",
               std::string(60'000, 'x'), "]}]"));
  };
  const std::string first = define(0);
  for (int number = 1; number < 10; ++number) define(number);
  EXPECT_THAT(define(10), HasSubstr("raise historyMaxMib"));
  world.Advance(absl::Hours(23));
  EXPECT_TRUE(define(0) == first);
  world.Advance(absl::Hours(2));
  EXPECT_TRUE(define(10).starts_with("answer: "));
}

}  // namespace
}  // namespace berth
