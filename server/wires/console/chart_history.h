#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "absl/time/time.h"
#include "base/mutex.h"
#include "berth/console/v1/history.pb.h"

namespace berth {

// Keeps a day of samples about each cluster for the console's charts, in memory only. Any thread
// may use it.
class ChartHistory {
 public:
  static constexpr absl::Duration kPeriod = absl::Seconds(5);
  // Samples older than this are replaced by the highest one in each kCoarsePeriod.
  static constexpr absl::Duration kFineSpan = absl::Hours(1);
  static constexpr absl::Duration kCoarsePeriod = absl::Minutes(5);
  static constexpr absl::Duration kSpan = absl::Hours(24);
  // A trend takes 16 KiB. Samples for further trends are dropped.
  static constexpr size_t kMaxTrends = 1000;
  // The most trends in a reply: the cluster's own three, and two for each of 20 providers. The
  // bound matters because the reply is built on the engine's thread.
  static constexpr int kMaxTrendsShown = 43;

  struct Sample {
    std::string cluster;
    std::string provider;  // Empty for a sample about the cluster as a whole.
    std::string name;
    int64_t value = 0;
  };

  // Adds all the samples of one moment. Call it once in each kPeriod. A trend without a new sample
  // is forgotten.
  void Add(absl::Time now, const std::vector<Sample>& samples);

  console::v1::History Of(const std::string& cluster) const;

 private:
  struct Point {
    int64_t second = 0;
    int64_t value = 0;
  };

  struct Trend {
    void Add(Point point);

    std::deque<Point> coarse;
    std::deque<Point> fine;
  };

  using Key = std::tuple<std::string, std::string, std::string>;  // Cluster, provider and name.

  mutable Mutex mutex_;
  std::map<Key, Trend> trends_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace berth
