#include "codec/layout.h"

#include <unordered_map>
#include <vector>

#include "berth/v1/options.pb.h"

namespace berth {

std::span<const FieldLayout> LayoutOf(const google::protobuf::Descriptor& type) {
  // Each thread has its own cache, so no lock is needed.
  thread_local std::unordered_map<const void*, std::vector<FieldLayout>> layouts;
  const auto [entry, is_new] = layouts.try_emplace(&type);
  for (int i = 0; is_new && i < type.field_count(); ++i) {
    const google::protobuf::FieldDescriptor* field = type.field(i);
    entry->second.push_back({.field = field,
                             .name = field->json_name(),
                             .type = field->cpp_type(),
                             .has_presence = field->has_presence(),
                             .berth_only = field->options().GetExtension(v1::berth_only),
                             .always = field->options().GetExtension(v1::always),
                             .bare = field->options().GetExtension(v1::bare)});
  }
  return entry->second;
}

}  // namespace berth
