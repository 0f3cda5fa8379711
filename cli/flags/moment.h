#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>
#include <absl/time/time.h>

namespace berth::cli {

// Reads a time that a user has typed: a length of time before `now`, such as "90s", "2h" or "3d"; a
// time in RFC 3339; or a date with an optional time of day, in `zone`.
absl::StatusOr<absl::Time> ParseMoment(absl::string_view flag, absl::string_view text,
                                       absl::Time now, absl::TimeZone zone);

}  // namespace berth::cli
