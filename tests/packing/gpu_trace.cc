#include "tests/packing/gpu_trace.h"

#include <algorithm>
#include <array>
#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace berth::packing {
namespace {

// Both files start with a name, then some numbers, and then a word.
struct Row {
  std::array<int, 4> numbers{};
  std::string word;
};

absl::StatusOr<std::vector<Row>> ReadRows(absl::string_view name, absl::string_view header,
                                          size_t numbers) {
  const std::string path = absl::StrCat(BERTH_SHARED_DIR "/data/gpu-trace/", name);
  std::ifstream file(path);
  if (!file) return absl::NotFoundError(absl::StrCat("needs ../shared/data/gpu-trace/", name));
  std::string line;
  if (!std::getline(file, line) || !absl::StartsWith(line, header)) {
    return absl::DataLossError(absl::StrCat(path, " does not start with ", header));
  }
  std::vector<Row> rows;
  while (std::getline(file, line)) {
    const std::vector<std::string> cells = absl::StrSplit(line, ',');
    Row& row = rows.emplace_back();
    bool valid = cells.size() > numbers + 1;
    for (size_t i = 0; valid && i < numbers; ++i) {
      valid = absl::SimpleAtoi(cells[i + 1], &row.numbers.at(i));
    }
    if (!valid) return absl::DataLossError(absl::StrCat(path, " has a bad line: ", line));
    row.word = cells[numbers + 1];
  }
  return rows;
}

}  // namespace

absl::StatusOr<Scenario> ReadGpuTrace(absl::string_view pods) {
  ASSIGN_OR_RETURN(
      const std::vector<Row> host_rows,
      ReadRows("openb_node_list_gpu_node.csv", "sn,cpu_milli,memory_mib,gpu,model", 3));
  ASSIGN_OR_RETURN(const std::vector<Row> pod_rows,
                   ReadRows(absl::StrCat("openb_pod_list_", pods, ".csv"),
                            "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec", 4));
  Scenario scenario;
  for (const auto& [numbers, model] : host_rows) {
    scenario.hosts.push_back(
        {.gpus = numbers[2], .cpu = numbers[0], .memory_mib = numbers[1], .model = model});
  }
  for (const auto& [numbers, models] : pod_rows) {
    const auto [cpu, memory_mib, devices, milli] = numbers;
    scenario.requests.push_back({cpu, std::max(memory_mib, 4), devices * milli,
                                 absl::StrSplit(models, '|', absl::SkipEmpty())});
  }
  return scenario;
}

}  // namespace berth::packing
