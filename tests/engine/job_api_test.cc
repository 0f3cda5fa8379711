// Batch's resources, its listings and its refusals.

#include "tests/engine/world/batch.h"

namespace berth {
namespace {

TEST(BatchApi, RefusesABadSubmissionByNameAndLeavesNothingBehind) {
  World world;
  Batches batch(world);
  batch.AddFairQueue();
  batch.DefineNodes(2, "user: root");
  const std::string array = batch.Submit("", ArrayOf(3));
  const std::string unknown = "01234567-0123-4123-8123-0123456789ab";
  const auto rows = world.disk.rows();
  const std::vector<std::array<std::string, 3>> cases{
      {"", ArrayOf(0), "arrayProperties.size: 0 is out of range; use 2 to 100,000"},
      {"", ArrayOf(100'001), "arrayProperties.size: 100001"},
      {"", DependsOn(unknown), "dependsOn[0].jobId: there is no job \"" + unknown},
      {"", DependsOn(array + ":3"), "dependsOn[0].jobId: there is no job"},
      {"", DependsOn("job"), "which would be a cycle"},
      {"", DependsOn("", "SEQUENTIAL"), "dependsOn[0].jobId: is required"},
      {"", ArrayOf(4) + ", " + DependsOn(array, "N_TO_N"),
       "this job has 4 children, and " + array + " has 3"},
      {"", "jobQueue: none", "jobQueue: job queue \"none\" does not exist"},
      {"", "jobDefinition: 'work:2'", "jobDefinition: job definition \"work:2\""},
      {"", "jobQueue: fair", "shareIdentifier: is required"},
      {"", "shareIdentifier: a", "has no scheduling policy"},
      {"", Tries(11), "retryStrategy.attempts: 11"},
      {"", Tries(2, "{onReason: 'a*b', action: EXIT}"), "evaluateOnExit[0].onReason"},
      {"", "tags: {'berth:continue': 'true'}", "use berth:continue-on-failure"},
      {"", "continueOnFailure: true", "only for an array with a SEQUENTIAL dependency"},
      {"", "jobDefinition: nodes, nodeOverrides: {numNodes: 2147483647}", "nodeOverrides.numNodes"},
      {"", "jobDefinition: nodes, " + ArrayOf(2), "cannot be an array"},
      {Needs("VCPU=many"), "", "containerOverrides.resourceRequirements[0].value: \"many\""},
      {Needs("GPU=1 GPU=2"), "", "GPU is given twice"},
      {"memory: 1", "", "containerOverrides.memory: 1 is out of range"},
      {"vcpus: -1", "", "containerOverrides.resourceRequirements[0].value: \"-1\""},
      {Behaves("AWS_BATCH_JOB_ID=1"), "", "is reserved"},
      {"command: [" + std::string(40'000, 'x') + "]", "", "use at most 30,720"}};
  for (const auto& [container, more, complaint] : cases) {
    EXPECT_THAT(batch.Try(container, more).message(), HasSubstr(complaint));
  }
  EXPECT_TRUE(world.disk.rows() == rows);
}

TEST(BatchApi, RefusesABadDefinitionInItsOwnWords) {
  World world;
  const auto refusal = [&](const std::string& rest) {
    return std::string(
        world.Try("RegisterJobDefinition", "jobDefinitionName: a, " + rest).message());
  };
  EXPECT_THAT(refusal("type: container, containerProperties: {image: a, vcpus: 1}"),
              HasSubstr("has no MEMORY"));
  EXPECT_THAT(refusal("type: container, containerProperties: {vcpus: 1, memory: 64}"),
              HasSubstr("containerProperties.image"));
  EXPECT_THAT(refusal("type: multinode, nodeProperties: {numNodes: 3, nodeRangeProperties: "
                      "[{targetNodes: '0:1'}]}"),
              HasSubstr("node 2 of 3 is in no range"));
  EXPECT_THAT(world.state().families(), IsEmpty());
}

TEST(BatchApi, ANameMeansItsLatestActiveRevisionAndQueuedJobsKeepTheirs) {
  World world;
  Batches batch(world);
  world.Call<v1::RegisterJobDefinitionResponse>(
      "jobDefinitionName: work, type: container, containerProperties: {image: two, vcpus: 1, "
      "memory: 64}");
  const std::string queued = batch.Submit();
  world.Call<v1::DeregisterJobDefinitionResponse>("jobDefinition: 'work:2'");
  world.Restart();
  world.AddHost();
  EXPECT_EQ(batch.ContainerOf(queued).image(), "two");
  EXPECT_EQ(batch.ContainerOf(batch.Submit()).image(), "busybox");
  EXPECT_THAT(batch.Try("", "jobDefinition: 'work:2'").message(), HasSubstr("INACTIVE"));

  const auto first =
      world.Call<v1::DescribeJobDefinitionsResponse>("jobDefinitionName: work, maxResults: 1");
  EXPECT_EQ(first.job_definitions(0).status(), "INACTIVE");
  const auto second =
      world.Call<v1::DescribeJobDefinitionsResponse>("nextToken: '" + first.next_token() + "'");
  ASSERT_THAT(second.job_definitions(), SizeIs(1));
  EXPECT_EQ(second.job_definitions(0).job_definition_arn(),
            "arn:aws:batch:us-east-1:000000000000:job-definition/work:1");
}

TEST(BatchApi, ListsAQueuesJobsLiveAndFinished) {
  World world;
  Batches batch(world);
  batch.AddQueue("other", "priority: 1");
  batch.Cancel(batch.Submit("", "jobQueue: other"));
  world.AddHost();
  Ids jobs;
  for (int job = 0; job < 5; ++job) jobs.push_back(batch.Submit());
  batch.Exit(jobs[0], 0);
  batch.Exit(jobs[1], 1);
  const std::string queue = "jobQueue: main, maxResults: 1";
  EXPECT_THAT(batch.List(queue), ElementsAre(jobs[3], jobs[2]));
  EXPECT_THAT(batch.List(queue + ", jobStatus: FAILED"), ElementsAre(jobs[1]));
  EXPECT_THAT(batch.List(queue + ", jobStatus: SUBMITTED"), IsEmpty());
  EXPECT_THAT(batch.List(queue + ", filters: [{name: JOB_NAME, values: ['JO*']}]"),
              ElementsAre(jobs[4], jobs[3], jobs[2], jobs[1], jobs[0]));
  EXPECT_THAT(batch.List(queue + ", filters: [{name: JOB_DEFINITION, values: ['work:2']}]"),
              IsEmpty());
  for (const std::string& job : {jobs[0], jobs[4]}) {
    EXPECT_EQ(
        world.Call<v1::ResolveIdResponse>("kind: job, prefix: '" + job.substr(0, 10) + "'").id(),
        job);
  }
  world.Advance(absl::Hours(8 * 24));
  EXPECT_EQ(batch.StatusOf(jobs[0]), "");
}

TEST(BatchApi, DeletingAQueueTerminatesItsJobsEvenAcrossARestart) {
  World world;
  Batches batch(world);
  batch.AddQueue("other", "priority: 1");
  world.AddHost();
  const Ids jobs{batch.Submit("vcpus: 2, " + Behaves("STOP=30")), batch.Submit("", ArrayOf(1000))};
  const std::string dependent = batch.Submit("", "jobQueue: other, " + DependsOn(jobs[0]));
  EXPECT_THAT(world.Try("DeleteJobQueue", "jobQueue: main").message(),
              HasSubstr("disable it first"));
  world.Call<v1::UpdateJobQueueResponse>("jobQueue: main, state: DISABLED");
  EXPECT_THAT(batch.Try("", "").message(), HasSubstr("is DISABLED"));

  world.Submit("DeleteJobQueue", "jobQueue: main");
  world.Turn();
  world.disk.Sync();
  world.Restart();
  EXPECT_EQ(world.Call<v1::DescribeJobQueuesResponse>("jobQueues: [main]").job_queues(0).status(),
            "DELETING");
  world.Advance(absl::Seconds(30));
  EXPECT_THAT(batch.StatusesOf({jobs[0], jobs[1], dependent}), Each("FAILED"));
  batch.AddQueue("main", "priority: 1");
  EXPECT_THAT(batch.List("jobQueue: main, allStatuses: true"), IsEmpty());
}

TEST(BatchApi, NothingIsDeletedWhileSomethingElseNeedsIt) {
  World world;
  Batches batch(world);
  batch.AddFairQueue();
  EXPECT_THAT(world.Try("DeleteSchedulingPolicy", "arn: fair").message(),
              HasSubstr("job queue fair has policy"));
  EXPECT_THAT(world.Try("DeleteCluster", "cluster: default").message(),
              HasSubstr("compute environment site"));
  world.Call<v1::UpdateComputeEnvironmentResponse>("computeEnvironment: site, state: DISABLED");
  EXPECT_THAT(world.Try("DeleteComputeEnvironment", "computeEnvironment: site").message(),
              HasSubstr("is in job queue fair"));
  for (const std::string queue : {"fair", "main"}) {
    world.Call<v1::UpdateJobQueueResponse>("state: DISABLED, jobQueue: " + queue);
    world.Call<v1::DeleteJobQueueResponse>("jobQueue: " + queue);
  }
  world.Call<v1::DeleteSchedulingPolicyResponse>("arn: fair");
  world.Call<v1::DeleteComputeEnvironmentResponse>("computeEnvironment: site");
  EXPECT_THAT(world.Call<v1::DescribeComputeEnvironmentsResponse>().compute_environments(),
              IsEmpty());
  EXPECT_TRUE(world.state().FindCluster("default")->record.active());
}

TEST(BatchApi, TagsEveryKindOfResource) {
  World world;
  Batches batch(world);
  batch.AddFairQueue();
  const std::string job = batch.Submit("", "propagateTags: true");
  const auto arn = [](const std::string& name) {
    return "resourceArn: 'arn:aws:batch:eu-west-1:123456789012:" + name + "'";
  };
  for (const std::string& name :
       Ids{"compute-environment/site", "job-queue/fair", "scheduling-policy/fair",
           "job-definition/work:1", "job/" + job}) {
    world.Call<v1::TagResourceResponse>(arn(name) + ", tags: [{key: team, value: vision}]");
    world.Restart();
    EXPECT_EQ(world.Call<v1::ListTagsForResourceResponse>(arn(name)).tags().rbegin()->value(),
              "vision")
        << name;
  }
  EXPECT_THAT(
      world.Try("UntagResource", arn("compute-environment/site") + ", tagKeys: ['berth:cluster']")
          .message(),
      HasSubstr("cannot be changed"));
  world.AddHost();
  EXPECT_EQ(world.Describe(batch.TaskOf(job)).tags(0).key(), "team");
}

TEST(JobApi, AnInstanceTypeKeepsAJobOffOtherHosts) {
  World world;
  Batches batches(world);
  const Host& other = world.AddHost();
  const std::string job = world
                              .Call<v1::SubmitJobResponse>(
                                  "jobName: a, jobQueue: main, jobDefinition: work, "
                                  "containerOverrides: {instanceType: nosuch}")
                              .job_id();
  world.Advance(absl::Seconds(10));
  EXPECT_EQ(other.starts(), 0);
  EXPECT_THAT(world.Explain(job).DebugString(), HasSubstr("nosuch"));
}

}  // namespace
}  // namespace berth
