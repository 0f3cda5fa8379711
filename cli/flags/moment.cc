#include "cli/flags/moment.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <cstdint>
#include <string>

#include "base/text.h"

namespace berth::cli {

absl::StatusOr<absl::Time> ParseMoment(absl::string_view flag, absl::string_view text,
                                       absl::Time now, absl::TimeZone zone) {
  absl::Duration ago;
  if (absl::ParseDuration(text, &ago) && ago >= absl::ZeroDuration() &&
      ago != absl::InfiniteDuration())
    return now - ago;
  uint32_t days = 0;
  if (absl::string_view number = text;
      absl::ConsumeSuffix(&number, "d") && absl::SimpleAtoi(number, &days))
    return now - absl::Hours(24) * days;
  const std::string joined = absl::StrReplaceAll(text, {{" ", "T"}});
  for (const char* format :
       {absl::RFC3339_full, "%Y-%m-%dT%H:%M:%E*S", "%Y-%m-%dT%H:%M", "%Y-%m-%d"}) {
    absl::Time time;
    if (absl::ParseTime(format, joined, zone, &time, nullptr) && time != absl::InfiniteFuture() &&
        time != absl::InfinitePast())
      return time;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      flag, ": ", Quote(text),
      " is not a time; give one ago, such as 10m, 2h or 3d, or one such as 2027-01-31T14:00"));
}

}  // namespace berth::cli
