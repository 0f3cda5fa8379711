#include "server/modules/usage/describe_usage.h"

#include <algorithm>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/status.h"
#include "model/job_spec.h"
#include "server/lookup/lookup.h"
#include "server/modules/batch/batch_lookup.h"
#include "server/modules/usage/instance_scan.h"
#include "server/modules/usage/top_list.h"
#include "server/modules/usage/usage_view.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/steps.h"

namespace berth::usage {
namespace {

constexpr int32_t kDefaultUsageRows = 100;
constexpr int32_t kMaxUsageRows = 1000;
constexpr size_t kMaxIdleGpusListed = 100;

enum class RowKind { kTask, kService, kJob, kHost };

RowKind RowKindNamed(absl::string_view name) {
  if (name == "SERVICE") return RowKind::kService;
  if (name == "JOB") return RowKind::kJob;
  return name == "HOST" ? RowKind::kHost : RowKind::kTask;
}

double AmountToRankBy(absl::string_view sort, const UsageSum& sum) {
  if (sort == "MEMORY") return sum.memory_mib();
  // An idle GPU still ranks above none.
  if (sort == "GPU") return sum.gpus.value_or(-1);
  if (sort != "NETWORK") return static_cast<double>(sum.cpu);
  return static_cast<double>(sum.received_bytes_per_second.value_or(0) +
                             sum.sent_bytes_per_second.value_or(0));
}

struct RankedRow {
  bool ComesBefore(const RankedRow& other) const {
    return weight() != other.weight() ? weight() > other.weight() : key < other.key;
  }
  std::tuple<bool, double, int64_t, int64_t> weight() const {
    return {sum.measured_tasks > 0, amount, sum.memory_kib, sum.tasks};
  }

  std::string key;  // A service's name, or the bytes of an id.
  UsageSum sum;
  double amount = 0;
};

struct RankedIdleGpu {
  bool ComesBefore(const RankedIdleGpu& other) const {
    if (gpu.idle_seconds() != other.gpu.idle_seconds()) {
      return gpu.idle_seconds() > other.gpu.idle_seconds();
    }
    return std::tie(gpu.host(), gpu.id()) < std::tie(other.gpu.host(), other.gpu.id());
  }

  v1::IdleGpu gpu;
};

// One call's work, in steps. It scans the cluster's hosts, and keeps only the rows that lead so
// far. A row whose tasks can be on several hosts is summed during the scan, and ranked after it.
// Records come and go between steps, so rows hold keys, and are described only at the end.
class Ranking {
 public:
  Ranking(const LiveUsage& live, Call call, const Cluster& cluster, std::string service,
          const v1::DescribeUsageRequest& request)
      : live_(live),
        call_(std::move(call)),
        cluster_(cluster),
        service_(std::move(service)),
        kind_(RowKindNamed(request.by())),
        sort_(request.sort()),
        rows_(request.has_limit() ? request.limit() : kDefaultUsageRows) {}

  // Returns the response, or null if more steps are needed.
  MessagePtr Step() {
    if (is_scanning_) {
      is_scanning_ = scan_.Step(cluster_, [this](const Instance& host) { Visit(host); });
      if (is_scanning_) return nullptr;
    }
    for (int64_t left = InstanceScan::kStepSize; left > 0 && !spread_rows_.empty(); --left) {
      auto row = spread_rows_.extract(spread_rows_.begin());
      Offer(row.key(), row.mapped());
    }
    return spread_rows_.empty() ? Finish() : nullptr;
  }

 private:
  void Visit(const Instance& host) {
    UsageSum of_host;
    std::vector<const agent::v1::GpuSample*> listed;
    for (const auto& [ordinal, task] : host.tasks) {
      if (!Counts(*task)) continue;
      const UsageSum sum = live_.Of(*task);
      of_host.Add(sum);
      AddToRow(*task, sum);
      if (sum.idle_gpus > 0) ListIdleGpus(*task, listed);
    }
    total_.Add(of_host);
    if (kind_ == RowKind::kHost && (service_.empty() || of_host.tasks > 0)) {
      Offer(host.id.ToBytes(), of_host);
    }
  }

  bool Counts(const Task& task) const {
    const std::string& service = task.task_template->record.service();
    if (!PassesFilter(service_, service)) return false;
    if (kind_ == RowKind::kService) return !service.empty();
    if (kind_ != RowKind::kJob) return true;
    const JobElement* element = jobs().FindElement(task.id);
    return element != nullptr && batch::CallerCanSee(call_, jobs().QueueOf(*element->job));
  }

