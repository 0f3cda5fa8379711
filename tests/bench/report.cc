#include "tests/bench/report.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"

namespace berth::bench {
namespace {

std::string Number(double value) {
  return std::abs(value) >= 100 ? WithCommas(std::llround(value)) : absl::StrFormat("%.3g", value);
}

}  // namespace

double Percentile(Samples samples, int percent) {
  std::ranges::sort(samples);
  return samples[std::min(samples.size() * percent / 100, samples.size() - 1)];
}

Samples Over(Samples samples, double divisor) {
  for (double& sample : samples) sample /= divisor;
  return samples;
}

void Report::Add(const std::string& name, const Samples& samples, const std::string& unit,
                 Target target) {
  AddRow(name, Percentile(samples, 50), samples, unit, target, Number);
}

void Report::AddMean(const std::string& name, const Samples& samples, const std::string& unit,
                     Target target) {
  const double mean =
      std::reduce(samples.begin(), samples.end()) / static_cast<double>(samples.size());
  AddRow(name + ", mean", mean, samples, unit, target,
         [](double value) { return absl::StrFormat("%.2f", value); });
}

void Report::CompareBulk(const Samples& per_second) {
  if (peers) Add("  against Nomad", Over(per_second, peers->bulk_per_second), "x", AtLeast(100));
}

void Report::CompareSingles(const Samples& per_second) {
  if (!peers) return;
  Add("  against Kubernetes", Over(per_second, peers->singles_per_second), "x", AtLeast(40));
}

void Report::CompareIdle(const Samples& millis) {
  if (peers) Add("  against the better peer", Over(millis, peers->idle_millis), "x", AtMost(0.2));
}

void Report::AddRow(const std::string& name, double figure, const Samples& samples,
                    const std::string& unit, Target target, std::string (*spell)(double)) {
  auto& [label, value, range, goal, result] = rows_.emplace_back();
  label = name;
  value = absl::StrCat(spell(figure), " ", unit);
  std::cerr << "  " << label << ": " << value << '\n';
  if (samples.size() > 1) {
    range = absl::StrCat(spell(Percentile(samples, 0)), " to ", spell(Percentile(samples, 100)));
  }
  if (target.kind == Target::kNone) return;
  const bool is_floor = target.kind == Target::kAtLeast;
  const bool met = is_floor ? figure >= target.value : figure <= target.value;
  goal = absl::StrCat(is_floor ? "at least " : "at most ", spell(target.value));
  result = met ? "met" : "MISSED";
  all_met_ = all_met_ && met;
}

std::string Report::Table() const {
  std::array<size_t, std::tuple_size_v<Row>> widths{};
  for (const Row& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (const Row& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) {
      absl::StrAppend(&table, "| ", row[i], std::string(widths[i] - row[i].size() + 1, ' '));
    }
    table += "|\n";
    if (&row != &rows_.front()) continue;
    for (const size_t width : widths) absl::StrAppend(&table, "|", std::string(width + 2, '-'));
    table += "|\n";
  }
  return table;
}

}  // namespace berth::bench
