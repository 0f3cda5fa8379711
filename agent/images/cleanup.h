#pragma once

#include <stop_token>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "agent/images/pull.h"

namespace berth::agent {

// Removes images that Berth pulled and that no container or task uses, longest unused first. It
// removes those that have been unused for longer than the options allow, and then more for as long
// as `needs_room` returns true. It blocks, and only one thread may call it.
absl::Status RemoveUnusedImages(ImageServices& images, absl::FunctionRef<bool()> needs_room,
                                const std::stop_token& stop);

}  // namespace berth::agent
