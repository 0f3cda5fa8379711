// The log store: how fast it takes output, what that costs other calls, and how fast it is read.

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "berth/logs/v1/logs.pb.h"
#include "tests/bench/scene.h"

namespace berth::bench {
namespace {

constexpr double kLogLineBytes = 100;
constexpr char kBenchLogGroup[] = "logGroupName: /berth/chatty";

template <typename Response>
Response CallLogs(Client& client, const std::string& operation, const std::string& fields) {
  return dynamic_cast<Response&>(
      *Call(client, "berth.logs.v1.Logs." + operation, absl::StrCat(kBenchLogGroup, ", ", fields)));
}

std::string StepIn(int line) { return absl::StrFormat("step=%012d", line); }

// A bystander runs a task in another cluster every few milliseconds, for as long as `goes_on`.
Samples MillisOfBystander(Testbed& testbed, const std::function<bool(size_t calls)>& goes_on) {
  const auto run = Make<v1::RunTaskRequest>(
      "taskDefinition: job, overrides: {containerOverrides: [{name: main, command: [sleep, "
      "'0']}]}");
  Samples millis;
  while (goes_on(millis.size())) {
    const absl::Time start = absl::Now();
    Require(testbed.client().Call<v1::RunTaskResponse>(run).failures().empty(),
            "a task was not placed");
    millis.push_back(absl::ToDoubleMilliseconds(absl::Now() - start));
    absl::SleepFor(absl::Milliseconds(4));
  }
  return millis;
}

// Starts a task that writes one stream, and returns its id.
std::string StartChattyTask(const Plan& plan, Testbed& testbed, int lines_per_second) {
  return testbed.client()
      .Call<v1::RunTaskResponse>(Make<v1::RunTaskRequest>(
          "cluster: chatty, taskDefinition: job, overrides: {containerOverrides: [{name: main, "
          "environment: "
          "[{name: BERTH_SIM_OUTPUT_LINES, value: '",
          plan.log_lines, "'}, {name: BERTH_SIM_LINES_PER_SECOND, value: '", lines_per_second,
          "'}]}]}"))
      .task_ids(0);
}

bool HasAllLines(const Plan& plan, Client& client, const std::string& task) {
  if (dynamic_cast<v1::ListLoggedTasksResponse&>(
          *Call(client, "ListLoggedTasks", "task: '" + task + "'"))
          .tasks()
          .empty())
    return false;
  const auto last = CallLogs<logs::v1::GetLogEventsResponse>(
      client, "GetLogEvents", "limit: 1, logStreamName: job/main/" + task);
  return last.next_forward_token() == absl::StrCat("f/", plan.log_lines);
}

template <typename Work>
Samples SecondsOfRounds(const Plan& plan, Work work) {
  Samples seconds;
  for (int round = 0; round < plan.rounds; ++round) {
    const absl::Time start = absl::Now();
    work();
    seconds.push_back(absl::ToDoubleSeconds(absl::Now() - start));
  }
  return seconds;
}

void MeasureLogReads(const Plan& plan, Testbed& testbed, const std::string& task, Report& report) {
  const std::string stream = "job/main/" + task;
  const auto millis_of = [&](const auto& work) {
    Samples samples = SecondsOfRounds(plan, work);
    for (double& sample : samples) sample *= 1000;
    return samples;
  };
  const auto speed_of = [&](const auto& work) {
    Samples samples = SecondsOfRounds(plan, work);
    for (double& sample : samples) sample = plan.log_lines * kLogLineBytes / 1e6 / sample;
    return samples;
  };
  const auto search = [&](const std::string& pattern) {
    int found = 0;
    std::string token;
    do {
      const auto page = CallLogs<logs::v1::FilterLogEventsResponse>(
          testbed.client(), "FilterLogEvents",
          absl::StrCat("logStreamNames: [", stream, "], filterPattern: '", pattern,
                       "', nextToken: '", token, "'"));
      found += page.events_size();
      token = page.next_token();
    } while (!token.empty());
    Require(found == 1, "a search did not find its one line");
  };
  const auto read_tail = [&] {
    const auto page = CallLogs<logs::v1::GetLogEventsResponse>(
        testbed.client(), "GetLogEvents", "limit: 100, logStreamName: " + stream);
    Require(page.events_size() == 100 &&
                absl::StrContains(page.events(99).message(), StepIn(plan.log_lines)),
            "the last lines are wrong");
  };
  const auto cli = [&](std::vector<std::string> flags) {
    flags.insert(flags.begin(), {"logs", "--cluster=chatty", "task/" + task});
    return [&testbed, flags] { testbed.RunCli(flags); };
  };
  const std::string wanted = StepIn(plan.log_lines / 2);
  report.Add("The last 100 lines of one stream, by GetLogEvents", millis_of(read_tail), "ms",
             AtMost(50));
  report.Add("  by berth logs --tail", millis_of(cli({"--tail=100"})), "ms", AtMost(50));
  report.Add("A search of that stream for a term", speed_of([&] { search(wanted); }), "MB/s",
             AtLeast(500));
  report.Add("  for a regular expression with no fixed start",
             speed_of([&] { search("%[a-z]+" + wanted.substr(4) + "%"); }), "MB/s", AtLeast(500));
  report.Add("  by berth logs --grep", speed_of(cli({"--grep", wanted})), "MB/s", AtLeast(500));
}

}  // namespace

void MeasureLogs(const Plan& plan, Report& report) {
  constexpr int kSteadyLinesPerSecond = 500'000;
  Testbed testbed(plan);
  testbed.AddInstances(plan.instances);
  Call(testbed.client(), "CreateCluster", "clusterName: chatty");
  testbed.AddFleet(1, {"--cpu=8192", "--memory=16384"}, "chatty");

  const auto usual = [&] {
    return Percentile(
        MillisOfBystander(testbed,
                          [&](size_t calls) { return calls < size_t{4} * plan.idle_calls; }),
        99);
  };
  const double before = usual();
  const absl::Time start = absl::Now();
  const std::string task = StartChattyTask(plan, testbed, kSteadyLinesPerSecond);
  const Samples busy = MillisOfBystander(testbed, [&](size_t calls) {
    return calls % 20 != 19 || !HasAllLines(plan, testbed.client(), task);
  });
  const double megabytes = plan.log_lines * kLogLineBytes / 1e6;
  const double steady = megabytes / absl::ToDoubleSeconds(absl::Now() - start);
  const double quiet = (before + usual()) / 2;

  const absl::Time flood_start = absl::Now();
  const std::string flood = StartChattyTask(plan, testbed, 0);
  Await("a flood to be stored", [&] { return HasAllLines(plan, testbed.client(), flood); });
  report.Add("Output stored, in lines of 100 bytes, as fast as one host can",
             {megabytes / absl::ToDoubleSeconds(absl::Now() - flood_start)}, "MB/s", AtLeast(50));
  report.Add("  from a host that writes 50 MB a second", {steady}, "MB/s");
  report.Add("  RunTask's p99 meanwhile", {Percentile(busy, 99)}, "ms");
  report.Add("  against its p99 before and after", {Percentile(busy, 99) / quiet}, "times",
             AtMost(2));
  MeasureLogReads(plan, testbed, task, report);
}

}  // namespace berth::bench
