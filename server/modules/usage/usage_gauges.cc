#include "server/modules/usage/usage_gauges.h"

#include <iterator>

#include "model/job_state.h"
#include "server/modules/usage/live_usage.h"

namespace berth::usage {
namespace {

// Adds to one of the `most` sums with the lowest keys, and returns how many tasks that has left
// out. A key that is dropped is above all that are kept, so it never comes back with a part of its
// tasks.
template <typename Sums>
int64_t AddWithinBound(typename Sums::key_type key, const UsageSum& sum, size_t most, Sums& sums) {
  sums[std::move(key)].Add(sum);
  return sums.size() > most ? sums.extract(std::prev(sums.end())).mapped().tasks : 0;
}

}  // namespace

bool UsageGauges::TakeNext(const State& state, const LiveUsage& live) {
  if (is_done_) return false;
  if (cluster_ == nullptr) {
    auto next = state.clusters().upper_bound(last_cluster_);
    while (next != state.clusters().end() && next->second->instances.empty()) ++next;
    is_done_ = next == state.clusters().end();
    if (is_done_) return false;
    last_cluster_ = next->first;
    cluster_ = next->second.get();
    scan_ = {};
  }
  const bool has_more = scan_.Step(*cluster_, [&](const Instance& host) {
    for (const auto& [ordinal, task] : host.tasks) Count(state, live, *task);
  });
  if (!has_more) cluster_ = nullptr;
  return true;
}

void UsageGauges::Count(const State& state, const LiveUsage& live, const Task& task) {
  if (const std::string& service = task.task_template->record.service(); !service.empty()) {
    tasks_left_out_ +=
        AddWithinBound({task.cluster(), service}, live.Of(task), kMaxMeteredServices, services_);
  } else if (const JobElement* element = state.jobs().FindElement(task.id)) {
    tasks_left_out_ += AddWithinBound(element->job->needs->record.queue(), live.Of(task),
                                      kMaxMeteredQueues, queues_);
  }
}

}  // namespace berth::usage
