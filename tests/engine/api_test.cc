#include <set>

#include "server/rpc/errors.h"
#include "tests/engine/world/world.h"

namespace berth {
namespace {

template <typename Response, typename Field>
Ids AllPages(World& world, const std::string& request, Field field) {
  Ids names;
  std::string token;
  do {
    const auto page = world.Call<Response>(request + ", nextToken: '" + token + "'");
    for (const std::string& arn : field(page)) names.push_back(IdIn(arn));
    token = page.next_token();
  } while (!token.empty());
  return names;
}

TEST(MethodTable, HasEveryMethodOfTheService) {
  const auto* service = FindMethod("RunTask")->descriptor->service();
  for (int i = 0; i < service->method_count(); ++i) {
    const auto* method = service->method(i);
    EXPECT_TRUE(FindMethod(method->name()) != nullptr ||
                std::ranges::count(AllMethods().streams(), method, &StreamMethod::descriptor) == 1)
        << method->name();
  }
}

TEST(BadInput, GetsItsCodeAndTheFieldAndChangesNothing) {
  using enum absl::StatusCode;
  struct Case {
    const char* method;
    std::string request;
    absl::StatusCode code;
    const char* message;
  };
  World world;
  const Host& host = world.AddHost();
  world.Define("t");
  world.Define("vpc", "memory: 9", "networkMode: awsvpc");
  world.Define("efs", "memory: 9",
               "volumes: [{name: v, efsVolumeConfiguration: {fileSystemId: fs-1}}]");
  world.Call<v1::CreateClusterResponse>("clusterName: empty");
  const std::string run = "taskDefinition: t, ";
  const std::string target = "targetId: '" + host.id() + "'";
  const std::vector<Case> cases = {
      {"RunTask", "", kInvalidArgument, "taskDefinition: is empty"},
      {"RunTask", "taskDefinition: nope", kNotFound, "\"nope\""},
      {"RunTask", "taskDefinition: 't:9'", kNotFound, "from 1 to 1"},
      {"RunTask", "taskDefinition: vpc", kInvalidArgument, "subnets: is empty"},
      {"RunTask", "taskDefinition: efs", kFailedPrecondition, "has no named volume \"fs-1\""},
      {"RunTask", run + "cluster: nope", kNotFound, "cluster: \"nope\""},
      {"RunTask", run + "cluster: empty", kFailedPrecondition, "No Container Instances"},
      {"RunTask", run + "count: 0", kInvalidArgument, "count"},
      {"RunTask", run + "count: 10001", kInvalidArgument, "count"},
      {"RunTask", run + "launchType: LAMBDA", kInvalidArgument, "launchType"},
      {"RunTask", run + "clientToken: a b", kInvalidArgument, "clientToken"},
      {"RunTask", run + InSubnets("s"), kInvalidArgument, "only when networkMode is awsvpc"},
      {"RunTask", run + "wait: {deadlineSeconds: -1}", kInvalidArgument, "deadlineSeconds"},
      {"RunTask", run + "tags: [{key: 'berth:wiat'}]", kInvalidArgument, "berth:wait,"},
      {"RunTask", run + "overrides: {containerOverrides: [{name: x}]}", kInvalidArgument, "\"x\""},
      {"RunTask", run + "capacityProviderStrategy: [{capacityProvider: p}]", kInvalidArgument,
       "\"p\""},
      {"RunTask", run + "placementStrategy: [{type: binpack, field: disk}]", kInvalidArgument,
       "placementStrategy[0].field"},
      {"RunTask",
       run + "clientToken: x, placementConstraints: [{type: memberOf, expression: 'attribute:a in "
             "b'}]",
       kInvalidArgument, "column 16"},
      {"StopTask", "task: abc", kNotFound, "\"abc\""},
      {"ListTasks", "nextToken: abc", kInvalidArgument, "nextToken"},
      {"ListTasks", "maxResults: 0", kInvalidArgument, "maxResults"},
      {"ListContainerInstances", "filter: '('", kInvalidArgument, "column"},
      {"CreateCluster", "clusterName: a b", kInvalidArgument, "clusterName"},
      {"DeleteCluster", "cluster: default", kFailedPrecondition, "1 instance"},
      {"DeregisterTaskDefinition", "taskDefinition: t", kInvalidArgument, "as in t:1"},
      {"PutAttributes", "attributes: [{name: ok, " + target + "}, {name: ecs.x, " + target + "}]",
       kInvalidArgument, "attributes[1].name"},
      {"TagResource", "resourceArn: t, tags: [{key: k}]", kInvalidArgument, "resourceArn"},
      {"PutAccountSetting", "name: awsvpcTrunking, value: maybe", kInvalidArgument, "\"maybe\""},
  };
  const auto before = world.disk.rows();
  for (const Case& one : cases) {
    const absl::Status status = world.Try(one.method, one.request);
    EXPECT_EQ(status.code(), one.code) << one.request << ": " << status;
    EXPECT_THAT(status.message(), HasSubstr(one.message));
  }
  EXPECT_TRUE(world.disk.rows() == before);
}

TEST(Clusters, DefaultExistsAndOthersCanBeDeletedAndMadeAgain) {
  World world;
  const auto names = [&] {
    return AllPages<v1::ListClustersResponse>(world, "maxResults: 1",
                                              [](auto& page) { return page.cluster_arns(); });
  };
  world.Call<v1::CreateClusterResponse>("clusterName: b, tags: [{key: k}]");
  world.Call<v1::CreateClusterResponse>("clusterName: a");
  EXPECT_THAT(names(), ElementsAre("a", "b", "default"));

  const std::string task = world.Run(world.Define("t"), "cluster: b, wait: {}")[0];
  EXPECT_EQ(EcsExceptionName(world.Try("DeleteCluster", "cluster: b")),
            "ClusterContainsTasksException");
  EXPECT_EQ(world.StatusOf(task), "") << "a task is found only in its own cluster";
  world.Call<v1::StopTaskResponse>("cluster: b, task: '" + task + "'");
  EXPECT_EQ(world.Call<v1::DeleteClusterResponse>("cluster: b").cluster().status(), "INACTIVE");
  EXPECT_THAT(names(), ElementsAre("a", "default"));
  EXPECT_THAT(world.Call<v1::CreateClusterResponse>("clusterName: b").cluster().tags(), IsEmpty());
}

TEST(Definitions, RevisionsAreListedDeregisteredAndDeletedButNeverReused) {
  World world;
  world.AddHost();
  for (const char* family : {"a", "b", "b", "b", "c"}) world.Define(family);
  const auto list = [&](const std::string& request) {
    return AllPages<v1::ListTaskDefinitionsResponse>(
        world, "maxResults: 2, " + request, [](auto& page) { return page.task_definition_arns(); });
  };
  EXPECT_THAT(list("sort: ASC"), ElementsAre("a:1", "b:1", "b:2", "b:3", "c:1"));
  EXPECT_THAT(list("sort: DESC"), ElementsAre("c:1", "b:3", "b:2", "b:1", "a:1"));

  const std::string task = world.Run("b")[0];
  world.Call<v1::DeregisterTaskDefinitionResponse>("taskDefinition: 'b:3'");
  EXPECT_THAT(list("familyPrefix: b"), ElementsAre("b:1", "b:2"));
  EXPECT_EQ(IdIn(world.Describe(world.Run("b")[0]).task_definition_arn()), "b:2");
  EXPECT_THAT(world.Try("RunTask", "taskDefinition: 'b:3'").message(), HasSubstr("inactive"));

  EXPECT_EQ(world.Call<v1::DeleteTaskDefinitionsResponse>("taskDefinitions: ['b:3', 'a:1']")
                .failures_size(),
            1);
  EXPECT_THAT(list("status: DELETE_IN_PROGRESS"), ElementsAre("b:3"));
  world.Stop(task);
  EXPECT_THAT(list("status: DELETE_IN_PROGRESS"), IsEmpty());
  EXPECT_EQ(world.Describe(task).containers(0).image(), "busybox");
  world.Restart();
  EXPECT_EQ(world.Define("b"), "b:4");
}

TEST(Instances, AreFilteredByQueryAndTheirAttributesArePaged) {
  World world;
  const Host& first = world.AddHost({.attributes = {{"tier", "gold"}}});
  const Host& second = world.AddHost();
  const auto matching = [&](const std::string& filter) {
    return AllPages<v1::ListContainerInstancesResponse>(
        world, "maxResults: 1, filter: '" + filter + "'",
        [](auto& page) { return page.container_instance_arns(); });
  };
  const std::string tin = "attributes: [{name: tier, value: tin, targetId: '" + second.id() + "'}]";
  world.Call<v1::PutAttributesResponse>(tin);
  EXPECT_THAT(matching("attribute:tier exists"), ElementsAre(first.id(), second.id()));
  EXPECT_THAT(matching("attribute:tier =~ t.*"), ElementsAre(second.id()));
  EXPECT_THAT(AllPages<v1::ListAttributesResponse>(
                  world, "maxResults: 1, attributeName: tier",
                  [](auto& page) { return Ids{page.attributes().at(0).value()}; }),
              ElementsAre("gold", "tin"));
  world.Call<v1::DeleteAttributesResponse>(tin);
  EXPECT_THAT(matching("attribute:tier exists"), ElementsAre(first.id()));
}

TEST(Tasks, AreFilteredByEachField) {
  World world;
  world.AddHost({.memory_mib = 512});
  const Host& second = world.AddHost();
  const Ids a = world.Run(world.Define("a"), "startedBy: ci");
  const Ids b = world.Run(world.Define("b"), "count: 2, launchType: FARGATE");
  world.Stop(b[1]);
  EXPECT_EQ(world.List("family: a"), a);
  EXPECT_EQ(world.List("startedBy: ci"), a);
  EXPECT_THAT(world.List("launchType: FARGATE"), ElementsAre(b[0]));
  EXPECT_THAT(world.List("containerInstance: '" + second.id() + "'"), ElementsAre(b[0]));
  EXPECT_THAT(world.List("desiredStatus: STOPPED, family: b"), ElementsAre(b[1]));
  EXPECT_THAT(world.List("desiredStatus: STOPPED, family: a"), IsEmpty());
  EXPECT_THAT(world.List("desiredStatus: PENDING"), IsEmpty());
}

TEST(Tasks, PagingShowsEachOnceWhileTheyMoveFromMemoryToTheArchive) {
  World world;
  world.AddHost();
  Ids stopped;
  for (int i = 0; i < 20; ++i) {
    const std::string slowness = Behaves("STOP=" + std::to_string(i * 7 % 10));
    stopped.push_back(world.Run(world.Define("t", "memory: 9, " + slowness))[0]);
  }
  for (const std::string& task : stopped) world.Stop(task);
  const Ids listed = AllPages<v1::ListTasksResponse>(world, "desiredStatus: STOPPED, maxResults: 2",
                                                     [&](auto& page) {
                                                       world.Advance(absl::Seconds(1));
                                                       return page.task_arns();
                                                     });
  EXPECT_EQ(listed, Ids(stopped.rbegin(), stopped.rend()));
}

TEST(Tasks, ALargeCallReturnsOnlyIdsAndCanBeStoppedInOne) {
  World world;
  world.AddHost({.memory_mib = 100'000});
  world.Define("t", "memory: 9");
  const auto many = world.Call<v1::RunTaskResponse>("taskDefinition: t, count: 1001");
  EXPECT_EQ(many.task_ids_size(), 1001);
  EXPECT_EQ(many.tasks_size(), 0);
  EXPECT_FALSE(world.Try("RunTask", "taskDefinition: t, count: 1001", Wire::kAwsJson).ok());

  std::string ids = "nope";
  for (const std::string& id : many.task_ids()) ids += ", '" + id + "'";
  const auto stops = world.Call<v1::StopTasksResponse>("reason: enough, tasks: [" + ids + "]");
  EXPECT_EQ(stops.task_ids_size(), 1001);
  EXPECT_EQ(stops.failures(0).reason(), "MISSING");
  EXPECT_THAT(world.state().tasks(), IsEmpty());
  EXPECT_EQ(world.Describe(many.task_ids(5)).stopped_reason(), "enough");

  const auto heavy = world.Call<v1::RunTaskResponse>(
      "taskDefinition: t, count: 1000, overrides: {containerOverrides: [{name: app, command: [" +
      std::string(5000, 'x') + "]}]}");
  EXPECT_EQ(heavy.task_ids_size(), 1000);
  EXPECT_LT(heavy.ByteSizeLong(), 4 << 20);
}

TEST(Tasks, AreFoundByAUniquePrefixLiveOrStopped) {
  World world;
  world.AddHost();
  const Ids tasks = world.Run(world.Define("t", "memory: 9"), "count: 17");
  world.Stop(tasks[0]);
  for (const std::string& task : {tasks[0], tasks[1]}) {
    EXPECT_EQ(world.Call<v1::ResolveIdResponse>("prefix: '" + task.substr(0, 7) + "'").id(), task);
  }
  std::set<char> seen;
  const auto twin =
      std::ranges::find_if(tasks, [&](auto& id) { return !seen.insert(id[0]).second; });
  EXPECT_THAT(world.Try("ResolveId", "prefix: '" + twin->substr(0, 1) + "'").message(),
              HasSubstr("more than one"));
  EXPECT_EQ(world.Try("ResolveId", "prefix: xyz").code(), absl::StatusCode::kNotFound);
}

TEST(Tags, AreKeptForEachKindOfResourceAndForOneTaskAlone) {
  World world;
  const Host& host = world.AddHost();
  const Ids tasks = world.Run(world.Define("t"), "count: 2");
  const v1::Task task = world.Describe(tasks[0]);
  for (const std::string& arn : {task.task_arn(), task.cluster_arn(), task.task_definition_arn(),
                                 world.Describe(host).container_instance_arn()}) {
    const std::string resource = "resourceArn: '" + arn + "'";
    world.Call<v1::TagResourceResponse>(resource + ", tags: [{key: a, value: '1'}, {key: b}]");
    world.Call<v1::TagResourceResponse>(resource + ", tags: [{key: a, value: '2'}]");
    world.Call<v1::UntagResourceResponse>(resource + ", tagKeys: [b, c]");
    world.Restart();
    EXPECT_EQ(world.Call<v1::ListTagsForResourceResponse>(resource).ShortDebugString(),
              R"(tags { key: "a" value: "2" })");
  }
  EXPECT_THAT(world.Describe(tasks[1]).tags(), IsEmpty());
}

}  // namespace
}  // namespace berth
