#pragma once

#include <absl/time/time.h>

#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "base/mutex.h"
#include "berth/v1/job.pb.h"
#include "berth/v1/job_queue.pb.h"
#include "codec/document.h"
#include "tests/bench/plan.h"
#include "tests/bench/require.h"
#include "tests/bench/testbed.h"

namespace berth::bench {

// Reads a request from the inside of a YAML map.
void Fill(Message& request, const std::string& yaml);

template <typename Request, typename... Pieces>
Request Make(const Pieces&... yaml) {
  Request request;
  Fill(request, absl::StrCat(yaml...));
  return request;
}

// Calls the named method with such a request, and returns the response.
std::unique_ptr<Message> Call(Client& client, absl::string_view name, const std::string& yaml);

// Makes `count` calls, several at a time and in order. `yaml` gives the request for each number.
template <typename Response, typename Request>
std::vector<Response> CallEach(Testbed& testbed, int count,
                               absl::FunctionRef<std::string(int)> yaml) {
  std::vector<Request> requests;
  requests.reserve(count);
  for (int number = 0; number < count; ++number) requests.push_back(Make<Request>(yaml(number)));
  return Client::Pipelined(testbed.grpc_address(), kConnections)
      ->CallAll<Response>(requests)
      .responses;
}

// Runs a short task in a cluster of its own every few milliseconds, and notes how long each call
// takes.
class Bystander {
 public:
  explicit Bystander(Testbed& testbed);

  // Returns the milliseconds of the calls since the last time, once the one in progress has ended.
  Samples Take();

 private:
  Mutex mutex_;
  Samples millis_ ABSL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

// What one operation cost at one size.
struct Cost {
  Samples millis;
  double stall_millis = 0;  // The bystander's slowest call meanwhile.
};
using Costs = std::map<std::string, Cost>;  // By the operation and its wire.

// A busy server, with a bystander. Its default cluster has `hosts` instances, and the operations
// work with `tasks` tasks or jobs.
struct Scene {
  Scene(const Plan& plan, int hosts, int tasks);

  std::unique_ptr<Message> Call(absl::string_view method, const std::string& yaml) {
    return bench::Call(testbed.client(), method, yaml);
  }
  // Runs `operation`, which returns its own time, and adds to `costs`.
  void Measure(const std::string& name, absl::FunctionRef<absl::Duration()> operation);
  // The same for an operation whose whole time counts.
  void Time(const std::string& name, absl::FunctionRef<void()> operation);
  void AwaitRunning(int count);

  const int hosts;
  const int tasks;
  Testbed testbed;
  Bystander bystander{testbed};
  Costs costs;
};

// Creates the job queue `main` on the default cluster, and the job definition `work`.
void AddJobQueue(Client& client);

// Runs the operations that change much at once, and leaves the scene full of tasks and history.
void RunLargeOperations(Scene& scene);

}  // namespace berth::bench
