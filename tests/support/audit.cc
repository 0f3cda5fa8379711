#include "tests/support/audit.h"

#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "berth/v1/job.pb.h"
#include "model/job_state.h"
#include "model/restore.h"
#include "protocol/reasons.h"
#include "scheduler/jobs/retry_rules.h"
#include "server/config/settings.h"
#include "storage/load_tables.h"
#include "tests/support/memory_store.h"

namespace berth {
namespace {

using absl::StrCat;

absl::Status Same(bool same, absl::string_view what, absl::string_view whose = "") {
  if (same) return absl::OkStatus();
  return absl::InternalError(StrCat("memory and disk differ on ", what, " ", whose));
}

absl::Status CheckInstances(const State& live, const State& rebuilt) {
  RETURN_IF_ERROR(Same(live.instances().size() == rebuilt.instances().size(), "the instances"));
  for (const auto& [id, instance] : live.instances()) {
    const Instance* twin = rebuilt.FindInstance(id);
    RETURN_IF_ERROR(Same(twin != nullptr, "the instance", instance->host_id));
    const Usage& one = instance->usage;
    const Usage& other = twin->usage;
    RETURN_IF_ERROR(Same(one.resources == other.resources &&
                             one.running_tasks == other.running_tasks &&
                             one.gpu_milli == other.gpu_milli && one.groups == other.groups &&
                             one.cohorts == other.cohorts && one.ports == other.ports &&
                             one.dynamic_ports == other.dynamic_ports &&
                             one.local_addresses.free() == other.local_addresses.free(),
                         "the usage of", instance->host_id));
  }
  return absl::OkStatus();
}

ResourceTotals UnavailableRoomIn(const Cluster& cluster) {
  ResourceTotals room;
  for (const auto& [ordinal, instance] : cluster.instances) {
    if (!instance->available()) room.Add(instance->capacity).Add(instance->usage.resources, -1);
  }
  return room;
}

absl::Status CheckClusters(const State& live, const State& rebuilt) {
  RETURN_IF_ERROR(Same(live.tasks().size() == rebuilt.tasks().size(), "the tasks"));
  for (const auto& [name, cluster] : live.clusters()) {
    const Cluster* other = rebuilt.FindCluster(name);
    // Connections are not stored.
    ClusterTotals totals = cluster->totals;
    totals.disconnected_instances += std::exchange(totals.connected_instances, 0);
    totals.silent_instances = 0;
    totals.instances_short_of_disk = 0;
    RETURN_IF_ERROR(Same(totals.unavailable == UnavailableRoomIn(*cluster),
                         "the unavailable room of cluster", name));
    totals.unavailable = ResourceTotals(totals.registered).Add(totals.used, -1);
    RETURN_IF_ERROR(Same(other != nullptr && totals == other->totals &&
                             cluster->cohorts == other->cohorts &&
                             cluster->wanted_tasks.size() == other->wanted_tasks.size() &&
                             cluster->stopping_tasks.size() == other->stopping_tasks.size(),
                         "the indexes of cluster", name));
  }
  for (const Subnet& subnet : live.subnets().all()) {
    RETURN_IF_ERROR(
        Same(subnet.addresses.free() == rebuilt.subnets().Find(subnet.id)->addresses.free(),
             "the addresses of subnet", subnet.id));
  }
  return absl::OkStatus();
}

absl::Status CheckMachines(const State& live, const State& rebuilt) {
  RETURN_IF_ERROR(Same(live.machines().size() == rebuilt.machines().size(), "the machines"));
  for (const auto& [id, machine] : live.machines()) {
    const Machine* other = rebuilt.FindMachine(id);
    RETURN_IF_ERROR(Same(other && machine.SerializeAsString() == other->SerializeAsString(),
                         "the machine", id));
  }
  return absl::OkStatus();
}

// What is derived is compared only as far as the records say it.
std::string Stored(const JobState& jobs, const Job& job) {
  std::string text = RecordOf(job).SerializeAsString();
  for (int32_t index = 0; index < job.size(); ++index) {
    const JobStatus status = job.StatusOf(index);
    text += HasEnded(status) ? NameOf(status)[0] : IsPlaced(status) ? 'p' : 'w';
    if (const JobRun* run = jobs.FindRun(job, index)) text += run->SerializeAsString();
  }
  return text;
}

absl::Status CheckLoad(const JobQueue& queue) {
  JobLoad load;
  for (const JobStatus status : kJobStatuses) {
    for (const auto& [ordinal, job] : queue.jobs[status]) {
      RETURN_IF_ERROR(Same(job->status() == status, "a job's status in queue", queue.name()));
      for (int32_t index = 0; index < job->size(); ++index)
        load.Count(*job->needs, job->StatusOf(index), 1);
    }
  }
  return Same(
      load.elements.values == queue.load.elements.values && load.resources == queue.load.resources,
      "the load of queue", queue.name());
}

absl::Status CheckJobs(const JobState& live, const JobState& rebuilt) {
  RETURN_IF_ERROR(Same(live.jobs().size() == rebuilt.jobs().size(), "the jobs"));
  RETURN_IF_ERROR(Same(live.dependents().size() == rebuilt.dependents().size(), "dependencies"));
  for (const auto& [id, job] : live.jobs()) {
    const Job* other = rebuilt.FindJob(id);
    if (other == nullptr || Stored(live, *job) != Stored(rebuilt, *other))
      return Same(false, "the job", id.ToString());
  }
  for (const auto& [name, queue] : live.queues()) RETURN_IF_ERROR(CheckLoad(queue));
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckBookings(const State& state) {
  std::map<std::string, int64_t> booked;
  absl::Status status;
  const auto book = [&](const std::string& what, int64_t amount, int64_t capacity) {
    if ((booked[what] += amount) > capacity) status = absl::InternalError(what + " is overbooked");
  };
  for (const auto& [id, task] : state.tasks()) {
    // A task of unknown outcome ended before a restore, and an adopted one may have its place.
    if (!task->holds_resources() || task->stop_cause.kind == StopCause::kOutcomeUnknown) continue;
    const Instance& host = *state.FindInstance(task->placement->instance);
    // A host that was rebuilt is two instances.
    const std::string name = StrCat(host.host_id, "/", host.ordinal);
    const Reservation& need = task->task_template->reservation;
    for (const Resource resource : kScalarResources) {
      book(StrCat(name, " ", InfoOf(resource).label), need.resources[resource],
           host.capacity[resource]);
    }
    for (const HostPort port : need.ports) book(name + " port " + PortName(port), 1, 1);
    for (const GpuGrant& gpu : task->placement->gpus)
      book(name + " " + gpu.gpu_id, gpu.milli, kWholeGpu);
    // The task may have ended since the backup, and the lost server have given its address to a
    // task of a host that has reported first.
    if (host.unaccounted && WasPlacedBeforeRestore(state, *task)) continue;
    if (const std::optional<Interface>& eni = task->placement->interface) {
      book((eni->host_local ? name + " " : "") + FormatIpv4(eni->address), 1, 1);
    }
  }
  return status;
}

absl::Status CheckIndexes(const State& live, const Settings& settings, const MemoryStore& disk) {
  State rebuilt(settings.subnets);
  TableSet tables(rebuilt);
  rebuilt.AddTables(tables);
  RETURN_IF_ERROR(LoadTables(disk, tables));
  RETURN_IF_ERROR(CheckInstances(live, rebuilt));
  RETURN_IF_ERROR(CheckClusters(live, rebuilt));
  RETURN_IF_ERROR(CheckMachines(live, rebuilt));
  return CheckJobs(live.jobs(), rebuilt.jobs());
}

absl::Status CheckJobOrder(const std::string& id,
                           const std::function<v1::JobDetail(const std::string&)>& describe) {
  const auto broken = [&](absl::string_view how) {
    return absl::InternalError(StrCat("job ", id, " ", how));
  };
  const v1::JobDetail job = describe(id);
  const int64_t uncounted = std::ranges::count_if(job.attempts(), &v1::AttemptDetail::uncounted);
  const int64_t interrupted =
      std::ranges::count_if(job.attempts(), [](const v1::AttemptDetail& attempt) {
        return attempt.uncounted() && absl::StartsWith(attempt.status_reason(), "Host EC2");
      });
  if (interrupted > kMaxHostFaults || uncounted > kMaxUncountedAttempts ||
      job.attempts_size() - uncounted > job.retry_strategy().attempts()) {
    return broken("was tried too often");
  }
  for (int number = 1; number <= job.attempts_size(); ++number) {
    const v1::AttemptDetail& attempt = job.attempts(number - 1);
    if (attempt.uncounted() && absl::StartsWith(attempt.status_reason(), kEssentialExited)) {
      return broken("was not charged for a failure of its own");
    }
    if (job.retry_strategy().attempts() == 1 && number < job.attempts_size() &&
        absl::StartsWith(attempt.status_reason(), "Host EC2")) {
      return broken("allows one attempt, and was tried again after one that may have run");
    }
  }
  if (job.attempts().empty()) return absl::OkStatus();
  const int index = job.array_properties().index();
  int64_t free_at = 0;
  for (const v1::JobDependency& dependency : job.depends_on()) {
    std::string other = dependency.job_id();
    if (dependency.type() == "N_TO_N") absl::StrAppend(&other, ":", index);
    if (other.empty() && index == 0) continue;
    if (other.empty()) other = StrCat(id.substr(0, id.find(':')), ":", index - 1);
    const v1::JobDetail awaited = describe(other);
    if (awaited.status() != "SUCCEEDED") return broken("ran, though " + other + " did not succeed");
    free_at = awaited.stopped_at();
  }
  for (const v1::AttemptDetail& attempt : job.attempts()) {
    if ((attempt.has_started_at() ? attempt.started_at() : attempt.stopped_at()) < free_at)
      return broken("ran before its dependency or its last attempt had ended");
    free_at = attempt.stopped_at();
  }
  return absl::OkStatus();
}

}  // namespace berth
