#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "absl/time/time.h"
#include "berth/console/v1/history.pb.h"

namespace berth {

// A day of figures about each cluster, in memory only. Safe to use from any thread.
class History {
 public:
  static constexpr absl::Duration kPeriod = absl::Seconds(5);
  // Readings of this age give way to the peak of each kCoarsePeriod.
  static constexpr absl::Duration kFineSpan = absl::Hours(1);
  static constexpr absl::Duration kCoarsePeriod = absl::Minutes(5);
  static constexpr absl::Duration kSpan = absl::Hours(24);
  // At 16 KiB each. Readings beyond this many are dropped.
  static constexpr size_t kMaxTrends = 1000;
  // Of one cluster: its own three, and two for each of 20 providers. A reply is written on the
  // engine's thread.
  static constexpr int kMaxTrendsShown = 43;

  struct Reading {
    std::string cluster;
    std::string provider;  // Empty for one of the cluster's own.
    std::string name;
    int64_t value = 0;
  };

  // Takes all the readings of one moment, once in each kPeriod. A trend that has none is forgotten.
  void Add(absl::Time now, const std::vector<Reading>& readings);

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

  using Key = std::tuple<std::string, std::string, std::string>;  // In the order of Reading's.

  mutable std::mutex mutex_;
  std::map<Key, Trend> trends_;
};

}  // namespace berth
