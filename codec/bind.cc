#include "codec/bind.h"

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/timestamp.pb.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/status.h"
#include "base/text.h"
#include "codec/json.h"
#include "codec/layout.h"
#include "codec/spelling.h"

namespace berth {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;
using google::protobuf::Struct;
using google::protobuf::Timestamp;

constexpr double kLastSecondOfYear9999 = 253'402'300'799;
constexpr double kLargestExactInteger = 9'007'199'254'740'992;

// The position of a value in the document. Each level points to its parent on the stack, so no
// string is built until there is an error.
struct FieldPath {
  std::string Path() const {
    if (parent == nullptr) return "";
    std::string path = parent->Path();
    if (index) {
      AppendIndexToPath(*index, path);
    } else {
      AppendKeyToPath(key, path);
    }
    return path;
  }

  template <typename... Pieces>
  absl::Status Refuse(const Pieces&... problem) const {
    return absl::InvalidArgumentError(
        absl::StrCat(Path(), parent == nullptr ? "" : ": ", problem...));
  }

  const FieldPath* parent = nullptr;
  absl::string_view key;
  std::optional<size_t> index;
};

bool IsCloudFormationFunction(const Node& node) {
  return node.children.size() == 1 &&
         (node.children[0].key == "Ref" || absl::StartsWith(node.children[0].key, "Fn::"));
}

absl::Status Mismatch(const Node& node, const FieldPath& where, absl::string_view expected) {
  if (IsCloudFormationFunction(node)) {
    return where.Refuse("CloudFormation's ", Quote(node.children[0].key),
                        " is not evaluated; write the value itself");
  }
  // A webhook's URL may hold a secret, and the error may be logged.
  if (absl::StrContains(node.text, "://"))
    return where.Refuse("expected ", expected, ", found a URL");
  const std::string found = node.kind == Node::Kind::kScalar   ? Quote(node.text)
                            : node.kind == Node::Kind::kList   ? "a list"
                            : node.kind == Node::Kind::kObject ? "an object"
                                                               : "null";
  return where.Refuse("expected ", expected, ", found ", found);
}

template <typename Real>
std::optional<Real> ParseReal(absl::string_view text) {
  double value = 0;
  if (!absl::SimpleAtod(text, &value) || !(std::abs(value) <= std::numeric_limits<Real>::max())) {
    return std::nullopt;
  }
  return static_cast<Real>(value);
}

template <typename Integer>
std::optional<Integer> ParseInteger(absl::string_view text) {
  if (Integer value = 0; absl::SimpleAtoi(text, &value)) return value;
  // Templates and scripts often write whole numbers as 512.0.
  const std::optional<double> real = ParseReal<double>(text);
  if (!real || std::trunc(*real) != *real || std::abs(*real) >= kLargestExactInteger ||
      !std::in_range<Integer>(static_cast<int64_t>(*real))) {
    return std::nullopt;
  }
  return static_cast<Integer>(*real);
}

std::optional<bool> ParseBool(absl::string_view text) {
  for (const char* word : {"true", "yes", "on"}) {
    if (absl::EqualsIgnoreCase(text, word)) return true;
  }
  for (const char* word : {"false", "no", "off"}) {
    if (absl::EqualsIgnoreCase(text, word)) return false;
  }
  return std::nullopt;
}

absl::Status BindTime(const Node& node, const FieldPath& where, Timestamp& timestamp) {
  std::optional<double> seconds = ParseReal<double>(node.text);
  if (absl::Time time; !seconds && absl::ParseTime(absl::RFC3339_full, node.text, &time, nullptr)) {
    seconds = absl::ToDoubleSeconds(time - absl::UnixEpoch());
  }
  if (!seconds || *seconds < 0 || *seconds > kLastSecondOfYear9999) {
    return Mismatch(node, where, "a time in epoch seconds or RFC 3339");
  }
  const int64_t millis = std::llround(*seconds * 1000);
  timestamp.set_seconds(millis / 1000);
  timestamp.set_nanos(static_cast<int32_t>(millis % 1000 * 1'000'000));
  return absl::OkStatus();
}

// No field gives these values a type, so each has the one that its spelling has in JSON. Any other
// word, as YAML allows it, is a string.
google::protobuf::Value UntypedValue(const Node& node) {
  google::protobuf::Value value;
  if (node.kind == Node::Kind::kObject) {
    auto& members = *value.mutable_struct_value()->mutable_fields();
    for (const Node& member : node.children) members[member.key] = UntypedValue(member);
  } else if (node.kind == Node::Kind::kList) {
    auto& items = *value.mutable_list_value();
    for (const Node& item : node.children) *items.add_values() = UntypedValue(item);
  } else if (node.kind == Node::Kind::kNull) {
    value.set_null_value(google::protobuf::NULL_VALUE);
  } else if (const std::optional<double> number = node.number()) {
    value.set_number_value(*number);
  } else if (!node.quoted && (node.text == "true" || node.text == "false")) {
    value.set_bool_value(node.text == "true");
  } else {
    value.set_string_value(node.text);
  }
  return value;
}

absl::Status BindStruct(const Node& node, const FieldPath& where, Struct& object) {
  if (node.kind != Node::Kind::kObject) return Mismatch(node, where, "an object");
  object = UntypedValue(node).struct_value();
  return absl::OkStatus();
}

// Sets a scalar field, or adds to its list.
struct ScalarBinder {
  template <typename T>
  using Setter = void (Reflection::*)(Message*, const FieldDescriptor*, T) const;

