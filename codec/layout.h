#pragma once

#include <google/protobuf/descriptor.h>

#include <span>

#include "absl/strings/string_view.h"

namespace berth {

// The facts about a field that reading and writing JSON need, cached to save reflection calls.
struct FieldLayout {
  const google::protobuf::FieldDescriptor* field;
  absl::string_view name;
  google::protobuf::FieldDescriptor::CppType type;
  bool has_presence;
  bool berth_only;
  bool always;
  bool bare;
};

// Returns a type's fields in the order of declaration. The result is valid for the life of the
// calling thread.
std::span<const FieldLayout> LayoutOf(const google::protobuf::Descriptor& type);

}  // namespace berth
