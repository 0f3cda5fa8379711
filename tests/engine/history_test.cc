// Lists cost what they return, the history is read off the engine's thread, and what is deleted is
// freed.

#include "absl/strings/match.h"
#include "model/state_tables.h"
#include "storage/archive_table.h"
#include "tests/engine/world/batch.h"
#include "tests/engine/world/services.h"
#include "tests/engine/world/world.h"

namespace berth::history_test {
namespace {

using absl::StrCat;

const HostSpec kHuge{.cpu = 1'000'000, .memory_mib = 1'000'000};
constexpr char kBrief[] = "memory: 4, environment: [{name: RUN, value: '0'}]";

Ids TasksIn(const v1::ListTasksResponse& page) {
  Ids ids;
  for (const std::string& arn : page.task_arns()) ids.push_back(IdIn(arn));
  return ids;
}

TEST(TaskList, ReadsOnlyTheStoppedTasksThatItReturns) {
  World world;
  Host& small = world.AddHost();
  const Ids few = world.Run(world.Define("few", kBrief), "count: 2, startedBy: me");
  small.Disconnect();
  world.AddHost(kHuge);
  world.Run(world.Define("many", kBrief), "count: 3000");

  for (const std::string& filter : {StrCat("containerInstance: '", small.id(), "'"),
                                    StrCat("family: few"), StrCat("startedBy: me")}) {
    world.disk.TakeRowsRead();
    const auto page = world.Call<v1::ListTasksResponse>("desiredStatus: STOPPED, " + filter);
    EXPECT_THAT(TasksIn(page), ElementsAre(few[1], few[0])) << filter;
    EXPECT_EQ(page.next_token(), "");
    // The loader reads a little ahead in the index.
    EXPECT_LT(world.disk.TakeRowsRead(), 500) << filter << ", beside 3,000 other tasks";
  }
}

TEST(TaskList, HasNoEmptyPageWhenTwoFiltersShareFewTasks) {
  World world;
  world.AddHost(kHuge);
  world.Define("one", "memory: 4");
  world.Define("two", "memory: 4");
  world.Run("one", "count: 2000, startedBy: you");
  world.Run("two", "count: 2000, startedBy: me");
  Ids both = world.Run("one", "startedBy: me");
  world.Run("one", "count: 2000, startedBy: you");
  world.Run("two", "count: 2000, startedBy: me");
  both.push_back(world.Run("one", "startedBy: me")[0]);
  world.Run("one", "count: 2000, startedBy: you");
  world.Run("two", "count: 2000, startedBy: me");
  const std::string request = "family: one, startedBy: me, maxResults: ";
  for (const int size : {2, 100}) {
    const auto page = world.Call<v1::ListTasksResponse>(StrCat(request, size));
    EXPECT_EQ(TasksIn(page), both);
    EXPECT_EQ(page.next_token(), "");
  }
  const auto first = world.Call<v1::ListTasksResponse>(request + "1");
  const auto second = world.Call<v1::ListTasksResponse>(
      StrCat(request, "1, nextToken: '", first.next_token(), "'"));
  EXPECT_THAT(TasksIn(first), ElementsAre(both[0]));
  EXPECT_THAT(TasksIn(second), ElementsAre(both[1]));
  EXPECT_EQ(second.next_token(), "");
}

TEST(TaskList, PagesThroughTasksThatEndedInAnotherOrderThanTheyWereStopped) {
  World world;
  Host& host = world.AddHost(kHuge);
  Ids tasks = world.Run(world.Define("slow", "memory: 4, " + Behaves("STOP=never")), "count: 400");
  for (const std::string& task : tasks) world.Submit("StopTask", StrCat("task: '", task, "'"));
  world.Settle();
  Ids ending = tasks;
  std::ranges::shuffle(ending, Random(1));
  for (size_t index = 0; index < 350; ++index) {
    host.Drop(ending[index]);
    if (index % 7 == 0) world.Settle();
  }
  world.Settle();
  std::ranges::reverse(tasks);
  EXPECT_EQ(world.List("desiredStatus: STOPPED, family: slow, maxResults: 9"), tasks);
}

TEST(TaskList, FindsWhatAServerWithoutTheIndexStored) {
  World world;
  world.AddHost();
  const Ids old = world.Run(world.Define("job", kBrief));
  std::erase_if(world.disk.rows(),
                [](const auto& row) { return row.first[0] == kStoppedTaskTable.labels_id; });
  std::string& stored =
      world.disk.rows().at(kArchiveTotalsTable.RowKey(kStoppedTaskTable.RowKey()));
  store::v1::ArchiveTotals totals;
  ASSERT_TRUE(totals.ParseFromString(stored));
  totals.clear_last_labelled();
  stored = totals.SerializeAsString();
  world.Restart();

  const Ids recent = world.Run("job");
  world.Restart();
  EXPECT_THAT(world.List("desiredStatus: STOPPED, family: job"), ElementsAre(recent[0], old[0]));
}

TEST(History, DropsItsLabelsWithItsRecords) {
  World world("historyDays: 1");
  Host& host = world.AddHost(kHuge);
  Batches batch(world);
  world.Run(world.Define("job", kBrief), "count: 300");
  batch.Exit(batch.Submit(), 0);
  const auto labels = [&] {
    return std::ranges::count_if(
        world.disk.rows(), [](const auto& row) { return absl::StrContains("BFG", row.first[0]); });
  };
  EXPECT_GT(labels(), 0);
  host.PowerOff();
  world.Advance(absl::Hours(26));
  EXPECT_EQ(labels(), 0);
}

TEST(History, ThatTheDiskWithholdsHoldsUpOnlyWhoeverAskedForIt) {
  World world;
  world.AddHost();
  const std::string stopped = world.Run(world.Define("job", kBrief))[0];
  world.disk.TakeRowsRead();
  world.disk_reads = false;
  const auto described = world.Submit("DescribeTasks", StrCat("tasks: ['", stopped, "']"));
  const auto listed = world.Submit("ListTasks", "desiredStatus: STOPPED");
  world.Advance(absl::Minutes(5));
  EXPECT_EQ(world.StatusOf(world.Run(world.Define("web"))[0]), "RUNNING");
  EXPECT_FALSE(described->has_value() || listed->has_value());
  EXPECT_EQ(world.disk.TakeRowsRead(), 0);

  world.disk_reads = true;
  world.Settle();
  EXPECT_EQ(static_cast<const v1::DescribeTasksResponse&>(*described->value().value()).tasks_size(),
            1);
  EXPECT_THAT(TasksIn(static_cast<const v1::ListTasksResponse&>(*listed->value().value())),
              ElementsAre(stopped));
}

TEST(History, TwoCallsWithOneTokenThatBothWaitForTheDiskRunOnce) {
  World world;
  world.AddHost();
  const std::string request = "taskDefinition: " + world.Define("web") + ", clientToken: once";
  const auto first = world.Call<v1::RunTaskResponse>(request);
  world.disk.TakeRowsRead();
  const std::array repeats{world.Submit("RunTask", request), world.Submit("RunTask", request)};
  world.Settle();
  for (const auto& repeat : repeats)
    EXPECT_EQ(static_cast<const v1::RunTaskResponse&>(*repeat->value().value()).task_ids(0),
              first.task_ids(0));
  EXPECT_THAT(world.List(), SizeIs(1));
}

TEST(JobList, FindsJobsByNameAndStatusAmongManyOthers) {
  World world;
  world.AddHost();
  Batches batch(world);
  const auto submit = [&](const std::string& name) {
    return world
        .Call<v1::SubmitJobResponse>("jobQueue: main, jobDefinition: work, jobName: " + name)
        .job_id();
  };
  const std::string done = submit("Rare");
  batch.Exit(done, 0);
  world.Call<v1::SubmitJobResponse>(
      "jobQueue: main, jobDefinition: work, jobName: full, containerOverrides: {memory: 4096}");
  const std::string waiting = submit("rare");
  for (int job = 0; job < 300; ++job) batch.Terminate(submit("common"));
  for (int job = 0; job < 3000; ++job)
    world.Submit("SubmitJob", "jobQueue: main, jobDefinition: work, jobName: common");
  world.Settle();

  const auto first_page = [&](const std::string& request) {
    Ids ids;
    const auto page = world.Call<v1::ListJobsResponse>("jobQueue: main, " + request);
    for (const v1::JobSummary& job : page.job_summary_list()) ids.push_back(job.job_id());
    return ids;
  };
  EXPECT_THAT(first_page("filters: [{name: JOB_NAME, values: [RARE]}]"),
              ElementsAre(waiting, done));
  EXPECT_THAT(first_page("jobStatus: SUCCEEDED"), ElementsAre(done));
  EXPECT_THAT(first_page("filters: [{name: JOB_NAME, values: ['ra*']}]"),
              testing::Contains(waiting));
}

TEST(DeletedDefinition, IsFreedOnceNothingCanLaunchFromIt) {
  World world;
  world.AddHost();
  const std::string large =
      StrCat("memory: 64, environment: [{name: A, value: ", std::string(9000, 'x'), "}]");
  TestService web = TestService::Replicas(world, "web", 1, large);
  const std::string first = web.Tasks()[0];
  world.Call<v1::DeregisterTaskDefinitionResponse>("taskDefinition: 'web:1'");
  world.Call<v1::DeleteTaskDefinitionsResponse>("taskDefinitions: ['web:1']");
  web.Update("desiredCount: 0");
  world.Advance(absl::Minutes(5));
  web.Update("desiredCount: 1");
  const std::string second = web.Tasks()[0];
  EXPECT_EQ(world.HostOf(second).DefinitionOf(second).container_definitions(0).environment_size(),
            1);

  const std::string shown = world.Describe(first).DebugString();
  world.Call<v1::DeleteServiceResponse>("service: web, force: true");
  world.Advance(absl::Hours(25));
  for (int start = 0; start < 2; ++start) {
    EXPECT_LT(world.disk.rows().at(kDefinitionTable.RowKey(Joined("web", BigEndian(1)))).size(),
              200);
    EXPECT_EQ(world.state().FindDefinition("web", 1)->document->container_definitions_size(), 0);
    EXPECT_EQ(world.Describe(first).DebugString(), shown);
    world.Restart();
  }
  EXPECT_EQ(world.Define("web"), "web:2");
}

TEST(ServiceEvents, AreKeptInRowsOfTheirOwnAcrossARestart) {
  World world;
  world.AddHost();
  TestService web = TestService::Replicas(world, "web", 1);
  for (int round = 0; round < Service::kMaxEvents; ++round) world.Stop(web.Tasks()[0]);
  const auto rows = [&] {
    return std::ranges::count_if(
        world.disk.rows(), [](const auto& row) { return kServiceEventTable.HasRow(row.first); });
  };
  EXPECT_EQ(rows(), Service::kMaxEvents);
  EXPECT_LT(world.disk.rows().at(kServiceTable.RowKey(Joined("default", "web"))).size(), 1000);
  const std::string newest = web.Describe().events(0).DebugString();
  world.Restart(absl::ZeroDuration(), /*hosts_return=*/false);
  EXPECT_EQ(web.Describe().events(0).DebugString(), newest);
  EXPECT_EQ(web.Describe().events_size(), Service::kMaxEvents);

  world.hosts()[0].Connect();
  world.Call<v1::DeleteServiceResponse>("service: web, force: true");
  world.Advance(absl::Hours(25));
  EXPECT_EQ(rows(), 0);
}

}  // namespace
}  // namespace berth::history_test
