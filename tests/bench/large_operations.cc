// The operations of the `operations` case that change much at once. Each is timed until the cluster
// has settled.

#include <algorithm>

#include "tests/bench/scene.h"
#include "tests/bench/watchers.h"

namespace berth::bench {
namespace {

using absl::StrCat;

constexpr int kMostTasksInCall = 10'000;
constexpr int kMostHostsInCall = 1000;

std::vector<std::string> RunTasks(Scene& scene, int count, const std::string& yaml) {
  std::vector<std::string> ids;
  for (; count > 0; count -= kMostTasksInCall) {
    const auto response = scene.testbed.client().Call<v1::RunTaskResponse>(
        Make<v1::RunTaskRequest>("count: ", std::min(count, kMostTasksInCall), ", ", yaml));
    Require(response.failures().empty(), "tasks were refused: ", response.explanation().summary());
    ids.insert(ids.end(), response.task_ids().begin(), response.task_ids().end());
  }
  return ids;
}

void StopTasks(Scene& scene, std::span<const std::string> ids, const std::string& cluster = "") {
  while (!ids.empty()) {
    const auto some = ids.first(std::min<size_t>(ids.size(), kMostTasksInCall));
    v1::StopTasksRequest request;
    request.set_cluster(cluster);
    request.mutable_tasks()->Assign(some.begin(), some.end());
    scene.testbed.client().Call<v1::StopTasksResponse>(request);
    ids = ids.subspan(some.size());
  }
}

void Fetch(Scene& scene, const std::string& path) {
  scene.Time(StrCat("GET ", path), [&] { FetchPage(scene.testbed.http_address(), path); });
}

void ChangeTasks(Scene& scene) {
  std::vector<std::string> ids;
  scene.Time("Run all tasks", [&] {
    ids = RunTasks(scene, scene.tasks, "taskDefinition: job");
    scene.AwaitRunning(scene.tasks);
  });
  scene.Time("Stop all tasks", [&] {
    StopTasks(scene, ids);
    scene.testbed.AwaitEmpty();
  });
  scene.Time("Run and stop tasks with 30 KiB of overrides", [&] {
    const std::string request =
        StrCat("taskDefinition: job, overrides: {containerOverrides: [{name: main, command: [",
               std::string(30'000, 'x'), "]}]}");
    StopTasks(scene, RunTasks(scene, std::max(scene.tasks / 50, 1), request));
    scene.testbed.AwaitEmpty();
  });
  const Watchers watchers(scene.testbed.grpc_address(), "default", 20);
  scene.Time("Run and stop a tenth of the tasks, with 20 watchers", [&] {
    StopTasks(scene, RunTasks(scene, scene.tasks / 10, "taskDefinition: job"));
    scene.testbed.AwaitEmpty();
  });
}

void ChangeService(Scene& scene) {
  const auto scale = [&](const char* name, int count) {
    scene.Time(name, [&] {
      scene.Call("UpdateService", StrCat("service: large, desiredCount: ", count));
      scene.AwaitRunning(count);
    });
  };
  scene.Call(
      "RegisterTaskDefinition",
      "family: web, containerDefinitions: [{name: main, image: busybox, cpu: 512, memory: 512, "
      "portMappings: [{containerPort: 80}]}]");
  scene.Call("CreateService",
             "serviceName: large, taskDefinition: web, desiredCount: 0, tags: [{key: "
             "'berth:settle-seconds', value: '0'}]");
  scale("Scale a service out", scene.tasks);
  for (const char* path : {"/discovery/prometheus", "/discovery/traefik"}) {
    for (int repeat = 0; repeat < 3; ++repeat) Fetch(scene, path);
  }
  scale("Scale a service in by one", scene.tasks - 1);
  scene.Time("Deploy a service again", [&] {
    scene.Call("UpdateService", "service: large, forceNewDeployment: true");
    const auto request = Make<v1::DescribeServicesRequest>("services: [large]");
    Await("the deployment", [&] {
      return scene.testbed.client()
                 .Call<v1::DescribeServicesResponse>(request)
                 .services(0)
                 .deployments_size() == 1;
    });
  });

  auto drain = Make<v1::UpdateContainerInstancesStateRequest>("status: DRAINING");
  *drain.mutable_container_instances() =
      scene.testbed.client()
          .Call<v1::ListContainerInstancesResponse>(Make<v1::ListContainerInstancesRequest>(
              "maxResults: ", std::clamp(scene.hosts / 10, 1, kMostHostsInCall)))
          .container_instance_arns();
  scene.Time("Drain a tenth of the hosts, and activate them", [&] {
    scene.testbed.client().Call<v1::UpdateContainerInstancesStateResponse>(drain);
    Await("the drains", [&] { return scene.testbed.Summary().draining_instances() == 0; });
    drain.set_status("ACTIVE");
    scene.testbed.client().Call<v1::UpdateContainerInstancesStateResponse>(drain);
  });
  scale("Scale a service to zero", 0);
}

void ChangeDaemon(Scene& scene) {
  scene.Time("Create a daemon", [&] {
    scene.Call("CreateService",
               "serviceName: logs, taskDefinition: job, schedulingStrategy: DAEMON");
    scene.AwaitRunning(scene.hosts);
  });
  scene.Time("Delete a daemon", [&] {
    scene.Call("DeleteService", "service: logs");
    scene.testbed.AwaitEmpty();
  });
}

void ChangeJobs(Scene& scene) {
  const auto await_none = [&] {
    Await("the jobs to end", [&] {
      const auto queue = scene.testbed.client()
                             .Call<v1::SummarizeJobQueuesResponse>(v1::SummarizeJobQueuesRequest())
                             .job_queues(0);
      return queue.pending() + queue.runnable() + queue.starting() + queue.running() == 0;
    });
  };
  const std::string array = StrCat(
      "jobName: array, jobQueue: main, jobDefinition: work, arrayProperties: {size: ", scene.tasks,
      "}, ");
  scene.Time("Run an array of short jobs", [&] {
    scene.Call("SubmitJob", array + "containerOverrides: {command: [sleep, '0.2']}");
    await_none();
  });
  scene.Time("Terminate a waiting array", [&] {
    const auto job = scene.testbed.client().Call<v1::SubmitJobResponse>(
        Make<v1::SubmitJobRequest>(array, "containerOverrides: {vcpus: 999}"));
    scene.Call("TerminateJob", StrCat("jobId: ", job.job_id(), ", reason: done"));
    await_none();
  });
  scene.Time("Submit jobs of many sizes, half of which wait", [&] {
    CallEach<v1::SubmitJobResponse, v1::SubmitJobRequest>(
        scene.testbed, scene.tasks / 5, [](int number) {
          return StrCat("jobName: job-", number,
                        ", jobQueue: main, jobDefinition: work, containerOverrides: {command: "
                        "[sleep, '0'], memory: ",
                        number % 2 == 0 ? 2048 : 200'000 + number, "}");
        });
  });
}

void WaitForAddresses(Scene& scene) {
  constexpr int kAddresses = 251;
  constexpr char kNetwork[] = "networkConfiguration: {awsvpcConfiguration: {subnets: [small]}}";
  scene.Call("RegisterTaskDefinition",
             "family: vpc, networkMode: awsvpc, containerDefinitions: [{name: main, image: "
             "busybox, memory: 8}]");
  const std::vector<std::string> holders =
      RunTasks(scene, kAddresses, StrCat("taskDefinition: vpc, wait: {}, ", kNetwork));
  scene.Time("Create services that wait for a full subnet", [&] {
    CallEach<v1::CreateServiceResponse, v1::CreateServiceRequest>(
        scene.testbed, scene.tasks / 50, [&](int number) {
          return StrCat("serviceName: vpc-", number, ", taskDefinition: vpc, desiredCount: 1, ",
                        kNetwork);
        });
  });
  scene.Time("Free 20 addresses, one by one", [&] {
    for (size_t freed = 0; freed < 20; ++freed) {
      StopTasks(scene, {&holders[freed], 1});
      Await("a task to stop", [&] { return scene.testbed.Summary().stopping_tasks() == 0; });
    }
  });
}

void PlanLaunches(Scene& scene) {
  constexpr int kShapes = 100;
  scene.Call("CreateCapacityProvider",
             "name: pool, autoScalingGroupProvider: {autoScalingGroupArn: pool, managedScaling: "
             "{status: DISABLED}}");
  scene.Call("CreateCluster",
             "clusterName: scaled, capacityProviders: [pool], defaultCapacityProviderStrategy: "
             "[{capacityProvider: pool}]");
  std::vector<std::string> ids;
  for (int shape = 0; shape < kShapes; ++shape) {
    std::ranges::move(
        RunTasks(scene, std::max(scene.tasks / kShapes, 1),
                 StrCat("cluster: scaled, taskDefinition: job, overrides: {containerOverrides: "
                        "[{name: main, cpu: ",
                        128 * (1 + shape % 37), ", memory: ", 128 * (1 + shape * 7 % 160), "}]}")),
        std::back_inserter(ids));
  }
  scene.Time("Plan machines for all tasks", [&] {
    scene.Call("UpdateCapacityProvider",
               "name: pool, autoScalingGroupProvider: {managedScaling: {status: ENABLED}}");
    Await("a plan for the last task", [&] {
      const auto explained = scene.testbed.client().Call<v1::ExplainResponse>(
          Make<v1::ExplainRequest>("cluster: scaled, id: '", ids.back(), "'"));
      return absl::StrContains(explained.explanation().summary(), "machine i-");
    });
  });
  scene.Time("Stop the tasks that machines are coming for", [&] {
    scene.Call("UpdateCapacityProvider",
               "name: pool, autoScalingGroupProvider: {managedScaling: {status: DISABLED}}");
    StopTasks(scene, ids, "scaled");
  });
}

}  // namespace

void RunLargeOperations(Scene& scene) {
  scene.Time("Connect all hosts", [&] { scene.testbed.AddInstances(scene.hosts); });
  AddJobQueue(scene.testbed.client());
  ChangeTasks(scene);
  ChangeService(scene);
  ChangeDaemon(scene);
  ChangeJobs(scene);
  WaitForAddresses(scene);
  PlanLaunches(scene);
  RunTasks(scene, scene.tasks, "taskDefinition: job");
  Await("the tasks to run", [&] { return scene.testbed.Summary().pending_tasks() == 0; });
  for (int repeat = 0; repeat < 3; ++repeat) Fetch(scene, "/metrics");
}

}  // namespace berth::bench
