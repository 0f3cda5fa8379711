#include "codec/definition_forms.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "berth/v1/task_definition.pb.h"
#include "codec/layout.h"

namespace berth {
namespace {

constexpr absl::string_view kResourceType = "AWS::ECS::TaskDefinition";

bool HasField(const google::protobuf::Descriptor& type, absl::string_view key) {
  return std::ranges::any_of(LayoutOf(type), [key](const FieldLayout& field) {
    return absl::EqualsIgnoreCase(key, field.name);
  });
}

// Whether the member is a field that the server fills in, such as revision.
bool IsReadOnly(const Node& member) {
  return HasField(*v1::TaskDefinition::descriptor(), member.key) &&
         !HasField(*v1::RegisterTaskDefinitionRequest::descriptor(), member.key);
}

// Returns a CloudFormation resource's properties if it is a task definition, and otherwise null.
Node* DefinitionProperties(Node& resource) {
  const Node* type = resource.Find("Type");
  return type != nullptr && type->text == kResourceType ? resource.Find("Properties") : nullptr;
}

absl::StatusOr<Node> OnlyDefinitionAmong(Node& resources) {
  std::vector<Node*> found;
  for (Node& resource : resources.children) {
    if (Node* properties = DefinitionProperties(resource)) found.push_back(properties);
  }
  if (found.size() == 1) return std::move(*found[0]);
  return absl::InvalidArgumentError(absl::StrCat("Resources: expected one ", kResourceType,
                                                 ", found ", found.size(),
                                                 "; give each definition its own file"));
}

// Moves the wrapper's other members into the wrapped definition. The tags belong there, and any
// stray key is then reported as unknown.
Node Unwrap(Node& wrapper, Node& wrapped) {
  Node definition = std::exchange(wrapped, {});
  for (Node& member : wrapper.children) {
    const bool is_from_the_reply = absl::EqualsIgnoreCase(member.key, "ResponseMetadata") ||
                                   absl::EqualsIgnoreCase(member.key, "notes");
    const bool is_empty_list = member.kind == Node::Kind::kList && member.children.empty();
    if (&member == &wrapped || is_from_the_reply) continue;
    if (is_empty_list && definition.Find(member.key) != nullptr) continue;
    definition.children.push_back(std::move(member));
  }
  return definition;
}

absl::StatusOr<Node> FindDefinition(Node tree) {
  if (Node* properties = DefinitionProperties(tree)) return std::move(*properties);
  if (Node* resources = tree.Find("Resources"); resources != nullptr && !tree.Find("family")) {
    return OnlyDefinitionAmong(*resources);
  }
  Node* wrapped = tree.Find("taskDefinition");
  if (wrapped == nullptr) return tree;
  if (wrapped->kind == Node::Kind::kObject) return Unwrap(tree, *wrapped);
  return absl::InvalidArgumentError(
      "taskDefinition: expected the definition itself; this file only refers to one");
}

}  // namespace

absl::StatusOr<Node> ToRegistrationForm(Node tree) {
  if (tree.kind == Node::Kind::kNull) {
    return absl::InvalidArgumentError("expected a task definition, found nothing");
  }
  if (tree.kind == Node::Kind::kList) {
    return absl::InvalidArgumentError(
        "expected a task definition, found a list; if it lists containers, write "
        "{\"family\": NAME, \"containerDefinitions\": LIST}");
  }
  ASSIGN_OR_RETURN(Node definition, FindDefinition(std::move(tree)));
  std::erase_if(definition.children, IsReadOnly);
  // This is the only key whose CloudFormation name differs by more than its capital letter.
  if (Node* proxy = definition.Find("proxyConfiguration")) {
    if (Node* list = proxy->Find("ProxyConfigurationProperties")) list->key = "properties";
  }
  return definition;
}

}  // namespace berth
