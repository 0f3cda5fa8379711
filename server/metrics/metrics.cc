#include "server/metrics/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "base/check.h"
#include "base/mutex.h"
#include "model/state_tables.h"
#include "server/logs/log_service.h"
#include "server/metrics/gauge_set.h"
#include "server/metrics/usage_metrics.h"
#include "server/modules/batch/module.h"
#include "server/modules/capacity/group_view.h"
#include "server/modules/clusters/module.h"
#include "storage/archive.h"

namespace berth {
namespace {

using prometheus::Family;
using prometheus::Labels;

const prometheus::Histogram::BucketBoundaries& Buckets() {
  static const auto& seconds = *new prometheus::Histogram::BucketBoundaries{
      0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 10, 60, 600};
  return seconds;
}

void AddServiceGauges(const v1::SummarizeClusterResponse& summary, GaugeSet& set) {
  const std::string& name = summary.cluster_name();
  for (const auto& [state, count] : {std::pair("steady", summary.steady_services()),
                                     std::pair("degraded", summary.degraded_services()),
                                     std::pair("flapping", summary.flapping_services()),
                                     std::pair("deploying", summary.deploying_services()),
                                     std::pair("failed", summary.failed_services())}) {
    set.Set("berth_services", "Active services, by state.", {{"cluster", name}, {"state", state}},
            count);
  }
  const Labels labels{{"cluster", name}};
  set.Set("berth_missing_daemons", "Daemon tasks that should be ready and are not.", labels,
          summary.missing_daemons());
  set.Set("berth_draining_instances", "Instances whose drain has not completed.", labels,
          summary.draining_instances());
  set.Set("berth_oldest_drain_seconds", "How long the oldest of those drains has taken.", labels,
          summary.oldest_drain_seconds());
  set.Set("berth_replacements_held",
          "1 while so many instances are away that their tasks are not replaced.", labels,
          summary.replacements_held() ? 1 : 0);
}

void AddCluster(const Gauges::OfCluster& cluster, GaugeSet& set) {
  const v1::SummarizeClusterResponse& summary = cluster.summary;
  const std::string& name = summary.cluster_name();
  for (const auto& [state, count] : {std::pair("connected", summary.connected_instances()),
                                     std::pair("disconnected", summary.disconnected_instances()),
                                     std::pair("lost", summary.lost_instances())}) {
    set.Set("berth_instances", "Registered instances, by the state of their agent.",
            {{"cluster", name}, {"state", state}}, count);
  }
  for (const auto& [state, count] : {std::pair("provisioning", summary.provisioning_tasks()),
                                     std::pair("pending", summary.pending_tasks()),
                                     std::pair("running", summary.running_tasks()),
                                     std::pair("stopping", summary.stopping_tasks())}) {
    set.Set("berth_tasks", "Tasks that have not stopped, by state.",
            {{"cluster", name}, {"state", state}}, count);
  }
  set.Set("berth_unreachable_tasks", "Tasks on lost instances.", {{"cluster", name}},
          summary.unreachable_tasks());
  set.Set("berth_instances_short_of_disk", "Instances that take no new work for lack of disk.",
          {{"cluster", name}}, summary.instances_short_of_disk());
  set.Set("berth_instances_set_aside",
          "Instances that take no new work because starts fail there, or their engine hangs.",
          {{"cluster", name}}, summary.instances_set_aside());
  set.Set("berth_unknown_tasks", "Tasks that hosts run and the store does not know.",
          {{"cluster", name}}, summary.unknown_tasks());
  set.Set("berth_held_work",
          "Jobs and tasks that are held after a restore, because they may have run already.",
          {{"cluster", name}}, summary.held_work());
  set.Set("berth_unaccounted_instances", "Instances that have yet to say what they run.",
          {{"cluster", name}}, summary.unaccounted_instances());
  set.Set("berth_failed_gpus", "GPUs that are out of service.", {{"cluster", name}},
          cluster.failed_gpus);
  for (const v1::ResourceUse& use : summary.resources()) {
    const Labels labels{{"cluster", name}, {"resource", absl::AsciiStrToLower(use.name())}};
    const std::string units = ": CPU units, MiB of memory, GPUs or ENI slots.";
    set.Set("berth_resource_used", "What tasks hold" + units, labels, use.used());
    set.Set("berth_resource_free", "What registered instances have left" + units, labels,
            std::max(use.registered() - use.used(), 0.0));
  }
  AddServiceGauges(summary, set);
  double oldest_seconds = 0;
  for (const v1::WaitingTasks& waiting : summary.waiting()) {
    set.Set("berth_waiting_tasks", "Tasks that wait for room, by verdict and cause.",
            {{"cluster", name}, {"verdict", waiting.verdict()}, {"cause", waiting.cause()}},
            waiting.count());
    oldest_seconds = std::max(oldest_seconds, waiting.oldest_seconds());
  }
  set.Set("berth_oldest_waiting_task_seconds", "How long the oldest waiting task has waited.",
          {{"cluster", name}}, oldest_seconds);
}

void AddGroup(const v1::InstanceGroup& group, GaugeSet& set) {
  const Labels labels{{"group", group.name()}};
  set.Set("berth_group_target_size", "The size that an instance group is heading for.", labels,
          group.target());
  set.Set("berth_group_min_size", "The fewest machines that it keeps.", labels, group.min());
  set.Set("berth_group_max_size", "The most machines that it may have.", labels, group.max());
  for (const auto& [state, count] :
       {std::pair("busy", &v1::MachinePool::busy), std::pair("idle", &v1::MachinePool::idle),
        std::pair("coming", &v1::MachinePool::coming),
        std::pair("leaving", &v1::MachinePool::leaving),
        std::pair("unavailable", &v1::MachinePool::unavailable)}) {
    int32_t machines = 0;
    for (const v1::MachinePool& pool : group.pools()) machines += (pool.*count)();
    set.Set("berth_group_machines", "Its machines, by state.",
            {{"group", group.name()}, {"state", state}}, machines);
  }
  int32_t rounds = 0;
  for (const v1::LaunchFailure& failure : group.launch_failures()) {
    rounds = std::max(rounds, failure.rounds());
  }
  set.Set("berth_group_failing_launches", "Rounds of launches that have failed in a row.", labels,
          rounds);
  set.Set("berth_group_driver_failing",
          "1 if its driver's latest list, terminate or protect failed.", labels,
          group.driver_failure().empty() ? 0 : 1);
  set.Set("berth_group_stray_machines", "Machines that its driver lists, and Berth did not launch.",
          labels, group.stray_count());
  for (const v1::MachinePool& pool : group.pools()) {
    if (pool.cluster().empty()) continue;
    set.Set("berth_capacity_provider_reservation",
            "ECS's CapacityProviderReservation: machines needed, as a percentage of those present.",
            {{"provider", pool.capacity_provider()},
             {"cluster", pool.cluster()},
             {"group", group.name()}},
            pool.reservation());
  }
}

void AddShare(const std::string& queue, const v1::ShareUsage& share, GaugeSet& set) {
  const auto with = [&](const char* label, const char* value) {
    return Labels{{"queue", queue}, {"share", share.share_identifier()}, {label, value}};
  };
  for (const auto& [state, count] :
       {std::pair("runnable", share.runnable()), std::pair("running", share.running())}) {
    set.Set("berth_share_jobs", "A share's jobs that await room, and that have it.",
            with("state", state), static_cast<double>(count));
  }
  for (const auto& [resource, used, recent] :
       {std::tuple("vcpu", share.vcpus(), share.recent_vcpus()),
        std::tuple("gpu", share.gpus(), share.recent_gpus())}) {
    set.Set("berth_share_used", "The vCPUs or GPUs that a share's jobs hold.",
            with("resource", resource), used);
    set.Set("berth_share_recently_used", "The same, averaged over its policy's decay time.",
            with("resource", resource), recent);
  }
}

void AddQueue(const v1::JobQueueSummary& queue, GaugeSet& set) {
  const std::string& name = queue.job_queue_name();
  for (const auto& [state, count] :
       {std::pair("pending", queue.pending()), std::pair("runnable", queue.runnable()),
        std::pair("starting", queue.starting()), std::pair("running", queue.running())}) {
    set.Set("berth_queue_jobs", "Unfinished jobs, by state. An array counts as its children.",
            {{"queue", name}, {"state", state}}, static_cast<double>(count));
  }
  set.Set("berth_queue_oldest_job_seconds", "The longest that any job has now been runnable.",
          {{"queue", name}}, queue.oldest_runnable_seconds());
  for (int i = 0; i < std::min(queue.shares_size(), Gauges::kMaxShares); ++i)
    AddShare(name, queue.shares(i), set);
}

void AddLogs(const Gauges& gauges, GaugeSet& set) {
  set.Set("berth_log_stored_bytes", "Containers' output in the log store, after compression.", {},
          static_cast<double>(gauges.logs.stored_bytes));
  set.Set("berth_log_store_failing", "1 while the log store cannot be opened, written or trimmed.",
          {}, gauges.logs.is_failing ? 1 : 0);
  set.Count("berth_log_received_bytes_total", "Output that has been stored, before compression.",
            gauges.logs.received_bytes);
  set.Count("berth_log_evicted_bytes_total",
            "Output that a size cap has removed, after compression.", gauges.logs.evicted_bytes);
  set.Count("berth_log_gaps_total", "Places where a host has lost output before it was stored.",
            gauges.logs.gaps);
}

void AddState(const Gauges& gauges, GaugeSet& set) {
  set.Set("berth_commit_backlog_bytes", "Changes that are not yet on disk.", {},
          static_cast<double>(gauges.backlog_bytes));
  set.Set("berth_clock_offset_seconds",
          "How far the server's time is ahead of the system clock. It is negative when behind.", {},
          absl::ToDoubleSeconds(gauges.clock_offset));
  set.Set("berth_history_bytes", "Stopped tasks on disk, before compression.", {},
          static_cast<double>(gauges.history_bytes));
  set.Count("berth_history_damaged_records_total",
            "Damaged records of the history that were left out. The log names each.",
            gauges.damaged_history_records);
  set.Set("berth_last_backup_timestamp_seconds",
          "When the newest completed backup was taken; 0 if none was.", {},
          static_cast<double>(absl::ToUnixSeconds(gauges.last_backup_at)));
  set.Set("berth_restore_hold", "1 while nothing is scheduled after a restore.", {},
          gauges.holding ? 1 : 0);
  set.Set("berth_clusters_without_metrics", "Clusters beyond the limit of those with series.", {},
          static_cast<double>(gauges.clusters_left_out));
  AddLogs(gauges, set);
  gauges.health.AddTo(set);
  for (const Gauges::OfCluster& cluster : gauges.clusters) AddCluster(cluster, set);
  for (const v1::InstanceGroup& group : gauges.groups) AddGroup(group, set);
  AddUsageGauges(gauges.usage, set);
  for (int i = 0; i < std::min(gauges.queues.job_queues_size(), Gauges::kMaxQueues); ++i) {
    AddQueue(gauges.queues.job_queues(i), set);
  }
}

class PrometheusMetrics final : public Metrics {
 public:
  explicit PrometheusMetrics(const MethodTable& methods) {
    auto& durations = Histograms("berth_request_duration_seconds",
                                 "From a request's arrival to its durable reply.");
    for (const Method& method : methods.methods()) {
      request_durations_[&method] =
          &durations.Add({{"method", method.descriptor->name()}}, Buckets());
    }
  }

