#pragma once

#include <google/protobuf/message.h>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "base/status.h"
#include "berth/v1/common.pb.h"

// Checks that many requests share. Each returns InvalidParameter.
namespace berth {

inline constexpr int kMaxTags = 50;
inline constexpr int32_t kMaxDeadlineSeconds = 366 * 24 * 3600;

// Every string with the `choices` option, at any depth, is empty or one of its choices, and no
// string holds a NUL. The engine runs this on each request, before its handler.
absl::Status CheckStrings(const google::protobuf::Message& request);

// Checks the name of a cluster, family, container or volume: 1 to 255 letters, digits, hyphens and
// underscores.
absl::Status CheckName(absl::string_view field, absl::string_view name);

// Checks that a text has at most `max` characters.
absl::Status CheckLength(absl::string_view field, absl::string_view text, size_t max);

// Checks that a number is from `min` to `max`.
absl::Status CheckRange(absl::string_view field, int64_t value, int64_t min, int64_t max);

// Checks that a list has `min` to `max` entries.
absl::Status CheckCount(absl::string_view field, int64_t count, int64_t min, int64_t max);

// Checks that there are at most kMaxTags tags, within ECS's lengths, and that their keys are
// distinct and do not start with "aws:".
absl::Status CheckTags(absl::string_view field,
                       const google::protobuf::RepeatedPtrField<v1::Tag>& tags);

template <typename Entry>
using Repeated = google::protobuf::RepeatedPtrField<Entry>;

// "PATH[INDEX]".
inline std::string EntryPath(absl::string_view path, int index) {
  return absl::StrCat(path, "[", index, "]");
}

// Calls `check(path of the entry, entry)` for each entry, up to the first error.
template <typename List, typename Check>
absl::Status CheckEach(absl::string_view path, const List& list, const Check& check) {
  for (int i = 0; i < list.size(); ++i) RETURN_IF_ERROR(check(EntryPath(path, i), list[i]));
  return absl::OkStatus();
}

}  // namespace berth
