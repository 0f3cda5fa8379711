#pragma once

#include <string>

#include "berth/store/v1/jobs.pb.h"
#include "model/table.h"

// The tables that JobState is loaded from, and those that its records are archived in.
namespace berth {

template <>
absl::StatusOr<store::v1::FinishedJob> Codec<store::v1::FinishedJob>::Decode(
    const State& state, absl::string_view bytes);

template <>
absl::StatusOr<store::v1::JobRun> Codec<store::v1::JobRun>::Decode(const State& state,
                                                                   absl::string_view bytes);

inline constexpr Table<store::v1::Environment> kEnvironmentTable(
    {.id = 'e', .name = "compute environment"},
    [](const auto& record) { return record.document().compute_environment_name(); });

inline constexpr Table<store::v1::SchedulingPolicy> kSchedulingPolicyTable(
    {.id = 'h', .name = "scheduling policy"},
    [](const auto& record) { return record.document().name(); });

inline constexpr Table<store::v1::JobQueue> kJobQueueTable(
    {.id = 'q', .name = "job queue"},
    [](const auto& record) { return record.document().job_queue_name(); });

inline constexpr Table<store::v1::JobDefinition> kJobDefinitionTable(
    {.id = 'f', .name = "job definition"}, [](const auto& record) {
      return Joined(record.document().job_definition_name(),
                    BigEndian(record.document().revision()));
    });

inline constexpr Table<store::v1::Share> kShareTable({.id = 'u', .name = "share"},
                                                     [](const auto& share) {
                                                       return Joined(share.queue(),
                                                                     share.identifier());
                                                     });

inline constexpr Table<store::v1::Job> kJobTable({.id = 'j', .name = "job"}, [](const auto& job) {
  return BigEndian(job.ordinal());
});

// These two are keyed by the job's ordinal, and then by the index of the (first) element.
inline constexpr Table<store::v1::JobOutcomes> kJobOutcomesTable({.id = 'o',
                                                                  .name = "run of outcomes"});
inline constexpr Table<store::v1::JobRun> kJobRunTable({.id = 'r', .name = "job run"});

// A finished job is named by its id. model/job_labels.h has its labels.
inline constexpr Table<store::v1::FinishedJob> kFinishedJobTable(
    {.id = 'J', .name = "finished job", .archived = true, .index_id = 'N', .labels_id = 'G'});

// A finished child of an array is named by the array's id and the child's index.
inline constexpr Table<store::v1::JobRun> kFinishedChildTable(
    {.id = 'C', .name = "finished child", .archived = true, .index_id = 'D'});

}  // namespace berth
