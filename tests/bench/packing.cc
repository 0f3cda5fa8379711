// How much of a fleet's GPUs the default placement allocates. docs/concepts/gpu-packing.md gives
// the method.

#include <algorithm>
#include <atomic>
#include <functional>
#include <iostream>
#include <thread>

#include "tests/bench/require.h"
#include "tests/bench/testbed.h"
#include "tests/packing/gpu_trace.h"
#include "tests/packing/replay.h"

namespace berth::bench {
namespace {

using packing::JoinOrder;
using packing::Kind;
using packing::Workload;

// Hosts that join together come from one `berth fleet`, so a shuffle moves them in batches.
constexpr int kHostsInBatch = 32;
// Calls that are sent together share a sync.
constexpr int kCallsAtOnce = 128;
// A run spends part of its time waiting, so there are more of them than cores.
constexpr int kRunsPerCore = 2;

int NumberAfterLastDash(const std::string& name) {
  return std::stoi(name.substr(name.rfind('-') + 1));
}

// A new server, which is sent a call for each request, in order.
class RealServer final : public packing::Policy {
 public:
  RealServer(const Plan& plan, const std::vector<packing::HostType>& hosts) : testbed_(plan) {
    for (auto first = hosts.begin(); first != hosts.end();) {
      const auto end = std::find_if(first, hosts.end(), [&](auto& host) { return host != *first; });
      // One host keeps this name, and several are numbered after it.
      const std::string name =
          absl::StrCat("from", first - hosts.begin(), end - first == 1 ? "-1" : "");
      testbed_.AddFleet(static_cast<int>(end - first),
                        {"--host-id=" + name, "--attribute=model=" + first->model,
                         absl::StrCat("--gpus=", first->gpus), absl::StrCat("--cpu=", first->cpu),
                         absl::StrCat("--memory=", first->memory_mib)});
      first = end;
    }
  }

  int window() const override { return kCallsAtOnce; }

  void Send(std::span<const packing::Request> requests) override {
    std::vector<v1::RunTaskRequest> calls(requests.size());
    std::ranges::transform(requests, calls.begin(), Testbed::TaskLike);
    replies_ = pipeline_->CallAll<v1::RunTaskResponse>(calls).responses;
    std::ranges::reverse(replies_);
  }

  std::optional<packing::Assignment> Place(
      const packing::Request& /*request*/,
      const std::vector<packing::FreeResources>& /*fleet*/) override {
    const v1::RunTaskResponse reply = std::move(replies_.back());
    replies_.pop_back();
    const int number = requests_++;
    if (reply.tasks().empty()) return std::nullopt;
    const v1::Task& task = reply.tasks(0);
    return tasks_.emplace(number, std::pair(task.task_arn(), SeatOf(task))).first->second.second;
  }

  void Remove(const std::vector<int>& requests) override {
    v1::StopTasksRequest stop;
    for (const int number : requests) stop.add_tasks(tasks_.extract(number).mapped().first);
    testbed_.client().Call<v1::StopTasksResponse>(stop);
    // A task that has been told to stop counts as running until its agent has answered.
    Await("tasks to stop", [&] {
      const v1::SummarizeClusterResponse summary = testbed_.Summary();
      return summary.pending_tasks() + summary.running_tasks() + summary.stopping_tasks() ==
             std::ssize(tasks_);
    });
  }

  // Requires that the agents run every task, on the host and the devices that its reply named.
  void ReadBack() {
    Await("tasks to run", [&] { return testbed_.Summary().running_tasks() == std::ssize(tasks_); });
    constexpr int kTasksPerDescribe = 100;
    for (auto next = tasks_.begin(); next != tasks_.end();) {
      v1::DescribeTasksRequest describe;
      std::map<std::string, packing::Assignment> seats;
      for (; next != tasks_.end() && describe.tasks_size() < kTasksPerDescribe; ++next) {
        describe.add_tasks(seats.insert(next->second).first->first);
      }
      const auto reply = testbed_.client().Call<v1::DescribeTasksResponse>(describe);
      Require(reply.tasks_size() == describe.tasks_size(), "a task is missing");
      for (const v1::Task& task : reply.tasks()) {
        Require(task.last_status() == "RUNNING" && SeatOf(task) == seats.at(task.task_arn()),
                task.task_arn(), " does not run where it was placed");
      }
    }
  }

 private:
  // "from40-3" is the third of the hosts that start at index 40.
  static packing::Assignment SeatOf(const v1::Task& task) {
    const std::string name(absl::StripPrefix(task.ec2_instance_id(), "from"));
    packing::Assignment seat{std::stoi(name) + NumberAfterLastDash(name) - 1};
    for (const std::string& id : task.containers(0).gpu_ids()) {
      seat.devices.push_back(NumberAfterLastDash(id));
    }
    return seat;
  }

