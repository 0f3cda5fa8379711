#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "scheduler/placement/queue/placement_request.h"

namespace berth {

// Returns the end of a request's key, which names the hosts that its parts are barred from. It is
// empty if no part has bars. A restart forgets all bars, so a key is stored without it.
inline std::string KeySuffixForBars(const std::vector<RequestPart>& parts) {
  std::string suffix;
  for (size_t part = 0; part < parts.size(); ++part) {
    if (const auto& bars = parts[part].shape->barred)
      absl::StrAppend(&suffix, " part ", part, " barred ", bars->id);
  }
  return suffix;
}

}  // namespace berth
