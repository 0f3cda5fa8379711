#pragma once

#include <google/protobuf/message.h>

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

// These functions convert messages to and from JSON in ECS's spelling, using reflection and the
// options in proto/berth/v1/options.proto. Protobuf's own mapping will not do, because it quotes
// 64-bit numbers and rejects numeric timestamps.
namespace berth {

enum class JsonDialect {
  kAws,    // The AWS wire: compact, times in epoch seconds, and no `berth_only` field.
  kBerth,  // The CLI's output: indented, times in RFC 3339, and every field.
};

// Numbers and booleans are always written unless they are `optional` and unset. Empty strings are
// left out unless they are `optional` and set, and empty lists unless they are `always`.
std::string ToJson(const google::protobuf::Message& message, JsonDialect dialect);

// Returns `text` as a JSON string, with its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(absl::string_view text);

// Reads a request body from the AWS wire. An error is INVALID_ARGUMENT and names the field's path.
absl::Status FromAwsJson(absl::string_view json, google::protobuf::Message& message);

}  // namespace berth
