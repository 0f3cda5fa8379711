#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <cstddef>
#include <string>

// Frames of Zstandard, with checksums. Any thread may call these.
namespace berth {

std::string Compress(absl::string_view bytes);

// Returns DATA_LOSS if the frame is damaged, or holds more than `max_bytes`.
absl::StatusOr<std::string> Decompress(absl::string_view frame, size_t max_bytes);

}  // namespace berth
