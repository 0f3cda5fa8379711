#include "server/config/event_pattern.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/status.h"
#include "server/config/value_matcher.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth {
namespace {

// Returns whether `test` passes for the node or, if that is an array, for one of its elements.
bool AnyElement(const Node& node, absl::FunctionRef<bool(const Node&)> test) {
  if (node.kind != Node::Kind::kList) return test(node);
  return std::ranges::any_of(node.children,
                             [&](const Node& element) { return AnyElement(element, test); });
}

// An absent member is returned as an empty array, since EventBridge treats the two alike.
const Node& MemberOf(const Node& object, absl::string_view name) {
  static const Node& absent = *new Node{.kind = Node::Kind::kList};
  const auto member = std::ranges::find(object.children, name, &Node::key);
  return member == object.children.end() ? absent : *member;
}

}  // namespace

// What a pattern requires of one object of an event.
struct EventPattern::Object {
  using Struct = google::protobuf::Struct;
  using Value = google::protobuf::Value;

  // A member whose value is compared.
  struct Leaf {
    bool Matches(const Node& member) const;

    std::string name;
    std::vector<ValueMatcher> matchers;
    bool may_be_absent = false;
  };

  absl::Status AddAll(const std::string& path, const Struct& pattern);
  absl::Status Add(const std::string& path, const std::string& key, const Value& value);
  absl::Status AddLeaf(const std::string& path, const std::string& key, const Value& value);
  absl::Status AddChoice(const std::string& path, const Value& value);
  Object& Nested(const std::string& key);

  bool Matches(const Node& object, std::span<const absl::string_view> unknown = {}) const;
  bool MatchesMember(const Node& member) const;

  std::string name;  // The member that this object is for, if it is one of `nested`.
  std::vector<Leaf> leaves;
  std::vector<Object> nested;
  std::vector<std::vector<Object>> choices;  // One object of each "$or" must match.
};

absl::Status EventPattern::Object::AddAll(const std::string& path, const Struct& pattern) {
  if (pattern.fields().empty())
    return InvalidParameter(path, "is empty; name a field, or leave it out");
  // The order of a Struct differs from run to run, and the first error must not.
  std::map<std::string, const Value*> sorted;
  for (const auto& entry : pattern.fields()) sorted[entry.first] = &entry.second;
  for (const auto& [key, value] : sorted) {
    std::string member_path = path;
    AppendKeyToPath(key, member_path);
    RETURN_IF_ERROR(Add(member_path, key, *value));
  }
  return absl::OkStatus();
}

absl::Status EventPattern::Object::Add(const std::string& path, const std::string& key,
                                       const Value& value) {
  if (key == "$or") return AddChoice(path, value);
  // As in EventBridge, "detail.status" is another way to write a nested field.
  if (const size_t dot = key.find('.'); dot != std::string::npos) {
    if (std::ranges::count(key, '.') >= static_cast<int>(kMaxTreeDepth))
      return InvalidParameter(path, "is nested deeper than any event");
    return Nested(key.substr(0, dot)).Add(path, key.substr(dot + 1), value);
  }
  if (value.has_struct_value()) return Nested(key).AddAll(path, value.struct_value());
  return AddLeaf(path, key, value);
}

absl::Status EventPattern::Object::AddLeaf(const std::string& path, const std::string& key,
                                           const Value& value) {
  if (value.list_value().values().empty()) {
    return InvalidParameter(path, "must be a list of the values that match, such as [STOPPED], ",
                            "or an object of nested fields");
  }
  Leaf& leaf = leaves.emplace_back(Leaf{.name = key});
  return CheckEach(path, value.list_value().values(),
                   [&](const std::string& item_path, const Value& item) -> absl::Status {
                     ASSIGN_OR_RETURN(ValueMatcher matcher, CompileMatcher(item_path, item));
                     leaf.matchers.push_back(std::move(matcher));
                     leaf.may_be_absent |= MatchesAbsence(item);
                     return absl::OkStatus();
                   });
}

absl::Status EventPattern::Object::AddChoice(const std::string& path, const Value& value) {
  const auto& patterns = value.list_value().values();
  if (patterns.size() < 2 || !std::ranges::all_of(patterns, &Value::has_struct_value))
    return InvalidParameter(path, "must be a list of two or more patterns");
  std::vector<Object>& choice = choices.emplace_back();
  return CheckEach(path, patterns, [&](const std::string& item_path, const Value& item) {
    return choice.emplace_back().AddAll(item_path, item.struct_value());
  });
}

EventPattern::Object& EventPattern::Object::Nested(const std::string& key) {
  const auto found = std::ranges::find(nested, key, &Object::name);
  return found != nested.end() ? *found : nested.emplace_back(Object{.name = key});
}

bool EventPattern::Object::Leaf::Matches(const Node& member) const {
  bool is_present = false;
  const bool matched = AnyElement(member, [&](const Node& value) {
    if (value.kind == Node::Kind::kObject) return false;
    is_present = true;
    return std::ranges::any_of(matchers, [&](const ValueMatcher& match) { return match(value); });
  });
  return is_present ? matched : may_be_absent;
}

bool EventPattern::Object::Matches(const Node& object,
                                   std::span<const absl::string_view> unknown) const {
  const auto is_unknown = [&](absl::string_view key) {
    return std::ranges::count(unknown, key) > 0;
  };
  const auto leaf_matches = [&](const Leaf& leaf) {
    return is_unknown(leaf.name) || leaf.Matches(MemberOf(object, leaf.name));
  };
  const auto nested_matches = [&](const Object& inner) {
    return is_unknown(inner.name) || inner.MatchesMember(MemberOf(object, inner.name));
  };
  const auto choice_matches = [&](const std::vector<Object>& choice) {
    return std::ranges::any_of(choice,
                               [&](const Object& one) { return one.Matches(object, unknown); });
  };
  return std::ranges::all_of(leaves, leaf_matches) && std::ranges::all_of(nested, nested_matches) &&
         std::ranges::all_of(choices, choice_matches);
}

bool EventPattern::Object::MatchesMember(const Node& member) const {
  // An absent object has no members, which is what {exists: false} asks of it.
  if (member.children.empty()) return Matches(member);
  return AnyElement(member, [this](const Node& element) { return Matches(element); });
}

absl::StatusOr<EventPattern> EventPattern::Compile(const std::string& field,
                                                   const google::protobuf::Struct& pattern) {
  auto root = std::make_shared<Object>();
  RETURN_IF_ERROR(root->AddAll(field, pattern));
  EventPattern compiled;
  compiled.root_ = std::move(root);
  return compiled;
}

bool EventPattern::MayMatch(const Node& event, std::span<const absl::string_view> unknown) const {
  return root_ == nullptr || root_->Matches(event, unknown);
}

}  // namespace berth
