#include <yaml.h>

#include <algorithm>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/check.h"
#include "base/status.h"
#include "base/text.h"
#include "codec/tree.h"

namespace berth {
namespace {

absl::string_view View(const yaml_char_t* text) {
  return absl::NullSafeStringView(reinterpret_cast<const char*>(text));
}

absl::Status ErrorAt(const yaml_mark_t& mark, absl::string_view problem) {
  return absl::InvalidArgumentError(
      absl::StrCat("line ", mark.line + 1, ", column ", mark.column + 1, ": ", problem));
}

bool IsIndentedWithTab(absl::string_view text, size_t line_index) {
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (line_index-- == 0) return line.find('\t') < line.find_first_not_of(" \t");
  }
  return false;
}

absl::Status ParserError(const yaml_parser_t& parser, absl::string_view text) {
  const absl::string_view problem = absl::NullSafeStringView(parser.problem);
  if (parser.error == YAML_READER_ERROR) {
    return SyntaxError(text, parser.problem_offset,
                       absl::StrCat(problem, "; the file must be text in UTF-8 or UTF-16"));
  }
  std::string message = absl::StrCat("invalid YAML: ", problem);
  if (parser.context != nullptr) {
    absl::StrAppend(&message, " ", parser.context, " that starts on line ",
                    parser.context_mark.line + 1);
  }
  if (IsIndentedWithTab(text, parser.problem_mark.line)) {
    absl::StrAppend(&message, "; indent with spaces, not tabs");
  }
  return ErrorAt(parser.problem_mark, message);
}

bool IsNull(absl::string_view text) {
  return text.empty() || text == "~" || text == "null" || text == "Null" || text == "NULL";
}

// Feeds the parser's events to a TreeBuilder. It also records them, so that an alias can replay its
// anchor's events and count against the same limits as text that was written out.
class Composer {
 public:
  absl::Status Take(const yaml_event_t& event) {
    switch (event.type) {
      case YAML_SCALAR_EVENT: {
        const auto& scalar = event.data.scalar;
        std::string text(reinterpret_cast<const char*>(scalar.value), scalar.length);
        const bool null = scalar.plain_implicit != 0 && IsNull(text);
        RETURN_IF_ERROR(CheckTag(View(scalar.tag)));
        RETURN_IF_ERROR(Feed({null ? Node::Kind::kNull : Node::Kind::kScalar, std::move(text),
                              /*quoted=*/scalar.style != YAML_PLAIN_SCALAR_STYLE}));
        NameAnchor(View(scalar.anchor), steps_.size() - 1);
        return absl::OkStatus();
      }
      case YAML_SEQUENCE_START_EVENT:
        return Open(Node::Kind::kList, event.data.sequence_start);
      case YAML_MAPPING_START_EVENT:
        return Open(Node::Kind::kObject, event.data.mapping_start);
      case YAML_SEQUENCE_END_EVENT:
      case YAML_MAPPING_END_EVENT:
        RETURN_IF_ERROR(Feed({}));
        NameAnchor(open_.back().anchor, open_.back().first_step);
        open_.pop_back();
        return absl::OkStatus();
      case YAML_ALIAS_EVENT:
        return Replay(View(event.data.alias.anchor));
      default:
        return absl::OkStatus();
    }
  }

  bool HasDocument() const { return !steps_.empty() && open_.empty(); }

  Node Finish() && { return std::move(builder_).Finish(); }

 private:
  struct Step {
    std::optional<Node::Kind> kind;  // A step without a kind closes a list or an object.
    std::string text;
    bool quoted = false;
  };
  struct OpenCollection {
    std::string anchor;
    size_t first_step;
  };

  static absl::Status CheckTag(absl::string_view tag) {
    if (tag.empty() || tag == "!") return absl::OkStatus();
    for (const char* type : {"str", "int", "float", "bool", "seq", "map"}) {
      if (tag == absl::StrCat("tag:yaml.org,2002:", type)) return absl::OkStatus();
    }
    return absl::InvalidArgumentError(
        absl::StrCat("the tag ", Quote(tag), " is not evaluated; write the value itself"));
  }

