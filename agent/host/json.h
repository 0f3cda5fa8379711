#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "absl/strings/string_view.h"

// Reading and writing the JSON of other programs without exceptions. For .cc files only: the
// library is slow to compile.
namespace berth::agent {

using Json = nlohmann::json;

// Returns null if `text` is not valid JSON.
inline Json ParseJson(absl::string_view text) {
  Json value = Json::parse(text.begin(), text.end(), nullptr, /*allow_exceptions=*/false);
  return value.is_discarded() ? Json() : value;
}

inline std::string ToText(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

// Returns null if there is no such member.
inline const Json& Member(const Json& object, const std::string& key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

// These return an empty, zero or false result for a value of another type.
inline std::string TextOf(const Json& value) {
  return value.is_string() ? value.get<std::string>() : "";
}
inline int NumberOf(const Json& value) { return value.is_number_integer() ? value.get<int>() : 0; }
inline bool IsTrue(const Json& value) { return value.is_boolean() && value.get<bool>(); }

}  // namespace berth::agent
