#include "absl/container/btree_map.h"
#include "absl/strings/match.h"
#include "base/status.h"
#include "base/text.h"
#include "server/lookup/lookup.h"
#include "server/modules/instances/module.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/page.h"

namespace berth::instances {
namespace {

constexpr size_t kMaxCustomAttributes = 100;

using AttributeList = google::protobuf::RepeatedPtrField<v1::Attribute>;

enum class Edit { kPut, kDelete };

absl::Status CheckEdit(const std::string& field, const v1::Attribute& attribute,
                       const Instance& instance, Edit edit) {
  const std::string& name = attribute.name();
  if (!IsAttributeName(name)) {
    return InvalidParameter(field + ".name", Quote(name),
                            " is not valid; use 1 to 128 letters, digits and - _ . / \\");
  }
  if (absl::StartsWith(name, "ecs.") || absl::StartsWith(name, "berth.")) {
    return InvalidParameter(field + ".name", Quote(name), " is built in, and only the agent sets ",
                            "it; use a name that does not start with ecs. or berth.");
  }
  if (edit == Edit::kPut && !IsAttributeValue(attribute.value())) {
    return InvalidParameter(field + ".value", Quote(attribute.value()), " is not valid; use up to ",
                            "128 printable ASCII characters, with no space at either end");
  }
  if (edit == Edit::kDelete && instance.agent_attributes.contains(name) &&
      !instance.custom_attributes.contains(name)) {
    return InvalidParameter(field + ".name", Quote(name), " comes from the agent on ",
                            instance.host_id, "; restart that without its --attribute flag");
  }
  return absl::OkStatus();
}

absl::Status EditAttributes(Call& call, absl::string_view cluster_name,
                            const AttributeList& attributes, Edit edit, AttributeList& done) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, cluster_name));
  RETURN_IF_ERROR(CheckCount("attributes", attributes.size(), 1, kMaxNamesPerCall));
  absl::btree_map<uint32_t, Attributes> results;  // Keyed by the instance's ordinal.
  for (int index = 0; index < attributes.size(); ++index) {
    const v1::Attribute& attribute = attributes[index];
    const std::string field = absl::StrCat("attributes[", index, "]");
    const absl::StatusOr<const Instance*> target =
        RequireInstance(call, *cluster, field + ".targetId", attribute.target_id());
    if (!target.ok()) {
      return EcsError(target.status().code(), "TargetNotFoundException", target.status().message());
    }
    const Instance& instance = **target;
    RETURN_IF_ERROR(CheckEdit(field, attribute, instance, edit));
    Attributes& result =
        results.try_emplace(instance.ordinal, instance.custom_attributes).first->second;
    if (edit == Edit::kPut) {
      result[attribute.name()] = attribute.value();
    } else {
      result.erase(attribute.name());
    }
    if (result.size() > kMaxCustomAttributes) {
      return EcsError(absl::StatusCode::kInvalidArgument, "AttributeLimitExceededException",
                      absl::StrCat(field, ": ", instance.host_id, " would have more than ",
                                   kMaxCustomAttributes, " custom attributes; delete some first"));
    }
    v1::Attribute& out = *done.Add() = attribute;
    out.set_target_id(call.arns.OfInstance(cluster->name(), instance.id));
  }
  for (auto& [ordinal, result] : results) {
    call.transaction.UpdateInstance(
        *cluster->instances.at(ordinal),
        [&result = result](Instance& instance) { instance.custom_attributes = std::move(result); });
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status PutAttributes(Call& call, const v1::PutAttributesRequest& request,
                           v1::PutAttributesResponse& response) {
  return EditAttributes(call, request.cluster(), request.attributes(), Edit::kPut,
                        *response.mutable_attributes());
}

absl::Status DeleteAttributes(Call& call, const v1::DeleteAttributesRequest& request,
                              v1::DeleteAttributesResponse& response) {
  return EditAttributes(call, request.cluster(), request.attributes(), Edit::kDelete,
                        *response.mutable_attributes());
}

absl::Status ListAttributes(Call& call, const v1::ListAttributesRequest& request,
                            v1::ListAttributesResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  ASSIGN_OR_RETURN(Page page, Page::For("attributes", request));
  const auto& instances = cluster->instances;
  bool open = true;
  for (auto it = instances.lower_bound(ReadBigEndian(page.after())); open && it != instances.end();
       ++it) {
    for (const auto& [name, value] : it->second->attributes->values) {
      const std::string position = BigEndian(it->first) + name;
      if (position <= page.after()) continue;
      const bool matches = PassesFilter(request.attribute_name(), name) &&
                           PassesFilter(request.attribute_value(), value);
      open = page.Admit(position, matches);
      if (!open) break;
      if (!matches) continue;
      v1::Attribute& out = *response.add_attributes();
      out.set_name(name);
      out.set_value(value);
      out.set_target_id(call.arns.OfInstance(cluster->name(), it->second->id));
    }
  }
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

}  // namespace berth::instances
