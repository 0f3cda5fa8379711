#pragma once

#include <stop_token>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "agent/core/task_spec.h"

namespace berth::agent {

// Returns the result of creating or starting a container, with the code INVALID_ARGUMENT if it is a
// failure that the image or the definition would cause on any host. It goes by the error's text,
// because the engine passes on the OCI runtime's verdict in no other form.
absl::Status ClassifyStartFailure(const absl::Status& result, const TaskSpec& spec, int index);

// Returns whether a start whose request has timed out took effect all the same. It asks
// `has_started` every `interval` until the engine answers. An engine that resumes still carries out
// the requests in its socket, so it takes two answers in a row to show that the start has failed.
bool DidStartAfterAll(absl::FunctionRef<absl::StatusOr<bool>()> has_started,
                      absl::Duration interval, const std::stop_token& stop);

}  // namespace berth::agent
