#include "codec/ec2_query.h"

#include <google/protobuf/stubs/common.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "codec/bind.h"
#include "codec/layout.h"

namespace berth {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// The parts of a parameter's name, each with its length first, so that item 2 sorts before item 10.
using FormPath = std::vector<std::pair<size_t, std::string>>;
using FormValues = std::map<FormPath, std::string>;

absl::Status FormFault(absl::string_view name, absl::string_view problem) {
  return absl::InvalidArgumentError(absl::StrCat(Quote(name), ": ", problem));
}

absl::Status AddParameter(absl::string_view parameter, FormValues& values) {
  const std::pair<absl::string_view, absl::string_view> halves =
      absl::StrSplit(parameter, absl::MaxSplits('=', 1));
  if (halves.first == "Action" || halves.first == "Version") return absl::OkStatus();
  ASSIGN_OR_RETURN(
      std::string value,
      PercentDecoded(Quote(halves.first), absl::StrReplaceAll(halves.second, {{"+", " "}})));
  if (!google::protobuf::internal::IsStructurallyValidUTF8(value))
    return FormFault(halves.first, "is not UTF-8 text");
  FormPath path;
  for (const absl::string_view part : absl::StrSplit(halves.first, '.')) {
    if (part.empty() || path.size() == kMaxTreeDepth)
      return FormFault(halves.first, "is not the name of a parameter");
    path.emplace_back(part.size(), part).second.front() = absl::ascii_tolower(part.front());
  }
  if (values.size() == kMaxTreeValues)
    return FormFault(halves.first, absl::StrCat("a request has at most ",
                                                WithCommas(kMaxTreeValues), " parameters"));
  if (values.emplace(std::move(path), std::move(value)).second) return absl::OkStatus();
  return FormFault(halves.first, "is given twice; remove one");
}

// The paths are sorted, so each continues the last child of a node or begins a new one.
absl::StatusOr<Node> TreeOf(FormValues values) {
  Node root{.kind = Node::Kind::kObject};
  for (auto& [path, value] : values) {
    Node* node = &root;
    for (const auto& [length, part] : path) {
      const Node::Kind kind =
          std::ranges::all_of(part, absl::ascii_isdigit) ? Node::Kind::kList : Node::Kind::kObject;
      if (node->kind != Node::Kind::kNull && node->kind != kind) {
        return FormFault(path.front().second,
                         "mixes values, lists and structures; give it in one form");
      }
      node->kind = kind;
      if (node->children.empty() || node->children.back().key != part)
        node->children.push_back({.key = part});
      node = &node->children.back();
    }
    node->kind = Node::Kind::kScalar;
    node->text = std::move(value);
  }
  return root;
}

// `index` is negative for a field that is not a list.
std::string XmlValueOf(const Message& message, const FieldDescriptor* field, int index) {
  const google::protobuf::Reflection& fields = *message.GetReflection();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ToEc2Xml(index < 0 ? fields.GetMessage(message, field)
                                : fields.GetRepeatedMessage(message, field, index));
    case FieldDescriptor::CPPTYPE_BOOL:
      return fields.GetBool(message, field) ? "true" : "false";
    case FieldDescriptor::CPPTYPE_INT32:
      return absl::StrCat(fields.GetInt32(message, field));
    default:
      return EscapeXml(index < 0 ? fields.GetString(message, field)
                                 : fields.GetRepeatedString(message, field, index));
  }
}

}  // namespace

absl::StatusOr<std::string> PercentDecoded(absl::string_view field, absl::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<unsigned char>(text[at]);
    if (byte == '%') {
      const absl::string_view digits = text.substr(at + 1, 2);
      if (std::from_chars(digits.begin(), digits.end(), byte, 16).ptr - digits.begin() != 2) {
        return absl::InvalidArgumentError(
            absl::StrCat(field, ": ", Quote(text), " has a \"%\" without two hexadecimal digits; ",
                         "write it as %25"));
      }
      at += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

absl::Status FromEc2Form(absl::string_view form, Message& message) {
  FormValues values;
  for (const absl::string_view parameter : absl::StrSplit(form, '&', absl::SkipEmpty()))
    RETURN_IF_ERROR(AddParameter(parameter, values));
  ASSIGN_OR_RETURN(const Node tree, TreeOf(std::move(values)));
  return Bind(tree, DocumentSource::kAwsWire, message);
}

std::string ToEc2Xml(const Message& message) {
  const google::protobuf::Reflection& fields = *message.GetReflection();
  std::string xml;
  for (const FieldLayout& layout : LayoutOf(*message.GetDescriptor())) {
    if (layout.berth_only) continue;
    std::string content;
    if (layout.field->is_repeated()) {
      for (int index = 0; index < fields.FieldSize(message, layout.field); ++index) {
        absl::StrAppend(&content, "<item>", XmlValueOf(message, layout.field, index), "</item>");
      }
      if (content.empty() && !layout.always) continue;
    } else {
      const bool can_be_absent =
          layout.has_presence || layout.type == FieldDescriptor::CPPTYPE_STRING;
      if (can_be_absent && !fields.HasField(message, layout.field)) continue;
      content = XmlValueOf(message, layout.field, -1);
    }
    absl::StrAppend(&xml, "<", layout.name, ">", content, "</", layout.name, ">");
  }
  return xml;
}

// XML has no way to hold most control characters.
std::string EscapeXml(absl::string_view text) {
  return absl::StrReplaceAll(Printable(text), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

}  // namespace berth
