#include "berth/v1/backup.pb.h"
#include "tests/engine/world/batch.h"
#include "tests/engine/world/restore_world.h"
#include "tests/engine/world/scaling.h"

namespace berth::restore_test {
namespace {

using absl::Hours;
using absl::Minutes;
using absl::Seconds;

constexpr const char* kNotKnown = "its outcome is not known";

std::string Pool() {
  return Groups({ExecGroup("pool", absl::StrCat(kShapeS, ", max: 10, idleSeconds: 600"))});
}

TEST(Restore, TakesAnEpochAboveAnyThatAHostHasSeen) {
  RestoreWorld world;
  Host& host = world.AddHost();
  world.BackUp();
  for (int round = 0; round < 2; ++round) {
    for (int start = 0; start < 3; ++start) world.Restart(Seconds(1));
    const uint64_t seen = world.state().meta().epoch();
    world.Restore();
    EXPECT_GT(world.state().meta().epoch(), seen);
    EXPECT_TRUE(host.connected());
    world.Advance(Seconds(1));
  }
}

TEST(Restore, CountsAllThatAnUnknownTaskHoldsUntilItEnds) {
  RestoreWorld world("subnets: [{id: net, zone: a, cidr: 10.0.0.0/28}]");
  Host& host = world.AddHost({.gpus = 1, .enis = 1});
  world.Define("cpu", "cpu: 1500, memory: 8");
  world.Define("memory", "memory: 3000");
  world.Define("gpu", "memory: 8, " + Gpus("0.75"));
  world.Define("port", absl::StrCat("memory: 8, ", kPort80));
  world.Define("eni", "memory: 8", "networkMode: awsvpc");
  world.BackUp();
  const auto more = [](const std::string& name) { return name == "eni" ? InSubnets("net") : ""; };
  const Ids names{"cpu", "memory", "gpu", "port", "eni"};
  std::map<std::string, std::string> tasks;
  for (const std::string& name : names) tasks[name] = world.Run(name, more(name)).at(0);
  const int64_t addresses = world.state().subnets().Find("net")->addresses.free();

  world.Restore();
  world.Restart(absl::ZeroDuration(), /*hosts_return=*/false);
  EXPECT_EQ(world.state().subnets().Find("net")->addresses.free(), addresses);
  EXPECT_THAT(world.Describe(host).unknown_tasks(), SizeIs(5));
  EXPECT_EQ(world.Call<v1::SummarizeClusterResponse>().unknown_tasks(), 5);
  world.Return(host);
  world.Advance(Hours(1));
  EXPECT_THAT(world.Run(world.Define("small", "memory: 8")), SizeIs(1));
  for (const std::string& name : names) {
    EXPECT_THAT(world.Refused(name, more(name)).reason(), HasSubstr("RESOURCE:")) << name;
    ASSERT_TRUE(host.Runs(tasks[name]));
    host.Exit(tasks[name], 0);
    EXPECT_THAT(world.Run(name, more(name)), SizeIs(1)) << name;
  }
  EXPECT_THAT(world.Describe(host).unknown_tasks(), IsEmpty());
}

TEST(Restore, PlacesNothingUntilEveryHostHasSpokenOrIsLost) {
  RestoreWorld world("agentLostSeconds: 60");
  Host& prompt = world.AddHost();
  Host& late = world.AddHost();
  world.Define("web", "memory: 3000");
  world.BackUp();
  world.RestoreAlone();
  world.Return(prompt);
  const TestService web = TestService::Replicas(world, "svc", 2, "memory: 3000");
  world.Advance(Seconds(59));
  EXPECT_EQ(web.Present(), 0);
  EXPECT_THAT(web.Explain().summary(), HasSubstr("It awaits 1 instance"));
  EXPECT_EQ(world.Try("RunTask", "taskDefinition: web").code(), absl::StatusCode::kUnavailable);

  world.Advance(Seconds(2));
  EXPECT_EQ(web.Ready(), 1);
  world.Dial(late);
  EXPECT_EQ(late.starts(), 0);
  world.Tell(late, {});
  EXPECT_EQ(web.Ready(), 2);
}

TEST(Restore, AManualHoldOutlastsARestartAndLetsWorkBeCancelled) {
  RestoreWorld world;
  Batches batch(world);
  Host& host = world.AddHost();
  host.Disconnect();
  const std::string kept = batch.Submit();
  const std::string array = batch.Submit("", ArrayOf(3));
  world.BackUp();
  world.RestoreAlone(/*manual_resume=*/true);
  world.Return(host);
  world.Restart();
  world.Account(host);
  world.Advance(Hours(1));
  batch.Cancel(array);
  EXPECT_EQ(batch.StatusOf(array), "FAILED");
  EXPECT_EQ(host.starts(), 0);
  EXPECT_TRUE(world.Call<v1::ResumeSchedulingResponse>().was_held());
  EXPECT_EQ(batch.StatusOf(kept), "RUNNING");
}

TEST(Restore, OnlyAnOperatorStopsAnUnknownTask) {
  RestoreWorld world;
  Host& host = world.AddHost();
  const TestService logs = TestService::Daemon(world, "logs");
  world.BackUp();
  const Ids tasks = world.Run(world.Define("train"), "count: 2");
  world.Restore();
  SetState(world, host, "DRAINING", "deadlineSeconds: 10, onDeadline: force");
  world.Advance(Hours(1));
  EXPECT_TRUE(host.Runs(tasks[0]) && host.Runs(tasks[1]));
  EXPECT_EQ(logs.Ready(), 1);
  EXPECT_THAT(
      world.Try("DeregisterContainerInstance", "containerInstance: '" + host.id() + "'").message(),
      HasSubstr("3 tasks"));

  EXPECT_EQ(world.StopUnknown(host, "tasks: [zz]").code(), absl::StatusCode::kNotFound);
  EXPECT_EQ(world.StopUnknown(host, "tasks: []").code(), absl::StatusCode::kInvalidArgument);
  EXPECT_TRUE(world.StopUnknown(host, "tasks: ['" + tasks[0].substr(0, 8) + "']").ok());
  EXPECT_TRUE(!host.Runs(tasks[0]) && host.Runs(tasks[1]));
  host.Disconnect();
  EXPECT_TRUE(world.StopUnknown(host, "all: true").ok());
  world.Restart(absl::ZeroDuration(), /*hosts_return=*/false);
  world.Return(host);
  EXPECT_FALSE(host.Runs(tasks[1]));
  EXPECT_TRUE(world.Describe(host).drain().has_completed_at());
}

TEST(Restore, StartsNoSecondCopyOfADaemonAndStopsNoReplicaOfAnOlderAgent) {
  RestoreWorld world;
  Host& host = world.AddHost();
  TestService logs = TestService::Daemon(world, "logs");
  TestService web = TestService::Replicas(world, "web", 1);
  world.BackUp();
  logs.Deploy("memory: 65");
  web.Deploy("memory: 65");
  world.Advance(Minutes(5));
  const Ids today{logs.TaskOn(host), web.TaskOn(host)};
  std::vector<HeldTask> held = host.Inventory();
  for (HeldTask& task : held) task.clear_service_name();
  world.RestoreAlone();
  world.Dial(host);
  world.Tell(host, held);
  world.Advance(Hours(1));
  EXPECT_TRUE(host.Runs(today[0]) && host.Runs(today[1]));
  EXPECT_EQ(logs.Present(), 0);
  EXPECT_EQ(web.Ready(), 1);
  EXPECT_TRUE(world.StopUnknown(host, "all: true").ok());
  world.Advance(Minutes(1));
  EXPECT_EQ(logs.Ready(), 1);
}

TEST(Restore, CallsOffADrainWhoseDeadlineHasPassed) {
  RestoreWorld world;
  Host& host = world.AddHost();
  const std::string task = world.Run(world.Define("train"))[0];
  SetState(world, host, "DRAINING", "deadlineSeconds: 600, onDeadline: force");
  world.BackUp();
  SetState(world, host, "ACTIVE");
  world.Advance(Hours(24));
  world.Restore();
  EXPECT_TRUE(host.Runs(task));
  EXPECT_TRUE(world.Describe(host).cordoned());
}

TEST(Restore, ATaskThatEndedAndWasForgottenDoesNotRunAgain) {
  RestoreWorld world;
  Batches batch(world);
  Host& host = world.AddHost();
  const std::string task =
      world.Run(world.Define("once", "memory: 8, " + Behaves("START=5 RUN=10")))[0];
  const std::string job = batch.Submit(Behaves("RUN=10"), Tries(3));
  world.BackUp();
  world.Advance(Hours(2));
  ASSERT_EQ(batch.StatusOf(job), "SUCCEEDED");
  Host& same = world.Forgetful(host);
  world.RestoreAlone();
  world.Dial(same);
  world.Tell(same, {});
  world.Advance(Seconds(6));
  for (const auto& message : same.heard) {
    for (const auto& assignment : message.assignments().tasks()) {
      EXPECT_TRUE(assignment.started() || assignment.stop());
    }
  }
  EXPECT_THAT(world.Describe(task).stopped_reason(), HasSubstr(kNotKnown));
  EXPECT_EQ(batch.StatusOf(job), "FAILED");
  EXPECT_THAT(batch.ReasonOf(job), HasSubstr(kNotKnown));
  EXPECT_THAT(batch.Describe(job).attempts(), SizeIs(1));
}

TEST(Restore, TakesUpAWaitingTaskWhereItRunsOrHasRun) {
  RestoreWorld world;
  world.Define("train", "memory: 8, " + Gpus("1"));
  const Ids tasks = world.Run("train", "count: 2, " + BerthTags("wait=true"));
  world.BackUp();
  Host& host = world.AddHost({.gpus = 2});
  const Host& spare = world.AddHost({.gpus = 8});
  host.Exit(tasks[1], 0);
  world.Settle();
  const std::string gpu = world.Describe(tasks[0]).containers(0).gpu_ids(0);
  world.Restore();
  EXPECT_EQ(world.StatusOf(tasks[0]), "RUNNING");
  EXPECT_EQ(world.Describe(tasks[0]).containers(0).gpu_ids(0), gpu);
  EXPECT_EQ(world.StatusOf(tasks[1]), "STOPPED");
  EXPECT_TRUE(world.Describe(tasks[1]).containers(0).has_exit_code());
  EXPECT_EQ(host.starts() + spare.starts(), 2);
  EXPECT_THAT(world.Describe(host).unknown_tasks(), IsEmpty());
}

TEST(Restore, TakesUpQueuedJobsChildrenAndNodes) {
  RestoreWorld world;
  Batches batch(world);
  batch.DefineNodes(2, Behaves("STOP=1"));
  const std::string first = batch.Submit(Behaves("RUN=10"));
  const std::string second = batch.Submit("", DependsOn(first));
  const std::string array = batch.Submit("", ArrayOf(3));
  const std::string gang = batch.Submit("", "jobDefinition: nodes");
  world.BackUp();
  const Host& one = world.AddHost(kG8);
  const Host& other = world.AddHost(kG8);
  world.Advance(Minutes(1));
  batch.Exit(array + ":1", 0);
  const std::string task = batch.TaskOf(second);
  const int starts = one.starts() + other.starts();

  world.Restore();
  EXPECT_THAT(batch.StatusesOf({first, second, gang}),
              ElementsAre("SUCCEEDED", "RUNNING", "RUNNING"));
  EXPECT_THAT(batch.StatusesIn(array, 3), ElementsAre("RUNNING", "SUCCEEDED", "RUNNING"));
  EXPECT_EQ(batch.TaskOf(second), task);
  EXPECT_EQ(one.starts() + other.starts(), starts);
  EXPECT_EQ(world.Call<v1::SummarizeClusterResponse>().unknown_tasks(), 0);
  batch.Exit(second, 0);
  EXPECT_EQ(batch.StatusOf(second), "SUCCEEDED");
}

TEST(Restore, TakesNoHostsWordForWorkThatIsNewerThanTheBackup) {
  RestoreWorld world;
  Batches batch(world);
  Host& host = world.AddHost();
  world.BackUp();
  world.Restore();
  const std::string task =
      world.Run(world.Define("big", "memory: 9999"), BerthTags("wait=true"))[0];
  const std::string job = batch.Submit(Needs("GPU=1"));
  std::vector<HeldTask> claims(2);
  claims[0].mutable_status()->set_task_id(task);
  claims[1].mutable_status()->set_task_id(std::string(32, 'a'));
  v1::ContainerDefinition& container = *claims[1].mutable_outline()->add_container_definitions();
  for (const auto& [name, value] : {std::pair("ID", job.c_str()), std::pair("ATTEMPT", "1")}) {
    v1::KeyValuePair& variable = *container.add_environment();
    variable.set_name(absl::StrCat("AWS_BATCH_JOB_", name));
    variable.set_value(value);
  }
  world.Tell(host, claims);
  EXPECT_EQ(world.StatusOf(task), "PROVISIONING");
  EXPECT_EQ(batch.StatusOf(job), "RUNNABLE");
}

TEST(Restore, TakesUpALaterAttemptOfAJob) {
  RestoreWorld world;
  Batches batch(world);
  Host& host = world.AddHost();
  const std::string job = batch.Submit("", Tries(2));
  world.BackUp();
  const std::string first = batch.TaskOf(job);
  batch.Exit(job, 1);
  const std::string second = batch.TaskOf(job);
  std::vector<HeldTask> held = host.Inventory();
  std::erase_if(held, [&](const HeldTask& task) { return task.status().task_id() == first; });
  world.RestoreAlone();
  world.Dial(host);
  world.Tell(host, held);
  world.Advance(Minutes(1));
  EXPECT_EQ(batch.StatusOf(job), "RUNNING");
  EXPECT_EQ(batch.TaskOf(job), second);
  EXPECT_EQ(host.starts(), 2);
}

TEST(Restore, FailsAJobRatherThanRunItBesideNodesThatCannotBeTakenUp) {
  RestoreWorld world;
  Batches batch(world);
  batch.DefineNodes(2, Behaves("STOP=1"));
  const std::string gang = batch.Submit("", "jobDefinition: nodes");
  world.BackUp();
  const Host& heard = world.AddHost(kG8);
  world.AddHost(kG8).PowerOff();
  world.AddHost(kG8);
  world.Restore();
  EXPECT_THAT(batch.ReasonOf(gang), HasSubstr("not all of its tasks were found"));
  ASSERT_THAT(world.Describe(heard).unknown_tasks(), SizeIs(1));
  EXPECT_TRUE(heard.Runs(world.Describe(heard).unknown_tasks(0).task_id()));
}

TEST(Restore, AWaitingTaskThatIsFoundButCannotBeAdoptedDoesNotRunTwice) {
  RestoreWorld world;
  const std::string task = world.Run(world.Define("train"), BerthTags("wait=true"))[0];
  world.BackUp();
  Host& host = world.AddHost();
  Host& spare = world.AddHost();
  std::vector<HeldTask> held = host.Inventory();
  held.at(0).set_leftover(true);
  held.at(0).clear_outline();
  world.RestoreAlone();
  world.Dial(host);
  world.Tell(host, held);
  world.Return(spare);
  world.Advance(Hours(1));
  EXPECT_TRUE(host.Runs(task));
  EXPECT_EQ(spare.starts(), 0);
  EXPECT_THAT(world.Describe(task).stopped_reason(), HasSubstr("left alone"));
  EXPECT_THAT(world.Describe(host).status_reason(), HasSubstr("takes no new tasks"));
  world.Restart();
  EXPECT_TRUE(host.Runs(task));
}

TEST(Restore, KeepsAMachineThatWasIdleEvenWhileItsAgentIsAway) {
  RestoreWorld world(Pool());
  Provide(world, "pool");
  const std::string first = world.Run(world.Define("train"))[0];
  world.Advance(Minutes(2));
  Host& host = world.HostOf(first);
  world.Stop(first);
  world.BackUp();
  const std::string task = world.Run("train")[0];
  world.RestoreAlone();
  world.Advance(Hours(3));
  world.Return(host);
  world.Advance(Hours(3));
  EXPECT_TRUE(host.Runs(task));
  EXPECT_THAT(world.cloud.Calls(DriverCall::kTerminate), IsEmpty());
  host.Exit(task, 0);
  world.Advance(Minutes(20));
  EXPECT_EQ(world.cloud.size(), 0);
}

TEST(Restore, TerminatesNoMachineThatJoinedOrWasLaunchedSince) {
  RestoreWorld world(Pool());
  Provide(world, "pool");
  Ids tasks = world.Run(world.Define("train", "memory: 4096"));
  world.Advance(Seconds(10));
  world.BackUp();
  tasks.push_back(world.Run("train")[0]);
  world.Advance(Minutes(5));
  const std::vector<Host*> hosts = world.cloud.Hosts();
  ASSERT_THAT(hosts, SizeIs(2));
  world.RestoreAlone(/*manual_resume=*/true);
  world.Stop(tasks[0]);
  world.Call<v1::ResumeSchedulingResponse>();
  world.Advance(Hours(3));
  for (Host* host : hosts) world.Return(*host);
  world.Advance(Hours(3));
  EXPECT_THAT(world.cloud.Calls(DriverCall::kTerminate), IsEmpty());
  EXPECT_TRUE(hosts[0]->Runs(tasks[0]) && hosts[1]->Runs(tasks[1]));
  EXPECT_THAT(world.state().machines(), SizeIs(2));
}

TEST(Restore, RefusesACursorEvenOnceItsNumberIsReachedAgain) {
  RestoreWorld world;
  world.AddHost();
  world.Define("web", "memory: 8");
  const auto watch = [&](const std::string& cursor) {
    auto peer = std::make_shared<RecordingPeer>();
    auto request = std::make_unique<v1::WatchEventsRequest>();
    request->set_cursor(cursor);
    world.Deliver({FindStream("WatchEvents"), StreamEvent::kMessage, peer, std::move(request)});
    world.Settle();
    return peer;
  };
  world.BackUp();
  world.Run("web");
  v1::WatchEventsResponse response;
  ASSERT_TRUE(response.ParseFromString(watch("")->received.at(0)));
  world.Restore();
  world.Run("web", "count: 10");
  EXPECT_EQ(watch(response.cursor())->closed.value().code(), absl::StatusCode::kOutOfRange);
  ASSERT_TRUE(response.ParseFromString(watch("")->received.at(0)));
  EXPECT_FALSE(watch(response.cursor())->closed);
}

TEST(Leftovers, AreCountedAndLeftAloneThoughTheStoreHasGivenThemUp) {
  RestoreWorld world;
  Host& before = world.AddHost();
  const std::string task = world.Run(world.Define("train", "memory: 3000"))[0];
  std::vector<HeldTask> held = before.Inventory();
  held[0].set_leftover(true);
  before.PowerOff();
  world.Call<v1::DeregisterContainerInstanceResponse>("force: true, containerInstance: '" +
                                                      before.id() + "'");

  Host& after = world.hosts().emplace_back(world, kS, 2);
  after.hello.set_has_leftovers(true);
  world.Dial(after);
  EXPECT_EQ(world.Refused("train").reason(), "AGENT");
  world.Tell(after, held);
  EXPECT_EQ(world.Refused("train").reason(), "RESOURCE:MEMORY");
  EXPECT_EQ(after.starts(), 0);
  world.Tell(after, {});
  EXPECT_THAT(world.Run("train"), SizeIs(1));
}

TEST(Leftovers, ThatClaimNonsenseOnlyCloseTheirHost) {
  RestoreWorld world;
  Host& host = world.hosts().emplace_back(world, kS, 1);
  host.hello.set_has_leftovers(true);
  world.Dial(host);
  std::vector<HeldTask> held(5);
  for (size_t index = 0; index < held.size(); ++index) {
    held[index].mutable_status()->set_task_id(std::string(32, static_cast<char>('1' + index)));
    held[index].mutable_outline()->set_family("odd");
    held[index].mutable_outline()->set_network_mode("host");
    held[index].mutable_outline()->add_container_definitions()->set_memory(INT32_MAX);
  }
  held[0].mutable_outline()->mutable_container_definitions(0)->set_cpu(-5);
  held[1]
      .mutable_outline()
      ->mutable_container_definitions(0)
      ->add_port_mappings()
      ->set_container_port(INT32_MAX);
  held[2].mutable_status()->set_task_id("not an id");
  world.Tell(host, held);
  EXPECT_THAT(world.Describe(host).unknown_tasks(), SizeIs(4));
  EXPECT_EQ(world.Describe(host).remaining_resources(1).integer_value(), kS.memory_mib);
  EXPECT_EQ(world.Refused(world.Define("web")).reason(), "AGENT");
}

}  // namespace
}  // namespace berth::restore_test
