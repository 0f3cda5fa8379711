#pragma once

#include <string>

#include "absl/status/status.h"
#include "berth/v1/common.pb.h"
#include "server/rpc/field_rules.h"

// Changes to a list of tags, which every service's tagging calls share.
namespace berth {

// Adds tags, or replaces those of the same keys. After an error, `tags` must not be stored.
absl::Status MergeTags(absl::string_view field, const Repeated<v1::Tag>& added,
                       Repeated<v1::Tag>& tags);
absl::Status RemoveTags(absl::string_view field, const Repeated<std::string>& keys,
                        Repeated<v1::Tag>& tags);

// Converts tags to those of another API, each of which spells them in its own way.
template <typename To = v1::Tag, typename From>
Repeated<To> TagsAs(const Repeated<From>& tags) {
  Repeated<To> converted;
  for (const From& tag : tags) {
    To& added = *converted.Add();
    added.set_key(tag.key());
    added.set_value(tag.value());
  }
  return converted;
}

}  // namespace berth
