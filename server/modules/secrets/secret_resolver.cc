#include "server/modules/secrets/secret_resolver.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "model/definition_secrets.h"
#include "server/modules/secrets/task_secrets.h"

namespace berth::secrets {
namespace {

using absl::StrCat;

// On ECS, the stop reason of a task that cannot get its secrets starts with this text.
constexpr absl::string_view kFailure = "ResourceInitializationError: ";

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
  if (const SecretStore::Secret* secret = store_.Resolve(task.cluster(), reference)) {
    return store_.Decrypt(*secret);
  }
  if (hook_ == nullptr || !hook_->Serves(task.cluster())) {
    // RDS's names have a "!", which a shell would expand.
    const char* quote = absl::StrContains(reference.name, '!') ? "'" : "";
    return absl::NotFoundError(
        StrCat("does not exist; create it with `berth secret put ", quote, reference.name, quote,
               " --cluster ", task.cluster(), "`",
               reference.suffixed_name.empty() ? "" : ", or as " + reference.suffixed_name));
  }
  const Fetch& fetch = StartFetch(task.id, {task.cluster(), reference.name, reference.suffixed_name,
                                            reference.version_stage, reference.version_id});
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
