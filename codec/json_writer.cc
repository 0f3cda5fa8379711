#include <google/protobuf/timestamp.pb.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "codec/json.h"
#include "codec/layout.h"
#include "codec/tree.h"

namespace berth {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;
using google::protobuf::Timestamp;

constexpr size_t kTypicalReplyBytes = 2048;

// One value of a field: the field itself, or an item of its list.
struct FieldValue {
  static constexpr int kSingular = -1;

  template <typename T>
  T Get(T (Reflection::*singular)(const Message&, const FieldDescriptor*) const,
        T (Reflection::*repeated)(const Message&, const FieldDescriptor*, int) const) const {
    return index == kSingular ? (reflection.*singular)(message, layout.field)
                              : (reflection.*repeated)(message, layout.field, index);
  }

  const std::string& GetString(std::string& scratch) const {
    return index == kSingular
               ? reflection.GetStringReference(message, layout.field, &scratch)
               : reflection.GetRepeatedStringReference(message, layout.field, index, &scratch);
  }

  const Message& GetMessage() const {
    return index == kSingular ? reflection.GetMessage(message, layout.field)
                              : reflection.GetRepeatedMessage(message, layout.field, index);
  }

  const Message& message;
  const Reflection& reflection;
  const FieldLayout& layout;
  int index = kSingular;
};

bool NeedsNoEscape(char byte) { return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\'; }

// Appends the character that `text` starts with, and returns the bytes that it took. No control
// character comes through, since the output may go to a terminal.
size_t AppendEscaped(absl::string_view text, std::string& out) {
  constexpr absl::string_view kSpecial = "\"\\\n\r\t";
  if (const size_t special = kSpecial.find(text[0]); special != kSpecial.npos) {
    out += {'\\', "\"\\nrt"[special]};
    return 1;
  }
  if (const size_t length = PrintableLength(text); length > 0) {
    out.append(text.data(), length);
    return length;
  }
  const auto first = static_cast<unsigned char>(text[0]);
  const auto second = static_cast<unsigned char>(text.size() > 1 ? text[1] : 0);
  const bool wide_control = first == 0xC2 && second >= 0x80 && second < 0xA0;
  const unsigned code = wide_control ? second : first < 0x80 ? first : 0xFFFD;
  absl::StrAppend(&out, "\\u", absl::Hex(code, absl::kZeroPad4));
  return wide_control ? 2 : 1;
}

void AppendString(absl::string_view text, std::string& out) {
  out += '"';
  while (!text.empty()) {
    size_t plain = 0;
    while (plain < text.size() && NeedsNoEscape(text[plain])) ++plain;
    out.append(text.data(), plain);
    text.remove_prefix(plain);
    if (!text.empty()) text.remove_prefix(AppendEscaped(text, out));
  }
  out += '"';
}

void AppendTree(const Node& node, std::string& out) {
  if (node.kind == Node::Kind::kScalar && node.quoted) return AppendString(node.text, out);
  if (node.kind == Node::Kind::kScalar) return absl::StrAppend(&out, node.text);
  if (node.kind == Node::Kind::kNull) return absl::StrAppend(&out, "null");
  const bool is_object = node.kind == Node::Kind::kObject;
  out += is_object ? '{' : '[';
  for (const Node& child : node.children) {
    if (&child != &node.children.front()) out += ',';
    if (is_object) {
      AppendString(child.key, out);
      out += ':';
    }
    AppendTree(child, out);
  }
  out += is_object ? '}' : ']';
}

class Writer {
 public:
  explicit Writer(JsonDialect dialect) : aws_(dialect == JsonDialect::kAws) {
    out_.reserve(kTypicalReplyBytes);
  }

  void WriteObject(const Message& message) {
    const Reflection& reflection = *message.GetReflection();
    const std::span<const FieldLayout> fields = LayoutOf(*message.GetDescriptor());
    if (fields.size() == 1 && fields[0].bare) {
      return WriteList({message, reflection, fields[0]},
                       reflection.FieldSize(message, fields[0].field));
    }
    Open('{');
    for (const FieldLayout& layout : fields) {
      if (!(aws_ && layout.berth_only)) WriteField({message, reflection, layout});
    }
    Close('}');
  }

  std::string Finish() && { return std::move(out_); }

 private:
  void WriteField(FieldValue item) {
    const FieldLayout& layout = item.layout;
    if (!layout.field->is_repeated()) {
      const bool can_be_absent =
          layout.has_presence || layout.type == FieldDescriptor::CPPTYPE_STRING;
      if (can_be_absent && !item.reflection.HasField(item.message, layout.field)) return;
      WriteName(layout.name);
      return WriteValue(item);
    }
    const int size = item.reflection.FieldSize(item.message, layout.field);
    if (size == 0 && !layout.always) return;
    WriteName(layout.name);
    layout.field->is_map() ? WriteMap(item, size) : WriteList(item, size);
  }

  void WriteList(FieldValue item, int size) {
    Open('[');
    for (item.index = 0; item.index < size; ++item.index) {
      StartItem();
      WriteValue(item);
    }
    Close(']');
  }

  // The entries are sorted, because a map's own order differs from run to run. Every map of the API
  // has string keys.
  void WriteMap(FieldValue item, int size) {
    const auto entry_layout = LayoutOf(*item.layout.field->message_type());
    std::vector<std::pair<std::string, const Message*>> entries;
    for (item.index = 0; item.index < size; ++item.index) {
      const Message& entry = item.GetMessage();
      entries.emplace_back(entry.GetReflection()->GetString(entry, entry_layout[0].field), &entry);
    }
    std::ranges::sort(entries);
    Open('{');
    for (const auto& [key, entry] : entries) {
      StartItem();
      WriteString(key);
      out_ += aws_ ? ":" : ": ";
      WriteValue({*entry, *entry->GetReflection(), entry_layout[1]});
    }
    Close('}');
  }

  void WriteValue(const FieldValue& item) {
    switch (item.layout.type) {
      case FieldDescriptor::CPPTYPE_STRING: {
        const std::string& text = item.GetString(scratch_);
        if (item.layout.field->type() != FieldDescriptor::TYPE_BYTES) return WriteString(text);
        return WriteString(absl::Base64Escape(text));
      }
      case FieldDescriptor::CPPTYPE_MESSAGE:
        if (item.layout.field->message_type() != timestamp_) return WriteObject(item.GetMessage());
        return WriteTime(static_cast<const Timestamp&>(item.GetMessage()));
      case FieldDescriptor::CPPTYPE_BOOL:
        out_ += item.Get(&Reflection::GetBool, &Reflection::GetRepeatedBool) ? "true" : "false";
        return;
      case FieldDescriptor::CPPTYPE_INT32:
        return WriteNumber(item.Get(&Reflection::GetInt32, &Reflection::GetRepeatedInt32));
      case FieldDescriptor::CPPTYPE_INT64:
        return WriteNumber(item.Get(&Reflection::GetInt64, &Reflection::GetRepeatedInt64));
      case FieldDescriptor::CPPTYPE_UINT32:
        return WriteNumber(item.Get(&Reflection::GetUInt32, &Reflection::GetRepeatedUInt32));
      case FieldDescriptor::CPPTYPE_UINT64:
        return WriteNumber(item.Get(&Reflection::GetUInt64, &Reflection::GetRepeatedUInt64));
      case FieldDescriptor::CPPTYPE_DOUBLE:
        return WriteNumber(item.Get(&Reflection::GetDouble, &Reflection::GetRepeatedDouble));
      case FieldDescriptor::CPPTYPE_FLOAT:
        return WriteNumber(item.Get(&Reflection::GetFloat, &Reflection::GetRepeatedFloat));
      case FieldDescriptor::CPPTYPE_ENUM:
        return WriteString(item.Get(&Reflection::GetEnum, &Reflection::GetRepeatedEnum)->name());
    }
  }

  template <typename Number>
  void WriteNumber(Number number) {
    if (!std::isfinite(number)) {
      out_ += "null";
      return;
    }
    char digits[32];
    if (number == 0) number = 0;  // Drops the sign of -0, which parsers read as the integer 0.
    out_.append(digits, std::to_chars(std::begin(digits), std::end(digits), number).ptr);
  }

  void WriteTime(const Timestamp& timestamp) {
    if (aws_) {
      return absl::StrAppend(&out_, timestamp.seconds(), ".",
                             absl::Dec(timestamp.nanos() / 1'000'000, absl::kZeroPad3));
    }
    const absl::Time time =
        absl::FromUnixSeconds(timestamp.seconds()) + absl::Nanoseconds(timestamp.nanos());
    WriteString(absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone()));
  }

  void WriteString(absl::string_view text) { AppendString(text, out_); }

  void WriteName(absl::string_view name) {
    StartItem();
    out_ += '"';
    out_.append(name.data(), name.size());
    out_ += '"';
    out_ += ':';
    if (!aws_) out_ += ' ';
  }

  void Open(char bracket) {
    out_ += bracket;
    ++depth_;
    is_empty_ = true;
  }

  void StartItem() {
    if (!std::exchange(is_empty_, false)) out_ += ',';
    BreakLine();
  }

  void Close(char bracket) {
    --depth_;
    if (!std::exchange(is_empty_, false)) BreakLine();
    out_ += bracket;
  }

  void BreakLine() {
    if (!aws_) out_.append("\n").append(2 * depth_, ' ');
  }

  const bool aws_;
  const google::protobuf::Descriptor* const timestamp_ = Timestamp::descriptor();
  std::string out_;
  std::string scratch_;
  size_t depth_ = 0;
  bool is_empty_ = true;  // Whether the innermost open list or object has no items yet.
};

}  // namespace

std::string JsonString(absl::string_view text) {
  std::string out;
  AppendString(text, out);
  return out;
}

std::string CompactJson(const Node& tree) {
  std::string out;
  AppendTree(tree, out);
  return out;
}

std::string ToJson(const Message& message, JsonDialect dialect) {
  Writer writer(dialect);
  writer.WriteObject(message);
  return std::move(writer).Finish();
}

}  // namespace berth
