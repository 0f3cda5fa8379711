#pragma once

#include "berth/v1/exec.pb.h"
#include "server/api/lookup.h"

// What a client may ask of an exec session.
namespace berth {

// Of a CommandLine. It is what the audit log takes whole.
inline constexpr size_t kMaxExecCommandBytes = 4096;

// As a shell would take it, so that an auditor can tell where each word ends.
std::string CommandLine(const v1::ExecStart& start);

// Returns the task, in which the container is running. Fills in the container and the command, and
// replaces the cluster and the task with their name and whole id.
absl::StatusOr<TaskPtr> NormalizeExecStart(const Call& call, v1::ExecStart& start);

absl::Status CheckExecInput(const v1::ExecInput& input);

}  // namespace berth
