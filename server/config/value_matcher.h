#pragma once

#include <google/protobuf/struct.pb.h>

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "codec/tree.h"

// The entries of an EventBridge pattern's lists: exact values, and operators such as {prefix: web}.
namespace berth {

// Takes a scalar or a null of an event. As in EventBridge, the string "5" is not the number 5.
using ValueMatcher = std::function<bool(const Node& value)>;

// An error begins with `path`.
absl::StatusOr<ValueMatcher> CompileMatcher(const std::string& path,
                                            const google::protobuf::Value& entry);

// Whether the entry is {exists: false}, which alone matches a field that the event lacks. Requires
// an entry that compiles.
bool MatchesAbsence(const google::protobuf::Value& entry);

}  // namespace berth