  absl::Status Bind() const {
    switch (field.cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return StoreInteger(&Reflection::SetInt32, &Reflection::AddInt32);
      case FieldDescriptor::CPPTYPE_INT64:
        return StoreInteger(&Reflection::SetInt64, &Reflection::AddInt64);
      case FieldDescriptor::CPPTYPE_UINT32:
        return StoreInteger(&Reflection::SetUInt32, &Reflection::AddUInt32);
      case FieldDescriptor::CPPTYPE_UINT64:
        return StoreInteger(&Reflection::SetUInt64, &Reflection::AddUInt64);
      case FieldDescriptor::CPPTYPE_DOUBLE:
        return Store(ParseReal<double>(node.text), "a number", &Reflection::SetDouble,
                     &Reflection::AddDouble);
      case FieldDescriptor::CPPTYPE_FLOAT:
        return Store(ParseReal<float>(node.text), "a number", &Reflection::SetFloat,
                     &Reflection::AddFloat);
      case FieldDescriptor::CPPTYPE_BOOL:
        return Store(ParseBool(node.text), "true or false", &Reflection::SetBool,
                     &Reflection::AddBool);
      case FieldDescriptor::CPPTYPE_ENUM: {
        const auto* value = field.enum_type()->FindValueByName(node.text);
        return Store(value == nullptr ? std::nullopt : std::optional(value), "a known name",
                     &Reflection::SetEnum, &Reflection::AddEnum);
      }
      default:
        return StoreString();
    }
  }

  template <typename T>
  absl::Status Store(std::optional<T> value, absl::string_view expected, Setter<T> set,
                     Setter<T> add) const {
    if (node.kind != Node::Kind::kScalar || !value) return Mismatch(node, where, expected);
    (message.GetReflection()->*(field.is_repeated() ? add : set))(&message, &field,
                                                                  *std::move(value));
    return absl::OkStatus();
  }

  template <typename Integer>
  absl::Status StoreInteger(Setter<Integer> set, Setter<Integer> add) const {
    const std::optional<Integer> value = ParseInteger<Integer>(node.text);
    if (const auto real = value ? std::nullopt : ParseReal<double>(node.text);
        real && std::trunc(*real) == *real) {
      return where.Refuse(Quote(node.text), " is outside the range ",
                          std::numeric_limits<Integer>::min(), " to ",
                          std::numeric_limits<Integer>::max());
    }
    return Store(value, "a whole number", set, add);
  }

  absl::Status StoreString() const {
    if (field.type() != FieldDescriptor::TYPE_BYTES) {
      return Store<std::string>(node.text, "text", &Reflection::SetString, &Reflection::AddString);
    }
    std::optional<std::string> bytes(std::in_place);
    if (!absl::Base64Unescape(node.text, &*bytes)) bytes.reset();
    return Store(std::move(bytes), "base64", &Reflection::SetString, &Reflection::AddString);
  }

  const Node& node;
  const FieldPath& where;
  Message& message;
  const FieldDescriptor& field;
};

bool IsEmptyList(const Node& node) {
  return node.kind == Node::Kind::kList && node.children.empty();
}

void NoteEmptiedList(absl::string_view name, Message& message) {
  const FieldDescriptor* emptied = message.GetDescriptor()->FindFieldByName("emptied_lists");
  if (emptied != nullptr) message.GetReflection()->AddString(&message, emptied, std::string(name));
}

class Binder {
 public:
  explicit Binder(DocumentSource source) : wire_(source == DocumentSource::kAwsWire) {}

