#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>

#include <cstdint>
#include <string>
#include <vector>

namespace berth {

// Gauges are made anew for each scrape, so a series disappears with its cluster or its cause.
class GaugeSet {
 public:
  using Labels = prometheus::Labels;

  void Set(const std::string& name, const std::string& help, const Labels& labels, double value) {
    prometheus::BuildGauge().Name(name).Help(help).Register(registry_).Add(labels).Set(value);
  }

  // Adds a counter whose total is kept elsewhere.
  void Count(const std::string& name, const std::string& help, uint64_t total,
             const Labels& labels = {}) {
    prometheus::BuildCounter().Name(name).Help(help).Register(registry_).Add(labels).Increment(
        static_cast<double>(total));
  }

  std::vector<prometheus::MetricFamily> Collect() const { return registry_.Collect(); }

 private:
  prometheus::Registry registry_;
};

}  // namespace berth