  void CountRequest(const Method* method, Wire wire, absl::StatusCode code) override {
    const MutexLock lock(mutex_);
    prometheus::Counter*& counter = request_counters_[{method, wire, code}];
    if (counter == nullptr) {
      counter = &requests_.Add({{"method", method ? method->descriptor->name() : "unknown"},
                                {"wire", wire == Wire::kGrpc ? "grpc" : "aws"},
                                {"code", absl::StatusCodeToString(code)}});
    }
    counter->Increment();
  }

  void ObserveRequest(const Method& method, absl::Duration took) override {
    request_durations_.at(&method)->Observe(absl::ToDoubleSeconds(took));
  }

  void ObserveCommit(absl::Duration took) override {
    commits_.Observe(absl::ToDoubleSeconds(took));
  }

  void ObserveTurn(absl::Duration took) override { turns_.Observe(absl::ToDoubleSeconds(took)); }

  void Follow(Transaction& transaction) override {
    transaction.changes().task.Connect(
        [this, &transaction](const Task& task, std::optional<TaskLifecycle> before) {
          OnTaskChanged(task, before, transaction.clock_offset());
        });
  }

  void OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before,
                     absl::Duration clock_offset) {
    if (task.status == TaskStatus::kStopped) {
      prometheus::Counter*& counter = stop_counters_[task.stop_cause.code()];
      if (counter == nullptr)
        counter = &stops_.Add({{"code", std::string(NameOf(task.stop_cause.code()))}});
      counter->Increment();
    } else if (task.placement && (!before || before->status == TaskStatus::kProvisioning)) {
      placements_.Observe(absl::ToDoubleSeconds(absl::Now() + clock_offset - task.created_at));
    }
  }

