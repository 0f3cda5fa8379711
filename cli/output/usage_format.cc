#include "cli/output/usage_format.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "cli/output/format.h"
#include "cli/output/job_format.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

using Cells = std::vector<std::string>;

// "1,024", or "0.4" for an amount that would otherwise look like nothing.
std::string RoundedAmount(double amount) {
  return amount < 10 ? FormatAmount(std::round(amount * 10) / 10)
                     : WithCommas(std::llround(amount));
}

// "512B/s" or "1.5MB/s".
std::string FormatByteRate(int64_t bytes_per_second) {
  auto rate = static_cast<double>(bytes_per_second);
  for (const char* unit : {"B/s", "kB/s", "MB/s"}) {
    if (rate < 1000) return RoundedAmount(rate) + unit;
    rate /= 1000;
  }
  return RoundedAmount(rate) + "GB/s";
}

// "USED/RESERVED", and for a host "USED/RESERVED/CAPACITY".
template <typename Format>
std::string AmountsCell(const v1::UsageRow& row, bool is_measured, Format format) {
  const v1::UsageFigures& figures = row.figures();
  return absl::StrCat(is_measured ? format(figures.used()) : "-", "/", format(figures.reserved()),
                      row.has_capacity() ? "/" + format(row.capacity()) : "");
}

std::string PercentCell(bool is_known, double percent) {
  return is_known ? WithCommas(std::llround(percent)) + "%" : "";
}

bool InvolvesGpus(const v1::UsageRow& row) {
  return row.figures().reserved().gpus() > 0 || row.capacity().gpus() > 0;
}

std::string NoteOn(const v1::UsageFigures& figures) {
  Cells notes;
  if (const double idle = figures.idle_gpus(); idle > 0) {
    notes.push_back(absl::StrCat(FormatAmount(idle), idle > 1 ? " GPUs" : " GPU", " idle"));
  }
  if (const int64_t missing = figures.tasks() - figures.measured_tasks(); missing > 0) {
    notes.push_back(figures.measured_tasks() == 0 ? "not measured"
                                                  : Counted(missing, "task") + " not measured");
  }
  return absl::StrJoin(notes, "; ");
}

Cells NameHeadings(absl::string_view by) {
  if (by == "SERVICE") return {"SERVICE", "TASKS"};
  if (by == "JOB") return {"ID", "NAME", "QUEUE", "TASKS"};
  if (by == "HOST") return {"ID", "HOST", "TASKS"};
  return {"ID", "DEFINITION", "HOST"};
}

Cells NameCells(absl::string_view by, const v1::UsageRow& row) {
  const std::string tasks = WithCommas(row.figures().tasks());
  if (by == "SERVICE") return {row.name(), tasks};
  if (by == "JOB") return {ShortJobId(row.id()), row.name(), row.group(), tasks};
  if (by == "HOST") return {ShortId(row.id()), row.name(), tasks};
  return {ShortId(row.id()), row.name(), row.host()};
}

void AddFigureCells(const v1::UsageRow& row, bool with_gpus, Cells& cells) {
  using Amounts = const v1::UsageAmounts&;
  const v1::UsageFigures& figures = row.figures();
  // A host without tasks has nothing to measure.
  const bool is_measured = figures.has_used() || figures.tasks() == 0;
  cells.push_back(AmountsCell(row, is_measured, [](Amounts of) { return WithCommas(of.cpu()); }));
  cells.push_back(PercentCell(figures.has_cpu_percent(), figures.cpu_percent()));
  cells.push_back(
      AmountsCell(row, is_measured, [](Amounts of) { return RoundedAmount(of.memory_mib()); }));
  cells.push_back(PercentCell(figures.has_memory_percent(), figures.memory_percent()));
  if (with_gpus) {
    const bool knows_gpus = figures.used().has_gpus() || figures.reserved().gpus() == 0;
    const auto devices = [](Amounts of) { return FormatAmount(of.gpus()); };
    cells.push_back(InvolvesGpus(row) ? AmountsCell(row, knows_gpus, devices) : "");
    cells.push_back(figures.has_gpu_memory_mib() ? RoundedAmount(figures.gpu_memory_mib()) : "");
  }
  cells.push_back(figures.has_received_bytes_per_second()
                      ? FormatByteRate(figures.received_bytes_per_second())
                      : "");
  cells.push_back(
      figures.has_sent_bytes_per_second() ? FormatByteRate(figures.sent_bytes_per_second()) : "");
  cells.push_back(NoteOn(figures));
}

}  // namespace

std::string FormatCpuUsed(const v1::UsageSummary& usage) {
  const absl::Duration time = absl::Milliseconds(usage.cpu_millis());
  return absl::StrCat("mean ", Counted(usage.mean_cpu(), "unit"), ", ",
                      time < absl::Minutes(1)
                          ? absl::StrFormat("%.2fs", absl::ToDoubleSeconds(time))
                          : ShortDuration(time),
                      " in all");
}

std::string FormatMemoryUsed(const v1::UsageSummary& usage) {
  std::string peak = absl::StrCat("peak ", WithCommas(usage.peak_memory_mib()), " MiB");
  if (!usage.has_mean_memory_mib()) return peak;
  return absl::StrCat(peak, ", mean ", WithCommas(usage.mean_memory_mib()), " MiB");
}

std::string FormatGpuUsed(const v1::UsageSummary& usage) {
  if (!usage.has_mean_gpu_percent()) return "";
  return absl::StrCat("mean ", usage.mean_gpu_percent(), "%, peak ",
                      WithCommas(usage.peak_gpu_memory_mib()), " MiB");
}

std::string RenderUsageRows(const v1::DescribeUsageResponse& usage, absl::string_view by) {
  const bool with_gpus = std::any_of(usage.rows().begin(), usage.rows().end(), InvolvesGpus);
  Cells headings = NameHeadings(by);
  for (const char* heading : {"CPU", "CPU%", "MEMORY", "MEMORY%"}) headings.emplace_back(heading);
  if (with_gpus) {
    for (const char* heading : {"GPUS", "GPU-MEMORY"}) headings.emplace_back(heading);
  }
  for (const char* heading : {"NET-IN", "NET-OUT", "NOTE"}) headings.emplace_back(heading);
  Table table(headings);
  for (const v1::UsageRow& row : usage.rows()) {
    Cells cells = NameCells(by, row);
    AddFigureCells(row, with_gpus, cells);
    table.Add(std::move(cells));
  }
  return table.Render();
}

std::string RenderIdleGpus(const v1::DescribeUsageResponse& usage) {
  Table table({"HOST", "GPU", "TASK", "DEFINITION", "IDLE"});
  for (const v1::IdleGpu& gpu : usage.idle_gpus()) {
    table.Add({gpu.host(), gpu.id(), ShortId(gpu.task_id()), gpu.task_definition(),
               ShortDuration(absl::Seconds(gpu.idle_seconds()))});
  }
  return table.Render();
}

}  // namespace berth::cli
