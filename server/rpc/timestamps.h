#pragma once

#include <google/protobuf/timestamp.pb.h>

#include "absl/time/time.h"

namespace berth {

inline void SetTime(absl::Time time, google::protobuf::Timestamp& out) {
  const int64_t micros = absl::ToUnixMicros(time);
  out.set_seconds(micros / 1'000'000);
  out.set_nanos(static_cast<int32_t>(micros % 1'000'000) * 1000);
}

}  // namespace berth