  Testbed testbed_;
  const std::unique_ptr<Client> pipeline_ =
      Client::Pipelined(testbed_.grpc_address(), kCallsAtOnce);
  std::vector<v1::RunTaskResponse> replies_;  // That Place has yet to give, the next one last.
  int requests_ = 0;
  std::map<int, std::pair<std::string, packing::Assignment>>
      tasks_;  // With their ARNs, by request.
};

using Maker = std::function<Workload(int seed)>;

// The percentage of GPU allocated, for each seed.
Samples ForEachSeed(const Plan& plan, const std::function<double(int seed)>& run) {
  Samples results(plan.packing_seeds);
  std::atomic<int> taken = 0;
  std::vector<std::thread> workers(kRunsPerCore *
                                   std::max(std::thread::hardware_concurrency(), 1U));
  for (std::thread& worker : workers) {
    worker = std::thread([&] {
      for (int seed = ++taken; seed <= plan.packing_seeds; seed = ++taken)
        results[seed - 1] = run(seed);
    });
  }
  for (std::thread& worker : workers) worker.join();
  return results;
}

Samples ByBerth(const Plan& plan, const std::string& name, JoinOrder order, const Maker& make) {
  return ForEachSeed(plan, [&](int seed) {
    Workload workload = make(seed);
    packing::Arrange(workload.hosts, order, seed, kHostsInBatch);
    RealServer server(plan, workload.hosts);
    const absl::StatusOr<double> allocated = packing::Play(workload, server);
    Require(allocated.ok(), name, ", seed ", seed, ": ", allocated.status().message());
    server.ReadBack();
    std::cerr << absl::StrCat("  ", name, ", seed ", seed, ": ", *allocated, "%\n");
    return *allocated;
  });
}

// The baselines get the order that they are published with, and that suits them.
Samples ByBaseline(const Plan& plan, double (*policy)(const Workload&), const Maker& make) {
  return ForEachSeed(plan, [&](int seed) {
    Workload workload = make(seed);
    packing::Arrange(workload.hosts, JoinOrder::kShuffled, seed);
    return policy(workload);
  });
}

template <typename T>
void Thin(std::vector<T>& items, int stride) {
  size_t index = 0;
  std::erase_if(items, [&](const T&) { return index++ % stride != 0; });
}

}  // namespace

void MeasureTracePacking(const Plan& plan, Report& report) {
  for (const auto& [pods, target] : {std::pair("default", 95.6), std::pair("gpuspec33", 94.55)}) {
    absl::StatusOr<packing::Scenario> scenario = packing::ReadGpuTrace(pods);
    if (absl::IsNotFound(scenario.status())) {
      std::cerr << "  skipped: " << scenario.status().message() << '\n';
      return;
    }
    Require(scenario.ok(), scenario.status().message());
    Thin(scenario->hosts, plan.trace_stride);
    Thin(scenario->requests, plan.trace_stride);
    const auto make = [&](int seed) { return packing::Overload(*scenario, seed); };
    const std::string name = absl::StrCat("Trace ", pods);
    report.AddMean(name + ": GPU allocated", ByBerth(plan, name, JoinOrder::kShuffled, make), "%",
                   AtLeast(target));
    for (const auto& [label, order] :
         {std::pair("smallest hosts first", JoinOrder::kSmallestFirst),
          std::pair("largest hosts first", JoinOrder::kLargestFirst)}) {
      const Samples grouped = ByBerth(plan, absl::StrCat(name, ", ", label), order, make);
      report.AddMean(absl::StrCat("  ", label), grouped, "%", AtLeast(target));
    }
    report.AddMean("  by first fit", ByBaseline(plan, packing::FirstFit, make), "%");
    report.AddMean("  by best fit", ByBaseline(plan, packing::BestFit, make), "%");
  }
}

void MeasureGeneratedPacking(const Plan& plan, Report& report) {
  const std::vector<std::pair<std::string, Kind>> kinds{{"CPU-heavy", Kind::kCpuHeavy},
                                                        {"Multi-GPU", Kind::kMultiGpu},
                                                        {"Shares only", Kind::kSharesOnly},
                                                        {"With departures", Kind::kDepartures}};
  for (const auto& entry : kinds) {
    const auto make = [&](int seed) {
      return packing::Generate(entry.second, plan.generated_instances, seed);
    };
    const Samples berth = ByBerth(plan, entry.first, JoinOrder::kSmallestFirst, make);
    const auto add_lead = [&](const std::string& name, Samples other) {
      std::ranges::transform(berth, other, other.begin(), std::minus());
      report.AddMean(name, other, "points", AtLeast(-0.2));
    };
    report.AddMean(entry.first + ": GPU allocated", berth, "%");
    add_lead("  more than first fit", ByBaseline(plan, packing::FirstFit, make));
    add_lead("  more than best fit", ByBaseline(plan, packing::BestFit, make));
  }
}

}  // namespace berth::bench
