#pragma once

#include "absl/time/time.h"

namespace berth {

// A record gives the time of something that has not happened as absl::Time(), which is stored as 0.
inline bool HasHappened(absl::Time moment) { return moment != absl::Time(); }

}  // namespace berth
