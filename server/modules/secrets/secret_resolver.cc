#include "server/modules/secrets/secret_resolver.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "model/definition_secrets.h"
#include "server/modules/secrets/task_secrets.h"

namespace berth::secrets {
namespace {

using absl::StrCat;

// On ECS, the stop reason of a task that cannot get its secrets starts with this text.
constexpr absl::string_view kFailure = "ResourceInitializationError: ";

std::string CommandToStore(const std::string& name, const std::string& version,
                           const std::string& scope) {
  return StrCat("`berth secret put ", ShellWord(name),
                version.empty() ? "" : " --version " + ShellWord(version),
                scope.empty() ? " --all-clusters" : " --cluster " + scope, "`");
}

// Says why a stored secret has no value for the reference of a task in `cluster`.
absl::Status LacksValue(const Secret& secret, const SecretReference& reference,
                        const std::string& cluster) {
  const std::string& version = reference.version();
  // A current value that is put with --all-clusters would share an unshared secret with every team.
  const std::string command = secret.unshared() && version.empty()
                                  ? CommandToStore(reference.id(), "", cluster)
                                  : CommandToStore(secret.name(), version, secret.cluster());
  if (secret.deleted_at() != 0)
    return absl::NotFoundError("was deleted; restore it, or store it again with " + command);
  return absl::NotFoundError(StrCat("has no ",
                                    version.empty() ? "current value" : "version " + Quote(version),
                                    "; store it with ", command));
}

SecretQuery QueryFor(const std::string& cluster, const SecretReference& reference) {
  const std::optional<SecretReference::Split> split = reference.SplitSuffix();
  const bool has_suffix = split && split->LooksRandom();
  return {.cluster = cluster,
          .name = has_suffix ? split->stem : reference.name,
          .suffixed_name = has_suffix ? reference.name : "",
          .version_stage = reference.version_stage,
          .version_id = reference.version_id,
          .arn = reference.arn};
}

}  // namespace

SecretResolver::SecretResolver(const State& state, const SecretStore& store, SecretHook* hook,
                               Outbox& outbox, agents::AssignmentSender& assignments)
    : state_(state), store_(store), hook_(hook), outbox_(outbox), assignments_(assignments) {
  assignments.AddDecorator(std::bind_front(&SecretResolver::AttachSecrets, this));
}

void SecretResolver::AttachSecrets(InstanceId to, agent::v1::Assignments& assignments) {
  if (std::ranges::none_of(assignments.definitions(), NeedsSecrets)) return;
  for (agent::v1::Assignment& assignment : *assignments.mutable_tasks()) {
    if (assignment.stop()) continue;
    const Task& task = *state_.FindTask(*TaskId::Parse(assignment.task_id()));
    if (task.status == TaskStatus::kPending && task.placement->instance == to &&
        NeedsSecrets(*task.task_template->definition)) {
      AttachToTask(task, assignment);
    }
  }
}

void SecretResolver::AttachToTask(const Task& task, agent::v1::Assignment& assignment) {
  assignment.set_needs_secrets(true);
  absl::StatusOr<agent::v1::TaskSecrets> secrets =
      ResolveSecrets(*task.task_template->definition,
                     [&](const SecretReference& reference) { return ValueOf(task, reference); });
  if (fetches_by_task_.contains(task.id) && !IsAnswered(task.id)) return;
  fetches_by_task_.erase(task.id);
  if (secrets.ok()) {
    *assignment.mutable_secrets() = *std::move(secrets);
  } else {
    assignment.mutable_secrets()->set_error(StrCat(kFailure, secrets.status().message()));
  }
}

absl::StatusOr<std::string> SecretResolver::ValueOf(const Task& task,
                                                    const SecretReference& reference) {
  if (const Secret* secret = store_.Resolve(task.cluster(), *task.task_template, reference)) {
    const SecretVersion* version = FindUsableVersion(*secret, reference);
    if (version == nullptr) return LacksValue(*secret, reference, task.cluster());
    return store_.Decrypt(*secret, *version);
  }
  if (hook_ == nullptr || !hook_->Serves(task.cluster())) {
    return absl::NotFoundError(
        StrCat("does not exist", reference.arn.empty() ? "" : " under its ARN", "; create it with ",
               CommandToStore(reference.id(), reference.version(), task.cluster())));
  }
  const Fetch& fetch = StartFetch(task.id, QueryFor(task.cluster(), reference));
  if (!fetch.value) return absl::UnavailableError("is on its way");
  const auto unavailable = [](absl::string_view why) {
    return absl::NotFoundError(StrCat("is not in the store, and the hook", why));
  };
  if (!fetch.value->ok()) return unavailable(StrCat(" ", fetch.value->status().message()));
  const absl::Status usable = CheckSecretValue(**fetch.value);
  if (!usable.ok()) return unavailable(StrCat("'s output ", usable.message()));
  return *fetch.value;
}

const SecretResolver::Fetch& SecretResolver::StartFetch(TaskId task, const SecretQuery& query) {
  std::shared_ptr<Fetch>& own = fetches_by_task_[task][query];
  if (own != nullptr) return *own;
  std::shared_ptr<Fetch>& shared = in_flight_[query];
  if (shared == nullptr) {
    shared = std::make_shared<Fetch>();
    outbox_.Add([hook = hook_, query] { hook->Fetch(query); });
  }
  shared->waiters.push_back(task);
  own = shared;
  return *own;
}

void SecretResolver::OnFetched(FetchedSecret fetched) {
  const auto entry = in_flight_.extract(fetched.query);
  if (!entry) return;
  entry.mapped()->value = std::move(fetched.value);
  for (const TaskId task : entry.mapped()->waiters) {
    if (IsAnswered(task)) ready_.push_back(task);
  }
}

void SecretResolver::BeforeScheduling() {
  for (const TaskId id : ready_) {
    const Task* task = state_.FindTask(id);
    if (task != nullptr && task->status == TaskStatus::kPending) {
      assignments_.Resend(task->placement->instance, id);
    }
  }
}

void SecretResolver::AfterScheduling() {
  for (const TaskId task : std::exchange(ready_, {})) {
    if (IsAnswered(task)) fetches_by_task_.erase(task);
  }
}

bool SecretResolver::IsAnswered(TaskId task) const {
  const auto asked = fetches_by_task_.find(task);
  return asked != fetches_by_task_.end() &&
         std::ranges::all_of(asked->second,
                             [](const auto& entry) { return entry.second->value.has_value(); });
}

}  // namespace berth::secrets
