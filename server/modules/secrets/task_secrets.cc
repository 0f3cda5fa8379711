#include "server/modules/secrets/task_secrets.h"

#include <google/protobuf/stubs/common.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "codec/tree.h"
#include "model/definition_secrets.h"

namespace berth::secrets {
namespace {

using absl::StrCat;
using Values = google::protobuf::RepeatedPtrField<agent::v1::SecretValue>;

// This bounds the engine's work for one task, since a secret is decrypted and parsed again for each
// reference to it.
constexpr size_t kMaxReadMib = 2;

absl::Status Fault(absl::string_view what) { return absl::InvalidArgumentError(what); }

// The parser's errors would quote the secret, so they are replaced.
absl::StatusOr<std::string> MemberOf(absl::string_view json, absl::string_view key) {
  const absl::StatusOr<Node> root = ParseJson(json, JsonComments::kRefused);
  if (!root.ok() || root->kind != Node::Kind::kObject) {
    return Fault(StrCat("is not a JSON object, so it has no key ", Quote(key)));
  }
  const auto member = std::ranges::find(root->children, key, &Node::key);
  if (member == root->children.end()) return Fault(StrCat("has no JSON key ", Quote(key)));
  if (member->kind != Node::Kind::kScalar || absl::StrContains(member->text, '\0')) {
    return Fault(StrCat("has no plain text or number under the JSON key ", Quote(key)));
  }
  return member->text;
}

class TaskSecretCollector {
 public:
  explicit TaskSecretCollector(SecretSource source) : source_(source) {}

  void Add(const v1::ContainerDefinition& container, agent::v1::ContainerSecrets& out) {
    container_ = container.name();
    AddAll(container.secrets(), *out.mutable_environment());
    if (!UsesOwnLogs(container.log_configuration())) {
      AddAll(container.log_configuration().secret_options(), *out.mutable_log_options());
    }
    if (!container.has_repository_credentials()) return;
    Use("repositoryCredentials", container.repository_credentials().credentials_parameter(),
        [&login = *out.mutable_registry_login()](const std::string& value) -> absl::Status {
          ASSIGN_OR_RETURN(*login.mutable_username(), MemberOf(value, "username"));
          ASSIGN_OR_RETURN(*login.mutable_password(), MemberOf(value, "password"));
          return absl::OkStatus();
        });
  }

  const absl::Status& status() const { return status_; }

 private:
  using ValueSink = absl::FunctionRef<absl::Status(const std::string&)>;

  void AddAll(const google::protobuf::RepeatedPtrField<v1::Secret>& secrets, Values& out) {
    for (const v1::Secret& secret : secrets) {
      Use(secret.name(), secret.value_from(), [&](const std::string& value) {
        agent::v1::SecretValue& added = *out.Add();
        added.set_name(secret.name());
        added.set_value(value);
        return absl::OkStatus();
      });
    }
  }

  void Use(absl::string_view purpose, absl::string_view text, ValueSink take) {
    if (bytes_ > kMaxTaskSecretsBytes || read_bytes_ > kMaxReadMib << 20) return;
    const absl::StatusOr<SecretReference> reference = SecretReference::Parse(text);
    if (!reference.ok()) return status_.Update(reference.status());
    const absl::Status result = Fetch(*reference, take);
    if (result.ok()) return;
    status_.Update(Fault(StrCat("the secret \"", reference->name, "\", for ", Quote(purpose),
                                " in container ", container_, ", ", result.message())));
  }

  absl::Status Fetch(const SecretReference& reference, ValueSink take) {
    ASSIGN_OR_RETURN(std::string value, source_(reference));
    if ((read_bytes_ += value.size()) > kMaxReadMib << 20) {
      return Fault(StrCat("is read whole for each key, which takes the task past ", kMaxReadMib,
                          " MiB; split it into smaller secrets"));
    }
    if (!reference.json_key.empty()) {
      ASSIGN_OR_RETURN(value, MemberOf(value, reference.json_key));
    }
    bytes_ += value.size();
    if (bytes_ <= kMaxTaskSecretsBytes) return take(value);
    return Fault(StrCat("takes the task's secrets past ", kMaxTaskSecretsBytes >> 10, " KiB"));
  }

  const SecretSource source_;
  absl::string_view container_;
  size_t bytes_ = 0;
  size_t read_bytes_ = 0;
  absl::Status status_;
};

}  // namespace

absl::Status CheckSecretValue(absl::string_view value) {
  if (value.empty()) return Fault("is empty");
  if (value.size() > kMaxSecretBytes) {
    return Fault(StrCat("is longer than ", kMaxSecretBytes >> 10, " KiB"));
  }
  if (absl::StrContains(value, '\0') || !google::protobuf::internal::IsStructurallyValidUTF8(
                                            value.data(), static_cast<int>(value.size()))) {
    return Fault(
        "is not UTF-8 text, or holds a NUL; save text as UTF-8, and encode binary data, as with "
        "base64");
  }
  return absl::OkStatus();
}

std::string WithoutLoneLineEnd(absl::string_view text) {
  absl::string_view line = text;
  if (absl::ConsumeSuffix(&line, "\n")) absl::ConsumeSuffix(&line, "\r");
  return std::string(absl::StrContains(line, '\n') ? text : line);
}

absl::StatusOr<agent::v1::TaskSecrets> ResolveSecrets(const v1::TaskDefinition& definition,
                                                      SecretSource source) {
  agent::v1::TaskSecrets secrets;
  TaskSecretCollector collector(source);
  for (const v1::ContainerDefinition& container : definition.container_definitions()) {
    collector.Add(container, *secrets.add_containers());
  }
  RETURN_IF_ERROR(collector.status());
  return secrets;
}

std::vector<SecretReference> ReferencesIn(const v1::TaskDefinition& definition) {
  std::vector<SecretReference> references;
  if (!NeedsSecrets(definition)) return references;
  ResolveSecrets(definition, [&](const SecretReference& reference) -> absl::StatusOr<std::string> {
    references.push_back(reference);
    return absl::CancelledError("");
  }).IgnoreError();
  return references;
}

}  // namespace berth::secrets