  void AddToRow(const Task& task, const UsageSum& sum) {
    const store::v1::Launch& launch = task.task_template->record;
    if (kind_ == RowKind::kTask) Offer(task.id.ToBytes(), sum);
    if (kind_ == RowKind::kService) spread_rows_[launch.service()].Add(sum);
    if (kind_ != RowKind::kJob) return;
    const Job& job = *jobs().FindElement(task.id)->job;
    if (job.array != nullptr || launch.group() == kNodeGroup) {
      spread_rows_[job.id.ToBytes()].Add(sum);
    } else {
      Offer(job.id.ToBytes(), sum);
    }
  }

  // `listed` has those of the host's GPUs that an older task has already brought to the list.
  void ListIdleGpus(const Task& task, std::vector<const agent::v1::GpuSample*>& listed) {
    for (const GpuGrant& grant : task.placement->gpus) {
      const agent::v1::GpuSample* gpu = live_.FindGpu(task.placement->instance, grant.gpu_id);
      if (gpu == nullptr || !IsIdle(*gpu) || std::ranges::count(listed, gpu) > 0) continue;
      listed.push_back(gpu);
      RankedIdleGpu idle;
      ShowIdleGpu(task, *gpu, idle.gpu);
      idle_gpus_.Offer(std::move(idle));
    }
  }

  void Offer(std::string key, const UsageSum& sum) {
    rows_.Offer({.key = std::move(key), .sum = sum, .amount = AmountToRankBy(sort_, sum)});
  }

  MessagePtr Finish() {
    auto response = std::make_unique<v1::DescribeUsageResponse>();
    for (const RankedRow& row : rows_.Take()) AddRowUnlessGone(row, *response);
    for (RankedIdleGpu& idle : idle_gpus_.Take()) *response->add_idle_gpus() = std::move(idle.gpu);
    response->set_row_count(rows_.offered());
    response->set_idle_gpu_count(idle_gpus_.offered());
    ShowFigures(total_, *response->mutable_total());
    return response;
  }

  void AddRowUnlessGone(const RankedRow& row, v1::DescribeUsageResponse& out) const {
    if (kind_ == RowKind::kService) {
      v1::UsageRow& shown = *out.add_rows();
      shown.set_name(row.key);
      ShowFigures(row.sum, *shown.mutable_figures());
    } else if (kind_ == RowKind::kTask) {
      const Task* task = call_.state.FindTask(*TaskId::FromBytes(row.key));
      if (task == nullptr || !task->holds_resources()) return;
      ShowTaskRow(live_, *task, row.sum, *out.add_rows());
    } else if (kind_ == RowKind::kJob) {
      const Job* job = jobs().FindJob(*JobId::FromBytes(row.key));
      if (job != nullptr && !job->ended()) ShowJobRow(jobs(), *job, row.sum, *out.add_rows());
    } else {
      const Instance* host = call_.state.FindInstance(*InstanceId::FromBytes(row.key));
      if (host != nullptr && host->active) ShowHostRow(live_, *host, row.sum, *out.add_rows());
    }
  }

  const JobState& jobs() const { return call_.state.jobs(); }

  const LiveUsage& live_;
  const Call call_;
  const Cluster& cluster_;
  const std::string service_;  // Empty if all tasks count.
  const RowKind kind_;
  const std::string sort_;
  InstanceScan scan_;
  bool is_scanning_ = true;
  absl::btree_map<std::string, UsageSum> spread_rows_;
  TopList<RankedRow> rows_;
  TopList<RankedIdleGpu> idle_gpus_{kMaxIdleGpusListed};
  UsageSum total_;
};

}  // namespace

absl::Status DescribeUsage(LiveUsage& live, Call& call, const v1::DescribeUsageRequest& request,
                           const Reply& reply) {
  if (request.has_limit()) RETURN_IF_ERROR(CheckRange("limit", request.limit(), 1, kMaxUsageRows));
  ASSIGN_OR_RETURN(const Cluster* cluster,
                   RequireClusterOf(call, request.service(), request.cluster()));
  std::string service;
  if (!request.service().empty()) {
    ASSIGN_OR_RETURN(const Service* found,
                     RequireService(call, cluster->name(), "service", request.service()));
    service = found->name();
  }
  auto step = [reply, ranking = std::make_unique<Ranking>(live, call, *cluster, std::move(service),
                                                          request)] {
    MessagePtr response = ranking->Step();
    if (response == nullptr) return Steps::kMore;
    reply(std::move(response));
    return Steps::kDone;
  };
  if (step() == Steps::kMore) call.steps.Add(FlowOf(cluster->name()), std::move(step));
  return absl::OkStatus();
}

}  // namespace berth::usage
