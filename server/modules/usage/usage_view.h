#pragma once

#include "berth/v1/usage.pb.h"
#include "model/job_state.h"
#include "server/modules/usage/live_usage.h"

// These describe use for the API. Each row is given what its tasks use.
namespace berth::usage {

void ShowFigures(const UsageSum& sum, v1::UsageFigures& out);

void ShowTaskRow(const LiveUsage& live, const Task& task, const UsageSum& sum, v1::UsageRow& out);
void ShowJobRow(const JobState& jobs, const Job& job, const UsageSum& sum, v1::UsageRow& out);
void ShowHostRow(const LiveUsage& live, const Instance& host, const UsageSum& sum,
                 v1::UsageRow& out);

void ShowIdleGpu(const Task& holder, const agent::v1::GpuSample& gpu, v1::IdleGpu& out);

}  // namespace berth::usage