  template <typename StartEvent>
  absl::Status Open(Node::Kind kind, const StartEvent& start) {
    RETURN_IF_ERROR(CheckTag(View(start.tag)));
    open_.push_back({std::string(View(start.anchor)), steps_.size()});
    return Feed({kind});
  }

  void NameAnchor(absl::string_view anchor, size_t first_step) {
    if (!anchor.empty()) anchors_[anchor] = {first_step, steps_.size()};
  }

  absl::Status Replay(absl::string_view anchor) {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the alias ", Quote(anchor), " names no anchor that ends before it"));
    }
    for (size_t i = found->second.first; i < found->second.second; ++i) {
      if (const absl::Status status = Feed(steps_[i]); !status.ok()) {
        return absl::InvalidArgumentError(
            absl::StrCat("expanding the alias ", Quote(anchor), ": ", status.message()));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Feed(Step step) {
    const Step& kept = steps_.emplace_back(std::move(step));
    if (!kept.kind) return builder_.Close();
    if (!builder_.ExpectsKey()) return builder_.Add(*kept.kind, kept.text, kept.quoted);
    if (kept.kind == Node::Kind::kList || kept.kind == Node::Kind::kObject) {
      return absl::InvalidArgumentError("a key must be text; is this an unfilled {{ template }}?");
    }
    builder_.Key(kept.text);
    return absl::OkStatus();
  }

  TreeBuilder builder_;
  std::vector<Step> steps_;
  std::vector<OpenCollection> open_;
  absl::flat_hash_map<std::string, std::pair<size_t, size_t>> anchors_;
};

// Replaces each "<<" member with the members of its objects that are not there already.
absl::Status ResolveMerges(Node& node) {
  for (Node& child : node.children) RETURN_IF_ERROR(ResolveMerges(child));
  const auto merge = std::ranges::find(node.children, "<<", &Node::key);
  if (merge == node.children.end()) return absl::OkStatus();
  std::vector<Node> sources;
  if (merge->kind == Node::Kind::kList) {
    sources = std::move(merge->children);
  } else {
    sources.push_back(std::move(*merge));
  }
  node.children.erase(merge);
  absl::flat_hash_set<std::string> keys;
  for (const Node& member : node.children) keys.insert(member.key);
  for (Node& source : sources) {
    if (source.kind != Node::Kind::kObject) {
      return absl::InvalidArgumentError("the merge key << takes an object or a list of objects");
    }
    for (Node& member : source.children) {
      if (keys.insert(member.key).second) node.children.push_back(std::move(member));
    }
  }
  return absl::OkStatus();
}

// Whether the event belongs to no document, or to an empty one such as a closing "---" leaves.
bool HoldsNothing(const yaml_event_t& event) {
  if (event.type == YAML_SCALAR_EVENT) return event.data.scalar.length == 0;
  return event.type == YAML_DOCUMENT_START_EVENT || event.type == YAML_DOCUMENT_END_EVENT;
}

}  // namespace

absl::StatusOr<Node> ParseYaml(absl::string_view text) {
  if (text.empty()) return Node{};
  yaml_parser_t parser;
  BERTH_CHECK(yaml_parser_initialize(&parser) != 0);
  const absl::Cleanup delete_parser = [&parser] { yaml_parser_delete(&parser); };
  yaml_parser_set_input_string(&parser, reinterpret_cast<const yaml_char_t*>(text.data()),
                               text.size());
  yaml_parser_set_encoding(&parser, YAML_UTF8_ENCODING);

  Composer composer;
  while (true) {
    yaml_event_t event;
    if (yaml_parser_parse(&parser, &event) == 0) return ParserError(parser, text);
    const absl::Cleanup delete_event = [&event] { yaml_event_delete(&event); };
    if (event.type == YAML_STREAM_END_EVENT) break;
    if (composer.HasDocument()) {
      if (HoldsNothing(event)) continue;
      return ErrorAt(event.start_mark, "a second document starts here; give each its own file");
    }
    if (const absl::Status status = composer.Take(event); !status.ok()) {
      return ErrorAt(event.start_mark, status.message());
    }
  }
  Node root = std::move(composer).Finish();
  RETURN_IF_ERROR(ResolveMerges(root));
  return root;
}

}  // namespace berth
