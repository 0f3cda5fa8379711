#pragma once

#include "berth/v1/job.pb.h"
#include "scheduler/jobs/job_reporter.h"
#include "server/modules/batch/batch_lookup.h"

// Converts jobs to the API's messages.
namespace berth::batch {

JobStatus StatusOf(const FoundJob& found);

// Returns the task that represents `found` in an attempt: its own for a node, or else the main one.
const store::v1::JobTask& TaskIn(const store::v1::JobAttempt& attempt, const FoundJob& found);

// Returns the open attempt, or the one with which the job ended. Returns null if the job is waiting
// or never had an attempt.
const store::v1::JobAttempt* CurrentAttempt(const FoundJob& found);

// If the job waits, returns the index that explains why: its own, or that of an array's first
// waiting child.
std::optional<int32_t> WaitingElement(const FoundJob& found);

// Says that an array has held children, and goes on with FailuresInArray. Returns an empty string
// if none is held and none has failed.
std::string TroubleInArray(const Call& call, const FoundJob& array);

// Says how many of an array's children have failed, and why the first did. It is empty if none has.
std::string FailuresInArray(const Call& call, const FoundJob& array);

void ShowJobSummary(const Call& call, JobReporter& reporter, const FoundJob& found,
                    v1::JobSummary& out);
void ShowJob(const Call& call, JobReporter& reporter, const FoundJob& found, v1::JobDetail& out);

}  // namespace berth::batch
