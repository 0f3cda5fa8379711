#pragma once

#include "berth/v1/explanation.pb.h"
#include "berth/v1/task.pb.h"
#include "model/task.h"
#include "scheduler/placement/explain/diagnosis.h"
#include "server/rpc/arns.h"

// Turns tasks, and the reasons why they wait, into the messages of the API.
namespace berth::tasks {

void ShowTask(const Arns& arns, const Task& task, bool with_tags, v1::Task& out);
// The AWS wire has no Explain, so there a waiting task gives its reason through its containers.
void ShowWhyWaiting(const std::string& summary, v1::Task& out);

void ShowDiagnosis(const Arns& arns, absl::string_view cluster, const Diagnosis& diagnosis,
                   v1::Explanation& out);

}  // namespace berth::tasks