  std::string Render(const std::optional<Gauges>& gauges) const override {
    GaugeSet set;
    set.Set("berth_build_info", "The server's version.", {{"version", BERTH_VERSION}}, 1);
    if (gauges) AddState(*gauges, set);
    const prometheus::TextSerializer serializer;
    return serializer.Serialize(registry_.Collect()) + serializer.Serialize(set.Collect());
  }

 private:
  Family<prometheus::Histogram>& Histograms(const std::string& name, const std::string& help) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry_);
  }

  Family<prometheus::Counter>& Counters(const std::string& name, const std::string& help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry_);
  }

  prometheus::Registry registry_;
  Family<prometheus::Counter>& requests_ =
      Counters("berth_requests_total", "API requests, by method, wire and gRPC status code.");
  Family<prometheus::Counter>& stops_ =
      Counters("berth_tasks_stopped_total", "Tasks that have stopped, by stop code.");
  prometheus::Histogram& commits_ =
      Histograms("berth_commit_duration_seconds", "One synced write to the store.")
          .Add({}, Buckets());
  prometheus::Histogram& turns_ = Histograms("berth_turn_duration_seconds",
                                             "One turn of the engine, for which every call waits.")
                                      .Add({}, Buckets());
  prometheus::Histogram& placements_ =
      Histograms("berth_placement_duration_seconds",
                 "From a task's acceptance to its placement, with any wait for room.")
          .Add({}, Buckets());
  absl::flat_hash_map<const Method*, prometheus::Histogram*> request_durations_;
  // Only the engine's thread uses this.
  absl::flat_hash_map<StopCode, prometheus::Counter*> stop_counters_;
  Mutex mutex_;
  absl::flat_hash_map<std::tuple<const Method*, Wire, absl::StatusCode>, prometheus::Counter*>
      request_counters_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

