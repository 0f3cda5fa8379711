#include "server/wires/console/chart_history.h"

#include <algorithm>

namespace berth {

void ChartHistory::Trend::Add(Point point) {
  fine.push_back(point);
  const auto age = [&](const Point& earlier) {
    return absl::Seconds(point.second - earlier.second);
  };
  for (; age(fine.front()) >= kFineSpan; fine.pop_front()) {
    const Point& oldest = fine.front();
    if (coarse.empty() || age(coarse.back()) - age(oldest) >= kCoarsePeriod) {
      coarse.push_back(oldest);
    }
    coarse.back().value = std::max(coarse.back().value, oldest.value);
  }
  while (!coarse.empty() && age(coarse.front()) > kSpan) coarse.pop_front();
}

void ChartHistory::Add(absl::Time now, const std::vector<Sample>& samples) {
  const MutexLock lock(mutex_);
  std::map<Key, Trend> kept;
  for (const Sample& reading : samples) {
    if (kept.size() == kMaxTrends) break;
    const Key key(reading.cluster, reading.provider, reading.name);
    kept.insert(trends_.extract(key));
    kept[key].Add({absl::ToUnixSeconds(now), reading.value});
  }
  trends_ = std::move(kept);
}

console::v1::History ChartHistory::Of(const std::string& cluster) const {
  const MutexLock lock(mutex_);
  console::v1::History history;
  for (auto it = trends_.lower_bound({cluster, "", ""});
       it != trends_.end() && std::get<0>(it->first) == cluster; ++it) {
    if (history.trends_size() == kMaxTrendsShown) break;
    console::v1::Trend& trend = *history.add_trends();
    trend.set_capacity_provider(std::get<1>(it->first));
    trend.set_name(std::get<2>(it->first));
    for (const std::deque<Point>* points : {&it->second.coarse, &it->second.fine}) {
      for (const Point& point : *points) {
        trend.add_times(point.second);
        trend.add_values(point.value);
      }
    }
  }
  return history;
}

}  // namespace berth
