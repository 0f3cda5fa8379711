#include "server/rpc/tag_lists.h"

#include <algorithm>

#include "absl/strings/match.h"

namespace berth {
namespace {

constexpr int kMaxKeysPerCall = 1000;

bool IsManagedTag(const v1::Tag& tag) { return absl::StartsWith(tag.key(), "aws:"); }

}  // namespace

absl::Status MergeTags(absl::string_view field, const Repeated<v1::Tag>& added,
                       Repeated<v1::Tag>& tags) {
  RETURN_IF_ERROR(CheckTags(field, added));
  for (const v1::Tag& tag : added) {
    const auto same_key = std::ranges::find(tags, tag.key(), &v1::Tag::key);
    (same_key != tags.end() ? *same_key : *tags.Add()) = tag;
  }
  return CheckCount(absl::StrCat(field, ", with those that the resource has"),
                    tags.size() - std::ranges::count_if(tags, IsManagedTag), 0, kMaxTags);
}

absl::Status RemoveTags(absl::string_view field, const Repeated<std::string>& keys,
                        Repeated<v1::Tag>& tags) {
  RETURN_IF_ERROR(CheckCount(field, keys.size(), 0, kMaxKeysPerCall));
  const auto is_named = [&](const v1::Tag& tag) { return std::ranges::count(keys, tag.key()) > 0; };
  tags.erase(std::remove_if(tags.begin(), tags.end(), is_named), tags.end());
  return absl::OkStatus();
}

}  // namespace berth
