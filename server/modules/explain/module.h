#pragma once

#include "berth/v1/explanation.pb.h"
#include "server/engine/registry.h"

// Says why a task, job, instance, service or deployment is as it is, and what to do about it.
namespace berth::explain {

void Register(Registry& registry);

// Explains a task that has been placed or has stopped, so that it no longer waits for the
// scheduler.
void ShowProgress(const Call& call, const Task& task, v1::Explanation& out);

// These two are in explain_job.cc. The first says whether the text has the form of a job's id or
// ARN, which nothing else has.
bool NamesJob(absl::string_view id_or_arn);
absl::Status ExplainJob(Call& call, const v1::ExplainRequest& request,
                        v1::ExplainResponse& response);

// Returns `text` with a full stop at its end.
std::string Sentence(const std::string& text);

}  // namespace berth::explain
