#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "scheduler/jobs/attempt_controller.h"
#include "scheduler/jobs/fair_share.h"
#include "scheduler/placement/queue/placement_request.h"
#include "scheduler/scaling/scaler.h"

namespace berth {

// One of the compute environments where a job class can run, with the class's request for room
// there.
struct TargetEnvironment {
  struct Settings {
    bool operator==(const Settings&) const = default;

    std::string environment;
    std::string cluster;
    bool enabled = false;
    bool too_small = false;  // One job of the class needs more than maxvCpus.
    int32_t priority = 0;    // The priority of the job queue.
  };

  bool open() const { return settings.enabled && !settings.too_small; }

  Settings settings;
  PlacementRequest request;
  bool posted = false;
  int64_t unserved = 0;  // Elements for which the last scaling plan found no machine.
};

// The RUNNABLE jobs that have the same queue, share and needs. They are interchangeable for
// placement, so only the first of them is ever a candidate.
struct JobClass {
  struct Entry {
    const Job* job = nullptr;
    int32_t elements = 0;
  };

  const Job& first() const { return *jobs.begin()->second.job; }
  QueuePosition PositionOf(const Job& job) const;

  TargetEnvironment* PostedIn(const std::string& cluster);

  std::shared_ptr<const JobNeeds> needs;
  absl::btree_map<std::pair<int32_t, uint64_t>, Entry> jobs;  // By negated priority and ordinal.
  int64_t elements = 0;
  int32_t priority = 0;   // The priority of its queue.
  int64_t rank = 0;       // The fair-share rank of its share.
  bool reserved = false;  // computeReservation keeps the remaining CPU for other shares.
  std::vector<TargetEnvironment> targets;
};

// Keeps one placement request for each job class in the wait list of each of its clusters. There
// the request is ordered, parked and given reserved room just like a waiting task. The cost of
// placement therefore grows with the number of classes, and not with the number of jobs.
class JobClasses {
 public:
  // The queue, the share and the encoded needs.
  using Key = std::tuple<absl::string_view, absl::string_view, absl::string_view>;

  JobClasses(Transaction& transaction, Placers& placers, Scaler& scaler,
             AttemptController& attempts, Random& random)
      : transaction_(transaction),
        state_(transaction.state()),
        placers_(placers),
        scaler_(scaler),
        attempts_(attempts),
        random_(random) {
    transaction.changes().job_setup.Connect(this, &JobClasses::OnSetupChanged);
    transaction.changes().job.Connect(this, &JobClasses::OnJobChanged);
    transaction.changes().job_status.Connect(this, &JobClasses::OnStatusChanged);
  }

  // Fails only if a stored job's constraints are not valid.
  absl::Status Start();

  auto& all() { return classes_; }
  // Visits the classes of a queue, or of one of its shares.
  void ForEachClass(const std::string& queue, const std::string* share,
                    absl::FunctionRef<void(JobClass&)> visit);
  // Visits the classes that wait for room in the cluster.
  void ForEachPostedIn(const std::string& cluster,
                       absl::FunctionRef<void(JobClass&, TargetEnvironment&)> visit);
  // Returns null if no job with these needs is RUNNABLE.
  JobClass* Find(const JobNeeds& needs);

  // Starts the first element of the class. This destroys the class if that was its last element.
  void Accept(const JobClass& job_class, const TargetEnvironment& target,
              std::vector<Placement> placements);

  // The order of shares depends on whether a new class can run at all, which is known only after
  // placement has tried it. RankAgain ranks the shares of the queues for which that is so.
  bool has_untried() const { return !untried_.empty(); }
  void RankAgain(int32_t& budget);
  // Returns whether any of the queue's clusters has yet to try work that may fit.
  bool AwaitsPlacement(const JobQueue& queue) const;

  void OnSetupChanged();
  void OnJobChanged(const Job& job);
  void OnStatusChanged(const Job& job, int32_t index, JobStatus before);

 private:
  static Key KeyOf(const JobNeeds& needs);

  void Count(const Job& job);
  void Rebalance(const JobQueue& queue, const std::string& share);
  std::vector<TargetEnvironment::Settings> SettingsFor(const JobNeeds& needs) const;
  void BuildTargets(JobClass& job_class);
  bool LacksBars(const JobClass& job_class) const;
  std::vector<InstanceId> FailedHostsOfNext(const JobClass& job_class) const;
  void Refresh(JobClass& job_class);
  bool YieldsToEarlier(const JobClass& job_class, const TargetEnvironment& target);
  bool CanRun(const std::string& queue, const std::string& share);
  bool IsReserved(const JobClass& job_class) const;
  void Post(JobClass& job_class);
  void Withdraw(JobClass& job_class);

  Transaction& transaction_;
  const State& state_;
  Placers& placers_;
  Scaler& scaler_;
  AttemptController& attempts_;
  Random& random_;
  std::map<Key, JobClass> classes_;
  std::set<std::string> untried_;                 // Fair-share queues with new classes.
  std::vector<std::string> yielding_;             // The clusters that wait in YieldsToEarlier.
  ByName<FairShare> fair_shares_;                 // By queue.
  std::set<std::string, std::less<>> reserving_;  // Queues whose unreserved CPU is all in use.
};

}  // namespace berth
