#include "server/modules/usage/usage_view.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "absl/strings/str_cat.h"
#include "model/job_spec.h"

namespace berth::usage {
namespace {

// Nothing is measured more finely, and JSON would show every digit.
double ToHundredths(double amount) { return std::round(amount * 100) / 100; }

std::string RevisionOf(const Task& task) {
  const v1::TaskDefinition& definition = *task.task_template->definition;
  return absl::StrCat(definition.family(), ":", definition.revision());
}

void ShowAmounts(const ResourceTotals& amounts, v1::UsageAmounts& out) {
  out.set_cpu(amounts.cpu());
  out.set_memory_mib(static_cast<double>(amounts.memory_mib()));
  out.set_gpus(static_cast<double>(amounts.gpu_milli()) / kWholeGpu);
}

// The percentages are of `whole`.
void ShowFiguresAgainst(const ResourceTotals& whole, const UsageSum& sum, v1::UsageFigures& out) {
  out.set_tasks(sum.tasks);
  out.set_measured_tasks(sum.measured_tasks);
  ShowAmounts(sum.reserved, *out.mutable_reserved());
  if (sum.measured_tasks == 0) return;

  v1::UsageAmounts& used = *out.mutable_used();
  used.set_cpu(sum.cpu);
  used.set_memory_mib(ToHundredths(sum.memory_mib()));
  const auto percent = [](double part, int64_t of) {
    return ToHundredths(100 * part / static_cast<double>(of));
  };
  if (whole.cpu() > 0) out.set_cpu_percent(percent(static_cast<double>(sum.cpu), whole.cpu()));
  if (whole.memory_mib() > 0) out.set_memory_percent(percent(sum.memory_mib(), whole.memory_mib()));
  if (sum.gpus) used.set_gpus(ToHundredths(*sum.gpus));
  if (sum.gpu_memory_mib) out.set_gpu_memory_mib(ToHundredths(*sum.gpu_memory_mib));
  out.set_idle_gpus(ToHundredths(sum.idle_gpus));
  if (sum.received_bytes_per_second) {
    out.set_received_bytes_per_second(*sum.received_bytes_per_second);
  }
  if (sum.sent_bytes_per_second) out.set_sent_bytes_per_second(*sum.sent_bytes_per_second);
}

// Two containers of a task can share a device, which is still listed once.
void AddDevice(const agent::v1::GpuSample* gpu, v1::UsageRow& row) {
  if (gpu == nullptr || std::ranges::count(row.gpus(), gpu->id(), &v1::GpuUsage::id) > 0) return;
  v1::GpuUsage& shown = *row.add_gpus();
  shown.set_id(gpu->id());
  shown.set_percent(static_cast<int32_t>(gpu->percent()));
  shown.set_memory_mib(static_cast<int32_t>(gpu->memory_mib()));
}

}  // namespace

void ShowFigures(const UsageSum& sum, v1::UsageFigures& out) {
  ShowFiguresAgainst(sum.reserved_by_measured, sum, out);
}

void ShowTaskRow(const LiveUsage& live, const Task& task, const UsageSum& sum, v1::UsageRow& out) {
  out.set_id(task.id.ToString());
  out.set_name(RevisionOf(task));
  out.set_group(task.task_template->record.group());
  out.set_host(task.placement->host->host_id);
  ShowFigures(sum, *out.mutable_figures());
  for (const GpuGrant& grant : task.placement->gpus) {
    AddDevice(live.FindGpu(task.placement->instance, grant.gpu_id), out);
  }
}

void ShowJobRow(const JobState& jobs, const Job& job, const UsageSum& sum, v1::UsageRow& out) {
  out.set_id(JobRef{.id = job.id}.ToString());
  out.set_name(JobSpec::Of(jobs, job).request().job_name());
  out.set_group(job.needs->record.queue());
  ShowFigures(sum, *out.mutable_figures());
}

void ShowHostRow(const LiveUsage& live, const Instance& host, const UsageSum& sum,
                 v1::UsageRow& out) {
  out.set_id(host.id.ToString());
  out.set_name(host.host_id);
  const ResourceTotals capacity = ResourceTotals().Add(host.capacity);
  ShowAmounts(capacity, *out.mutable_capacity());
  ShowFiguresAgainst(capacity, sum, *out.mutable_figures());
  for (const Gpu& gpu : host.gpus) AddDevice(live.FindGpu(host.id, gpu.id), out);
}

void ShowIdleGpu(const Task& holder, const agent::v1::GpuSample& gpu, v1::IdleGpu& out) {
  out.set_id(gpu.id());
  out.set_host(holder.placement->host->host_id);
  out.set_task_id(holder.id.ToString());
  out.set_task_definition(RevisionOf(holder));
  out.set_idle_seconds(static_cast<int32_t>(gpu.idle_seconds()));
}

}  // namespace berth::usage
