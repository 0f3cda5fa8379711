#include "server/modules/overview/module.h"

#include <algorithm>
#include <tuple>

#include "base/status.h"
#include "berth/v1/overview.pb.h"
#include "model/job_spec.h"
#include "scheduler/scheduler.h"
#include "server/engine/registry.h"
#include "server/lookup/lookup.h"
#include "server/modules/batch/batch_lookup.h"
#include "server/modules/services/service_state.h"
#include "server/rpc/caller.h"
#include "server/rpc/page.h"
#include "server/rpc/timestamps.h"

namespace berth::overview {
namespace {

constexpr int kMaxSurveyedServices = 500;
constexpr size_t kMaxSurveyedDrains = 50;
constexpr size_t kMaxSurveyedJobGroups = 50;
constexpr int kMaxSurveyedJobsPerQueue = 2000;

// Keeps only the `count` items with the lowest keys, in sorted order.
template <typename Item, typename Key>
void KeepFirst(std::vector<Item>& items, size_t count, Key key) {
  count = std::min(count, items.size());
  std::partial_sort(items.begin(), items.begin() + static_cast<ptrdiff_t>(count), items.end(),
                    [&](const Item& left, const Item& right) { return key(left) < key(right); });
  items.resize(count);
}

void SurveyServices(const Call& call, const Cluster& cluster, v1::SurveyClusterResponse& out) {
  for (const bool steady : {false, true}) {
    for (const auto& [name, service] : cluster.services) {
      if (out.services_size() == kMaxSurveyedServices) return;
      if (!service->active()) continue;
      const ServiceTasks& tasks = call.scheduler.service_tracker().Of(*service);
      const services::ServiceState state = services::StateOf(tasks);
      if ((state == services::ServiceState::kSteady) != steady) continue;
      const Deployment& primary = service->primary();
      v1::ServiceProgress& shown = *out.add_services();
      shown.set_name(name);
      shown.set_daemon(service->daemon());
      shown.set_state(services::NameOfState(state));
      shown.set_task_definition(primary.document().task_definition());
      shown.set_desired(tasks.desired());
      shown.set_ready(tasks.ready());
      shown.set_updated(tasks.CountsOf(primary.id()).running);
      SetTime(absl::FromUnixMicros(primary.created_at()), *shown.mutable_deployed_at());
    }
  }
}

void SurveyDrains(const Cluster& cluster, v1::SurveyClusterResponse& out) {
  std::vector<const Instance*> draining;
  draining.reserve(cluster.draining.size());
  for (const auto& [ordinal, instance] : cluster.draining) draining.push_back(instance);
  KeepFirst(draining, kMaxSurveyedDrains, [](const Instance* instance) {
    return std::pair(instance->drain->started_at, instance->ordinal);
  });
  for (const Instance* instance : draining) {
    v1::DrainProgress& shown = *out.add_drains();
    shown.set_instance_id(instance->id.ToString());
    shown.set_host(instance->host_id);
    shown.set_tasks(static_cast<int32_t>(instance->tasks.size()));
    SetTime(instance->drain->started_at, *shown.mutable_started_at());
  }
}

// Returns whether a queue feeds the cluster, and feeds no cluster that the caller cannot see.
bool ShowsQueue(const Call& call, const JobQueue& queue, const Cluster& cluster) {
  bool feeds = false;
  for (const v1::ComputeEnvironmentOrder& entry : queue.document().compute_environment_order()) {
    const std::string& name =
        call.state.jobs().FindEnvironment(entry.compute_environment())->cluster();
    if (!call.caller->CanAccess(name)) return false;
    feeds |= name == cluster.name();
  }
  return feeds;
}

struct JobGroup {
  const Job* oldest = nullptr;
  int64_t count = 0;
};

void GroupRunnable(const JobQueue& queue, std::vector<JobGroup>& groups) {
  absl::flat_hash_map<const JobNeeds*, size_t> places;
  int seen = 0;
  for (const auto& [since, ordinal] : queue.runnable) {
    if (++seen > kMaxSurveyedJobsPerQueue) return;
    const Job& job = *queue.JobAfter(ordinal - 1);
    const auto [place, fresh] = places.emplace(job.needs.get(), groups.size());
    if (fresh) groups.push_back({&job});
    groups[place->second].count += job.Count(JobStatus::kRunnable);
  }
}

void SurveyJobs(const Call& call, const Cluster& cluster, v1::SurveyClusterResponse& out) {
  std::vector<JobGroup> groups;
  for (const auto& [name, queue] : call.state.jobs().queues()) {
    if (!batch::CallerCanSee(call, queue)) continue;
    if (!ShowsQueue(call, queue, cluster)) continue;
    out.add_job_queues(name);
    out.set_runnable_jobs(out.runnable_jobs() + queue.load.elements[JobStatus::kRunnable]);
    GroupRunnable(queue, groups);
  }
  KeepFirst(groups, kMaxSurveyedJobGroups, [](const JobGroup& group) {
    return std::pair(group.oldest->runnable_at, group.oldest->ordinal);
  });
  for (const auto& [oldest, count] : groups) {
    v1::WaitingJobs& shown = *out.add_waiting_jobs();
    shown.set_job_queue(oldest->needs->record.queue());
    shown.set_count(count);
    shown.set_oldest_job_id(oldest->RefTo(oldest->FirstRunnable()).ToString());
    shown.set_oldest_job_name(JobSpec::Of(call.state.jobs(), *oldest).request().job_name());
    shown.set_oldest_seconds(absl::ToDoubleSeconds(call.now() - oldest->runnable_at));
  }
}

const char* ConditionOf(const Instance& instance) {
  if (!instance.connected || instance.silent) return instance.lost() ? "LOST" : "AWAY";
  if (instance.drain) return instance.drain->completed() ? "DRAINED" : "DRAINING";
  if (instance.cordoned) return "CORDONED";
  if (instance.impaired()) return "SET_ASIDE";
  if (instance.short_of_disk()) return "DISK_FULL";
  if (instance.GpusInService() < std::ssize(instance.gpus)) return "GPU_FAILED";
  return instance.gated || !instance.IsAccountedFor() ? "HELD" : "ACTIVE";
}

void AddToKind(const Instance& instance, v1::InstanceKind& kind) {
  const Resources& used = instance.usage.resources;
  kind.add_ids(instance.id.ToString());
  kind.add_hosts(instance.host_id);
  kind.add_states(ConditionOf(instance));
  kind.add_tasks(static_cast<int32_t>(instance.tasks.size()));
  kind.add_used_cpu(used.cpu());
  kind.add_used_memory_mib(used.memory_mib());
  kind.add_used_gpus(static_cast<double>(used.gpu_milli()) / kWholeGpu);
  kind.add_used_enis(used.enis());
}

}  // namespace

absl::Status SurveyCluster(Call& call, const v1::SurveyClusterRequest& request,
                           v1::SurveyClusterResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  SurveyServices(call, *cluster, response);
  SurveyDrains(*cluster, response);
  SurveyJobs(call, *cluster, response);
  response.set_failed_gpus(cluster->totals.failed_gpus);
  return absl::OkStatus();
}

absl::Status MapFleet(Call& call, const v1::MapFleetRequest& request,
                      v1::MapFleetResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  ASSIGN_OR_RETURN(Page page, Page::For("fleet-map", request));
  using Text = absl::string_view;
  absl::flat_hash_map<std::tuple<Text, Text, Text, Resources>, v1::InstanceKind*> kinds;
  const auto& instances = cluster->instances;
  for (auto it = instances.upper_bound(ReadBigEndian(page.after()));
       it != instances.end() && page.Admit(BigEndian(it->first), /*matches=*/true); ++it) {
    const Instance& instance = *it->second;
    const Text type = instance.attributes->Find("ecs.instance-type").value_or("");
    const auto gpus = static_cast<int32_t>(instance.gpus.size());
    // A failed GPU does not make its instance another kind.
    Resources size = instance.capacity;
    size[Resource::kGpu] = gpus * kWholeGpu;
    v1::InstanceKind*& kind = kinds[{instance.facts->zone, type, instance.provider, size}];
    if (kind == nullptr) {
      kind = response.add_kinds();
      kind->set_zone(instance.facts->zone);
      kind->set_type(std::string(type));
      kind->set_capacity_provider(instance.provider);
      WriteScalarResources(size, *kind);
      kind->set_gpus(gpus);
    }
    AddToKind(instance, *kind);
  }
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

void Register(Registry& registry) {
  registry.AddMethod<SurveyCluster>(rules::kView);
  registry.AddMethod<MapFleet>(rules::kView);
}

}  // namespace berth::overview
