#pragma once

#include "server/metrics/gauge_set.h"
#include "server/modules/usage/usage_gauges.h"

namespace berth {

// Adds the series of what services and job queues use.
void AddUsageGauges(const usage::UsageGauges& gauges, GaugeSet& set);

}  // namespace berth
