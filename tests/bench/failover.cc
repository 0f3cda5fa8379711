// Three servers on etcd: what the shared log costs, and how soon another server takes over.

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "tests/bench/require.h"
#include "tests/bench/three_servers.h"

namespace berth::bench {
namespace {

// These keep the case to about a minute.
constexpr int kMaxBulkRounds = 5;
constexpr int kMaxFailovers = 5;

void CompareWithOneServer(const Plan& plan, ThreeServers& servers, Report& report) {
  Testbed single(plan);
  single.AddInstances(plan.instances);
  const auto rate = [&](Testbed& testbed, const std::string& address) {
    return testbed.Run(*Client::OverGrpc(address, 1), Testbed::InBulk(plan.tasks)).per_second;
  };
  Samples alone, leader, follower, leader_kept, follower_kept;
  for (int round = 0; round < std::min(plan.rounds, kMaxBulkRounds); ++round) {
    alone.push_back(rate(single, single.grpc_address()));
    leader.push_back(rate(servers.testbed(), servers.Find("LEADER")));
    follower.push_back(rate(servers.testbed(), servers.Find("FOLLOWER")));
    leader_kept.push_back(leader.back() / alone.back());
    follower_kept.push_back(follower.back() / alone.back());
  }
  report.Add("Bulk: one server", alone, "tasks/s");
  report.Add("  three on etcd, through the leader", leader, "tasks/s");
  report.Add("  against one", leader_kept, "x", AtLeast(0.25));
  report.Add("  three on etcd, through a follower", follower, "tasks/s");
  report.Add("  against one", follower_kept, "x", AtLeast(0.25));
}

void WriteSomething(Client& client) {
  v1::RegisterTaskDefinitionRequest definition;
  definition.set_family("after-a-failover");
  v1::ContainerDefinition& container = *definition.add_container_definitions();
  container.set_name("main");
  container.set_image("busybox");
  container.set_memory(1024);
  client.Call<v1::RegisterTaskDefinitionResponse>(definition);
}

// A new leader answers before any agent is back, and then places nothing. The token keeps a call
// that is sent again from making a second task.
std::string PlaceOne(Client& client, const std::string& token) {
  v1::RunTaskResponse reply;
  int attempt = 0;
  Await("a task to be placed", [&] {
    v1::RunTaskRequest call = Testbed::Task();
    call.set_client_token(absl::StrCat(token, "-", attempt++));
    reply = client.Call<v1::RunTaskResponse>(call);
    return !reply.tasks().empty();
  });
  Require(!reply.tasks(0).container_instance_arn().empty(), "a task has no instance");
  return reply.tasks(0).task_arn();
}

// Whole, since a task that is moved, marked unreachable or started again gets a new version.
std::vector<v1::DescribeTasksResponse> ReadBack(Testbed& testbed,
                                                const std::vector<std::string>& tasks) {
  return testbed.client().CallAll<v1::DescribeTasksResponse>(Testbed::Describing(tasks)).responses;
}

void KillLeaders(const Plan& plan, ThreeServers& servers, Report& report) {
  Testbed& testbed = servers.testbed();
  std::vector<std::string> tasks;
  for (const v1::RunTaskRequest& call : Testbed::InBulk(plan.tasks)) {
    const auto reply = testbed.client().Call<v1::RunTaskResponse>(call);
    Require(reply.task_ids_size() == call.count(), "not every task was placed");
    tasks.insert(tasks.end(), reply.task_ids().begin(), reply.task_ids().end());
  }
  testbed.Check(tasks);

  Samples until_written, until_placed, until_back;
  for (int round = 0; round < std::min(plan.rounds, kMaxFailovers); ++round) {
    const std::vector<v1::DescribeTasksResponse> before = ReadBack(testbed, tasks);
    const std::string leader = servers.Find("LEADER");
    const std::unique_ptr<Client> survivor = Client::OverGrpc(servers.Find("FOLLOWER"), 1);
    survivor->persistent = survivor->patient = true;

    const absl::Time killed = absl::Now();
    servers.Kill(leader);
    WriteSomething(*survivor);
    until_written.push_back(absl::ToDoubleSeconds(absl::Now() - killed));
    std::string placed = PlaceOne(*survivor, absl::StrCat("round-", round));
    until_placed.push_back(absl::ToDoubleSeconds(absl::Now() - killed));
    Await("agents to come back", [&] {
      const auto now = survivor->Call<v1::SummarizeClusterResponse>(v1::SummarizeClusterRequest());
      Require(now.lost_instances() == 0, "the failover lost a host");
      return now.connected_instances() == plan.instances;
    });
    until_back.push_back(absl::ToDoubleSeconds(absl::Now() - killed));

    servers.Revive(leader);
    Require(std::ranges::equal(before, ReadBack(testbed, tasks),
                               google::protobuf::util::MessageDifferencer::Equals),
            "the failover changed a running task");
    tasks.push_back(std::move(placed));
    testbed.Check(tasks);
  }
  report.Add("From kill -9 of the leader to an acknowledged write", until_written, "s");
  report.Add("  at worst", {std::ranges::max(until_written)}, "s", AtMost(5));
  report.Add("  to a placement", until_placed, "s");
  report.Add("  until every agent is back", until_back, "s");
}

}  // namespace

void MeasureFailover(const Plan& plan, Report& report) {
  if (!std::filesystem::exists(kEtcdProgram)) {
    std::cerr << "  skipped: " << kEtcdProgram << " is missing; install etcd-server\n";
    return;
  }
  ThreeServers servers(plan);
  CompareWithOneServer(plan, servers, report);
  KillLeaders(plan, servers, report);
}

}  // namespace berth::bench
