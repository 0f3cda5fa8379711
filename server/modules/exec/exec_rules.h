#pragma once

#include "berth/v1/exec.pb.h"
#include "server/lookup/lookup.h"

// Validates the requests of an exec session.
namespace berth::exec {

// The limit on the length of CommandLine's result, so that the audit log can hold all of it.
inline constexpr size_t kMaxExecCommandBytes = 4096;

// Returns the command with shell quoting, so that an auditor can tell where each word ends.
std::string CommandLine(const v1::ExecStart& start);

// Validates `start`, checks that the container is running, and returns its task. It fills in the
// default container and command, and rewrites the cluster as its name and the task as its full id.
absl::StatusOr<TaskPtr> NormalizeExecStart(const Call& call, v1::ExecStart& start);

absl::Status CheckExecInput(const v1::ExecInput& input);

}  // namespace berth::exec
