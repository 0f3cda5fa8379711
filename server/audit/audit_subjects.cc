#include "server/audit/audit_subjects.h"

#include <algorithm>
#include <span>

#include "absl/container/node_hash_map.h"
#include "absl/strings/str_cat.h"

namespace berth {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Names = std::span<const absl::string_view>;

constexpr int kMaxListedSubjects = 10;
constexpr size_t kMaxValueBytes = 300;

// A listed field that holds messages is searched in turn for the same names.
// clang-format off
constexpr absl::string_view kRequestFields[] = {
    "all_clusters", "arn", "capacity_provider", "capacity_providers", "cluster", "cluster_name",
    "clusters", "compute_environment", "compute_environment_name", "container",
    "container_instance", "container_instances", "count", "desired_count", "dry_run", "family",
    "force", "gpu_id", "group", "group_id", "group_name", "id", "job_definition",
    "job_definition_name", "job_id", "job_name", "job_queue", "job_queue_name", "lift", "name",
    "names", "privileged", "reads_secrets", "resource_arn", "resource_id", "resource_ids", "role",
    "rule_id", "rule_ids", "secret_id", "service", "service_name", "start", "state", "status",
    "task", "task_definition", "task_definitions", "tasks"};
constexpr absl::string_view kResultFields[] = {
    "arn", "group_id", "id", "job_definition_arn", "job_id", "join_token", "key", "rule_id",
    "rules", "task_arn", "task_definition", "task_definition_arn", "tasks"};
// clang-format on

// The result is cached, because the engine's thread needs it for each audited call.
const std::vector<const FieldDescriptor*>& FieldsOf(const google::protobuf::Descriptor& type,
                                                    Names names) {
  thread_local absl::node_hash_map<std::pair<const google::protobuf::Descriptor*, const void*>,
                                   std::vector<const FieldDescriptor*>>
      known;
  const auto [entry, is_new] = known.try_emplace(std::pair(&type, names.data()));
  for (int index = 0; is_new && index < type.field_count(); ++index) {
    if (std::ranges::count(names, type.field(index)->name()) > 0) {
      entry->second.push_back(type.field(index));
    }
  }
  return entry->second;
}

// `index` is negative for a field that is not a list.
std::string ValueOf(const Message& message, const FieldDescriptor& field, int index) {
  const auto& reflection = *message.GetReflection();
  if (field.type() == FieldDescriptor::TYPE_STRING) {
    std::string scratch;
    const std::string& text =
        index < 0 ? reflection.GetStringReference(message, &field, &scratch)
                  : reflection.GetRepeatedStringReference(message, &field, index, &scratch);
    return text.substr(0, kMaxValueBytes);
  }
  if (index >= 0) return "";
  if (field.type() == FieldDescriptor::TYPE_INT32) {
    return absl::StrCat(reflection.GetInt32(message, &field));
  }
  if (field.type() != FieldDescriptor::TYPE_BOOL) return "";
  return reflection.GetBool(message, &field) ? "true" : "false";
}

void Append(const std::string& subject, std::string value, AuditEntry& entry) {
  if (!entry.subjects.empty() && entry.subjects.back().first == subject) {
    absl::StrAppend(&entry.subjects.back().second, " ", value);
  } else {
    entry.subjects.emplace_back(subject, std::move(value));
  }
}

// If `subject` is given, only the first listed field that a message has set is taken, and all
// values are recorded under that name.
void Collect(const Message& message, Names names, const std::string* subject, AuditEntry& entry) {
  const auto& reflection = *message.GetReflection();
  for (const FieldDescriptor* field : FieldsOf(*message.GetDescriptor(), names)) {
    const std::string& name = subject != nullptr ? *subject : field->json_name();
    const bool list = field->is_repeated();
    const int count =
        list ? reflection.FieldSize(message, field) : (reflection.HasField(message, field) ? 1 : 0);
    for (int index = 0; index < std::min(count, kMaxListedSubjects); ++index) {
      if (field->message_type() == nullptr) {
        Append(name, ValueOf(message, *field, list ? index : -1), entry);
      } else {
        Collect(list ? reflection.GetRepeatedMessage(message, field, index)
                     : reflection.GetMessage(message, field),
                names, subject, entry);
      }
    }
    if (count > kMaxListedSubjects)
      Append(name, absl::StrCat("and ", count - kMaxListedSubjects, " more"), entry);
    if (count > 0 && subject != nullptr) return;
  }
}

}  // namespace

void AddRequestSubjects(const Message& request, AuditEntry& entry) {
  Collect(request, kRequestFields, nullptr, entry);
}

void AddResult(const Message& response, AuditEntry& entry) {
  const std::string subject = "result";
  Collect(response, kResultFields, &subject, entry);
}

}  // namespace berth
