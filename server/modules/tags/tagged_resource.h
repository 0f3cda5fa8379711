#pragma once

#include <functional>

#include "absl/status/statusor.h"
#include "server/rpc/call.h"

namespace berth::tags {

// A resource's tags, and a function that replaces them.
struct TaggedResource {
  Tags tags;
  std::function<absl::Status(const Tags&)> store;
};

// These two are in batch_tags.cc. The first returns the kind that a Batch ARN names, such as
// "job-queue", and is empty for any other text.
absl::string_view BatchKindOf(absl::string_view text);
absl::StatusOr<TaggedResource> FindBatchTagged(Call& call, absl::string_view arn);

}  // namespace berth::tags
