#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "berth/v1/account.pb.h"
#include "berth/v1/capacity_provider.pb.h"
#include "berth/v1/cluster.pb.h"
#include "berth/v1/compute_environment.pb.h"
#include "berth/v1/container_instance.pb.h"
#include "berth/v1/endpoints.pb.h"
#include "berth/v1/explanation.pb.h"
#include "berth/v1/instance_group.pb.h"
#include "berth/v1/job.pb.h"
#include "berth/v1/job_definition.pb.h"
#include "berth/v1/job_queue.pb.h"
#include "berth/v1/service.pb.h"
#include "berth/v1/service_deployment.pb.h"
#include "berth/v1/streams.pb.h"
#include "berth/v1/task.pb.h"
#include "berth/v1/task_definition.pb.h"
#include "server/engine/engine.h"
#include "server/modules/discovery/discovery_pages.h"
#include "server/modules/discovery/endpoint_directory.h"
#include "tests/engine/world/cloud.h"
#include "tests/engine/world/host.h"
#include "tests/support/memory_store.h"
#include "tests/support/requests.h"
#include "tests/support/test_engine.h"

namespace berth {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::UnorderedElementsAre;

using Ids = std::vector<std::string>;

// The real engine on a fake clock and a fake disk, with scripted hosts. Requests are written as the
// inside of a YAML map. Each action runs until nothing more can happen without time passing. When
// the world ends, it checks that nothing is booked twice and that the indexes match the records.
class World : private HistoryLoader {
 public:
  using Answer = std::optional<absl::StatusOr<MessagePtr>>;

  explicit World(const std::string& config = "", uint64_t seed = 1);
  ~World() override;

  // Fails the test if the call does.
  template <typename Response>
  Response Call(const std::string& request = "") {
    Response response;
    CallInto(request, response);
    return response;
  }

  absl::Status Try(const std::string& method, const std::string& request, Wire wire = Wire::kGrpc);

  // Only queues the call. Its answer is filled in when there is one.
  std::shared_ptr<Answer> Submit(const std::string& method, const std::string& request,
                                 Wire wire = Wire::kGrpc);

  Host& AddHost(const HostSpec& spec = kS);
  std::deque<Host>& hosts() { return hosts_; }
  Host& HostOf(const std::string& task);

  // Registers a definition with one container, "app". Returns "family:revision".
  std::string Define(const std::string& family, const std::string& container = "memory: 512",
                     const std::string& task = "");
  // The ids of the tasks that were created.
  Ids Run(const std::string& definition, const std::string& more = "");
  v1::Failure Refused(const std::string& definition, const std::string& more = "");
  void Stop(const std::string& task);
  v1::Task Describe(const std::string& task);
  std::string StatusOf(const std::string& task) { return Describe(task).last_status(); }
  v1::Explanation Explain(const std::string& id);
  v1::ContainerInstance Describe(const Host& host);
  // Follows ListTasks to its last page.
  Ids List(const std::string& request = "");

  absl::Time now() const { return now_; }
  void After(absl::Duration delay, std::function<void()> action);
  void Advance(absl::Duration duration);
  // Steps the server's wall clock. now() stays the true time.
  void StepClock(absl::Duration by);
  SystemTime clocks() const { return ClocksAt(now_, clock_step_); }
  void Settle();

  // Kills the server, which loses what it had not synced, and starts it again after `downtime`.
  void Restart(absl::Duration downtime = absl::ZeroDuration(), bool hosts_return = true);

  // One turn of the engine, with no sync.
  void Turn();
  void Deliver(StreamEvent event);
  // As on the engine's thread, a heartbeat is served at once, and causes no turn.
  void DeliverHeartbeat(StreamEvent event);
  void Deliver(DriverResult result);
  // At once, or at the end of a Restart.
  void ConnectWhenUp(Host& host);
  // Changes when the server is killed.
  int epoch() const { return epoch_; }
  const GroupSpec& SpecOf(const std::string& group) const;
  void CheckInvariants();

  const State& state() const { return engine_->state(); }
  Engine& engine() { return *engine_; }
  // A change takes effect at the next Restart.
  TestSettings& settings() { return settings_; }
  Scheduler& scheduler() { return engine_->call().scheduler; }
  std::shared_ptr<const discovery::EndpointSnapshot> endpoints() const {
    return engine_->Get<discovery::EndpointDirectory>().snapshot();
  }

  discovery::DiscoveryPages& discovery_pages() const { return *discovery_pages_; }

  MemoryStore disk;
  Cloud cloud{*this};
  bool disk_syncs = true;
  bool disk_reads = true;  // While it is false, the history that is not cached stays unread.
  // Runs after every turn, for a test to check what must always hold.
  std::function<void()> always;

 private:
  void Load(MissedReads reads, absl::AnyInvocable<void(bool)> then) override;
  void Open();
  void CallInto(const std::string& request, google::protobuf::Message& response);
  bool RunDueTimers();

  TestSettings settings_;
  Random seeds_;
  absl::Time now_ = absl::FromUnixSeconds(1'800'000'000);
  absl::Duration clock_step_;
  std::unique_ptr<Engine> engine_;
  mutable std::optional<discovery::DiscoveryPages> discovery_pages_;
  int epoch_ = 0;
  std::deque<Host> hosts_;
  std::vector<Host*> dialling_;
  std::vector<absl::AnyInvocable<void()>> inbox_;
  std::vector<absl::AnyInvocable<void()>> loads_;
  std::multimap<absl::Time, std::function<void()>> timers_;
};

}  // namespace berth
