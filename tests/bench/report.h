#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace berth::bench {

// One value from each round. A figure is their median.
using Samples = std::vector<double>;

double Percentile(Samples samples, int percent);
Samples Over(Samples samples, double divisor);

struct Target {
  enum Kind { kNone, kAtLeast, kAtMost } kind = kNone;
  double value = 0;
};

inline Target AtLeast(double value) { return {Target::kAtLeast, value}; }
inline Target AtMost(double value) { return {Target::kAtMost, value}; }

// What the peers did, with identical tasks.
struct PeerFigures {
  double bulk_per_second = 0;
  double singles_per_second = 0;
  double idle_millis = 0;
};

// The figures of a run, and how they compare with their targets. Each is also shown as progress.
class Report {
 public:
  void Add(const std::string& name, const Samples& samples, const std::string& unit,
           Target target = {});
  // The same, but the figure is the mean, and has two decimals.
  void AddMean(const std::string& name, const Samples& samples, const std::string& unit,
               Target target = {});
  // Each adds a row that compares Berth's samples with `peers`, if this run has measured those.
  void CompareBulk(const Samples& per_second);
  void CompareSingles(const Samples& per_second);
  void CompareIdle(const Samples& millis);

  bool all_met() const { return all_met_; }

  // An aligned table that is also Markdown.
  std::string Table() const;

  std::optional<PeerFigures> peers;

 private:
  using Row = std::array<std::string, 5>;

  void AddRow(const std::string& name, double figure, const Samples& samples,
              const std::string& unit, Target target, std::string (*spell)(double));

  std::vector<Row> rows_{{"Figure", "Median", "Range", "Target", "Result"}};
  bool all_met_ = true;
};

}  // namespace berth::bench
