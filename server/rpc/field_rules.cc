#include "server/rpc/field_rules.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "berth/v1/options.pb.h"
#include "server/rpc/errors.h"

namespace berth {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

constexpr size_t kMaxNameLength = 255;
constexpr size_t kMaxTagKeyLength = 128;
constexpr size_t kMaxTagValueLength = 256;

// The path is built from its end as the search returns, so a valid request builds no path.
struct FieldError {
  std::string path;
  std::string problem;
};

std::optional<FieldError> ErrorInString(const std::string& text, const FieldDescriptor& field) {
  if (absl::StrContains(text, '\0')) {
    return FieldError{.problem = absl::StrCat(Quote(text), " holds a NUL character; remove it")};
  }
  const std::string& choices = field.options().GetExtension(v1::choices);
  if (choices.empty() || text.empty()) return std::nullopt;
  for (const absl::string_view choice : absl::StrSplit(choices, ' ')) {
    if (choice == text) return std::nullopt;
  }
  return FieldError{.problem = absl::StrCat(Quote(text), " is not valid; use one of: ",
                                            absl::StrReplaceAll(choices, {{" ", ", "}}))};
}

std::optional<FieldError> ErrorInMessage(const Message& message);

std::optional<FieldError> ErrorInSingle(const Message& message, const FieldDescriptor& field) {
  const Reflection& reflection = *message.GetReflection();
  if (field.type() == FieldDescriptor::TYPE_MESSAGE) {
    return ErrorInMessage(reflection.GetMessage(message, &field));
  }
  std::string scratch;
  return ErrorInString(reflection.GetStringReference(message, &field, &scratch), field);
}

std::optional<FieldError> ErrorInRepeated(const Message& message, const FieldDescriptor& field) {
  const Reflection& reflection = *message.GetReflection();
  const int size = reflection.FieldSize(message, &field);
  std::string scratch;
  for (int i = 0; i < size; ++i) {
    std::optional<FieldError> fault =
        field.type() == FieldDescriptor::TYPE_MESSAGE
            ? ErrorInMessage(reflection.GetRepeatedMessage(message, &field, i))
            : ErrorInString(reflection.GetRepeatedStringReference(message, &field, i, &scratch),
                            field);
    if (!fault) continue;
    const FieldDescriptor* key = field.is_map() ? field.message_type()->map_key() : nullptr;
    if (key != nullptr && key->type() == FieldDescriptor::TYPE_STRING) {
      const Message& entry = reflection.GetRepeatedMessage(message, &field, i);
      fault->path = absl::StrCat("[", Quote(entry.GetReflection()->GetString(entry, key)), "]");
    } else {
      fault->path = absl::StrCat("[", i, "]", fault->path);
    }
    return fault;
  }
  return std::nullopt;
}

std::optional<FieldError> ErrorInMessage(const Message& message) {
  std::vector<const FieldDescriptor*> present;
  message.GetReflection()->ListFields(message, &present);
  for (const FieldDescriptor* field : present) {
    if (field->type() != FieldDescriptor::TYPE_STRING &&
        field->type() != FieldDescriptor::TYPE_MESSAGE) {
      continue;
    }
    std::optional<FieldError> fault =
        field->is_repeated() ? ErrorInRepeated(message, *field) : ErrorInSingle(message, *field);
    if (!fault) continue;
    fault->path = absl::StrCat(".", field->json_name(), fault->path);
    return fault;
  }
  return std::nullopt;
}

bool IsNameCharacter(char character) {
  return absl::ascii_isalnum(character) || character == '-' || character == '_';
}

absl::Status CheckTag(const std::string& path, const v1::Tag& tag) {
  const std::string key_path = path + ".key";
  if (tag.key().empty()) return InvalidParameter(key_path, "is required");
  RETURN_IF_ERROR(CheckLength(key_path, tag.key(), kMaxTagKeyLength));
  if (absl::StartsWithIgnoreCase(tag.key(), "aws:")) {
    return InvalidParameter(key_path, Quote(tag.key()),
                            " starts with \"aws:\", which is reserved; use another prefix");
  }
  return CheckLength(path + ".value", tag.value(), kMaxTagValueLength);
}

}  // namespace

absl::Status CheckStrings(const Message& request) {
  const std::optional<FieldError> fault = ErrorInMessage(request);
  if (!fault) return absl::OkStatus();
  return InvalidParameter(absl::StripPrefix(fault->path, "."), fault->problem);
}

absl::Status CheckName(absl::string_view field, absl::string_view name) {
  if (!name.empty() && name.size() <= kMaxNameLength &&
      std::ranges::all_of(name, IsNameCharacter)) {
    return absl::OkStatus();
  }
  return InvalidParameter(
      field, name.empty() ? "is required" : Quote(name) + " is not a valid name", "; use 1 to ",
      kMaxNameLength, " letters, digits, hyphens and underscores");
}

absl::Status CheckLength(absl::string_view field, absl::string_view text, size_t max) {
  const size_t length = CountCharacters(text);
  if (length <= max) return absl::OkStatus();
  return InvalidParameter(field, Quote(text), " has ", Counted(length, "character"),
                          "; use at most ", WithCommas(max));
}

absl::Status CheckRange(absl::string_view field, int64_t value, int64_t min, int64_t max) {
  if (value >= min && value <= max) return absl::OkStatus();
  return InvalidParameter(field, value, " is out of range; use ", WithCommas(min), " to ",
                          WithCommas(max));
}

absl::Status CheckCount(absl::string_view field, int64_t count, int64_t min, int64_t max) {
  if (count >= min && count <= max) return absl::OkStatus();
  return InvalidParameter(field, "has ", WithCommas(count), count == 1 ? " entry" : " entries",
                          "; give ", min == 0 ? "at most " : WithCommas(min) + " to ",
                          WithCommas(max));
}

absl::Status CheckTags(absl::string_view field,
                       const google::protobuf::RepeatedPtrField<v1::Tag>& tags) {
  RETURN_IF_ERROR(CheckCount(field, tags.size(), 0, kMaxTags));
  absl::flat_hash_set<absl::string_view> keys;
  for (int i = 0; i < tags.size(); ++i) {
    const std::string path = absl::StrCat(field, "[", i, "]");
    RETURN_IF_ERROR(CheckTag(path, tags[i]));
    if (!keys.insert(tags[i].key()).second) {
      return InvalidParameter(path + ".key", Quote(tags[i].key()), " is given twice; keep one");
    }
  }
  return absl::OkStatus();
}

}  // namespace berth