  absl::Status BindObject(const Node& node, const FieldPath& where, Message& message) const {
    if (node.kind != Node::Kind::kObject || IsCloudFormationFunction(node)) {
      return Mismatch(node, where, "an object");
    }
    const std::span<const FieldLayout> fields = LayoutOf(*message.GetDescriptor());
    std::vector<bool> seen(fields.size());
    for (const Node& member : node.children) {
      if (member.kind == Node::Kind::kNull) continue;
      const FieldPath here{.parent = &where, .key = member.key};
      const auto layout = std::ranges::find_if(
          fields, [&](const FieldLayout& field) { return Names(member.key, field); });
      if (layout == fields.end()) {
        // Some SDKs send every list that they know of, and an empty one asks for nothing.
        if (wire_ && IsEmptyList(member)) continue;
        return UnknownKey(here, fields);
      }
      if (seen[layout - fields.begin()]) {
        return here.Refuse(Quote(layout->name), " is given twice; remove one");
      }
      seen[layout - fields.begin()] = true;
      RETURN_IF_ERROR(BindField(member, here, message, *layout->field));
      if (wire_ && IsEmptyList(member)) NoteEmptiedList(layout->name, message);
    }
    return absl::OkStatus();
  }

 private:
  bool Names(absl::string_view key, const FieldLayout& field) const {
    return wire_ ? key == field.name && !field.berth_only : absl::EqualsIgnoreCase(key, field.name);
  }

  absl::Status UnknownKey(const FieldPath& where, std::span<const FieldLayout> fields) const {
    std::vector<absl::string_view> names;
    for (const FieldLayout& field : fields) {
      if (!(wire_ && field.berth_only)) names.push_back(field.name);
    }
    const NearestName nearest = FindNearestName(where.key, names);
    const char* problem = wire_ ? "Berth does not serve this field" : "unknown key";
    if (nearest.is_close) return where.Refuse(problem, "; did you mean ", Quote(nearest.name), "?");
    if (wire_ || nearest.name.empty()) return where.Refuse(problem, "; leave it out");
    return where.Refuse(problem, "; the nearest valid one here is ", Quote(nearest.name));
  }

  absl::Status BindField(const Node& node, const FieldPath& where, Message& message,
                         const FieldDescriptor& field) const {
    if (field.is_map()) return BindMap(node, where, message, field);
    if (!field.is_repeated()) return BindValue(node, where, message, field);
    if (node.kind != Node::Kind::kList) return Mismatch(node, where, "a list");
    for (size_t i = 0; i < node.children.size(); ++i) {
      RETURN_IF_ERROR(BindValue(node.children[i], {.parent = &where, .index = i}, message, field));
    }
    return absl::OkStatus();
  }

  absl::Status BindMap(const Node& node, const FieldPath& where, Message& message,
                       const FieldDescriptor& field) const {
    if (node.kind != Node::Kind::kObject) return Mismatch(node, where, "an object");
    const google::protobuf::Descriptor& type = *field.message_type();
    for (const Node& member : node.children) {
      if (member.kind == Node::Kind::kNull) continue;
      const FieldPath here{.parent = &where, .key = member.key};
      Message& entry = *message.GetReflection()->AddMessage(&message, &field);
      const Node key{.kind = Node::Kind::kScalar, .text = member.key};
      RETURN_IF_ERROR(BindValue(key, here, entry, *type.map_key()));
      RETURN_IF_ERROR(BindValue(member, here, entry, *type.map_value()));
    }
    return absl::OkStatus();
  }

  absl::Status BindValue(const Node& node, const FieldPath& where, Message& message,
                         const FieldDescriptor& field) const {
    if (field.message_type() == nullptr) return ScalarBinder{node, where, message, field}.Bind();
    const Reflection& reflection = *message.GetReflection();
    Message& child = field.is_repeated() ? *reflection.AddMessage(&message, &field)
                                         : *reflection.MutableMessage(&message, &field);
    if (field.message_type() == Struct::descriptor())
      return BindStruct(node, where, static_cast<Struct&>(child));
    if (field.message_type() != Timestamp::descriptor()) return BindObject(node, where, child);
    return BindTime(node, where, static_cast<Timestamp&>(child));
  }

  const bool wire_;
};

}  // namespace

absl::Status Bind(const Node& tree, DocumentSource source, Message& message) {
  return Binder(source).BindObject(tree, {}, message);
}

absl::Status FromAwsJson(absl::string_view json, Message& message) {
  if (json.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Node tree, ParseJson(json, JsonComments::kRefused));
  return Bind(tree, DocumentSource::kAwsWire, message);
}

}  // namespace berth