bool Gauges::TakeNext(Call& call, size_t backlog) {
  const State& state = call.state;
  for (auto next = state.clusters().upper_bound(last_cluster); next != state.clusters().end();
       ++next) {
    const Cluster& cluster = *next->second;
    last_cluster = cluster.name();
    if (!cluster.record.active()) continue;
    if (clusters.size() == kMaxClusters) {
      ++clusters_left_out;
      continue;
    }
    v1::SummarizeClusterRequest request;
    request.set_cluster(cluster.name());
    OfCluster& figures = clusters.emplace_back();
    figures.failed_gpus = cluster.totals.failed_gpus;
    health.TakeServices(call, cluster);
    BERTH_CHECK(clusters::SummarizeCluster(call, request, figures.summary).ok());
    return true;
  }
  if (const auto next = state.groups().upper_bound(last_group); next != state.groups().end()) {
    last_group = next->first;
    if (capacity::IsVisible(next->second))
      capacity::ShowGroup(call, next->second, groups.emplace_back());
    return true;
  }

  BERTH_CHECK(batch::SummarizeJobQueues(call, {}, queues).ok());
  backlog_bytes = backlog;
  history_bytes = call.archive.Of(kStoppedTaskTable).bytes();
  damaged_history_records = call.archive.damaged_records();
  last_backup_at = absl::FromUnixMicros(state.meta().last_backup_at());
  clock_offset = call.transaction.clock_offset();
  holding = state.scheduling_paused();
  return false;
}

void Gauges::TakeLogs(const LogService& service) {
  const LogStore::Figures& figures = service.figures();
  logs = {figures.stored_bytes, figures.received_bytes, figures.evicted_bytes, figures.gaps,
          service.is_failing()};
}

std::string ReplicaGauges::Render() const {
  GaugeSet set;
  set.Set("berth_ha_leader", "With etcd, 1 on the server that leads.", {}, leading ? 1 : 0);
  set.Set("berth_ha_ready", "1 if this server leads, or can pass requests to the leader.", {},
          ready ? 1 : 0);
  set.Set("berth_ha_etcd_reachable", "1 if etcd answered this server's latest look at the log.", {},
          etcd_reachable ? 1 : 0);
  set.Set("berth_ha_commit", "The last commit that is on this server's disk.", {},
          static_cast<double>(commit));
  set.Set("berth_ha_commits_behind", "Commits in etcd that this server has yet to apply.", {},
          static_cast<double>(commits_behind));
  set.Count("berth_ha_leaderships_total", "Times that this server has become the leader.",
            leaderships);
  set.Count("berth_ha_checkpoints_total", "Checkpoints that this server has copied from a peer.",
            checkpoints);
  if (leading) {
    for (const char* role : {"LEADER", "FOLLOWER", "AWAY"}) {
      set.Set("berth_ha_servers", "Servers that have joined, by state. Only the leader has it.",
              {{"state", absl::AsciiStrToLower(role)}},
              static_cast<double>(
                  std::ranges::count(leading->servers, role, &v1::ServerStanding::role)));
    }
    set.Set("berth_ha_log_bytes", "The room that the log takes in etcd. Only the leader has it.",
            {}, static_cast<double>(leading->log_bytes));
    set.Set("berth_ha_log_limit_bytes", "The size of the log at which changes are refused.", {},
            static_cast<double>(leading->log_limit_bytes));
  }
  return prometheus::TextSerializer().Serialize(set.Collect());
}

std::unique_ptr<Metrics> Metrics::Create(const MethodTable& methods) {
  return std::make_unique<PrometheusMetrics>(methods);
}

}  // namespace berth
