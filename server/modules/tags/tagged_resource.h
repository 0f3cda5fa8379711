#pragma once

#include <functional>

#include "absl/status/status.h"
#include "model/instance.h"

namespace berth {

// A resource's tags, and a function that replaces them.
struct TaggedResource {
  Tags tags;
  std::function<absl::Status(const Tags&)> store;
};

}  // namespace berth
