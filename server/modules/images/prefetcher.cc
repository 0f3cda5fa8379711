#include "server/modules/images/prefetcher.h"

#include <utility>

#include "server/modules/secrets/task_secrets.h"

namespace berth::images {

Prefetcher::Prefetcher(Transaction& transaction, Scheduler& scheduler, agents::AgentHub& hub,
                       const secrets::SecretStore& secrets)
    : state_(transaction.state()), scheduler_(scheduler), hub_(hub), secrets_(secrets) {
  using agent::v1::AgentMessage;
  transaction.changes().instance.Connect(this, &Prefetcher::OnInstanceChanged);
  scheduler.service_tracker().prefetch_wanted.Connect(this, &Prefetcher::OnWanted);
  hub.changes().connected.Connect(this, &Prefetcher::OnConnected);
  hub.OnMessage(AgentMessage::kPrefetched, [this](const Instance& from, AgentMessage& message) {
    OnAnswer(from, message.prefetched());
  });
}

void Prefetcher::OnWanted(const Service& service, const Instance& instance) {
  unanswered_[instance.id].insert(service.name());
  if (hub_.GenerationOf(instance.id) != 0) SendForService(service, instance);
}

void Prefetcher::OnConnected(const Instance& instance, const agent::v1::Hello& /*hello*/) {
  if (instance.gated && state_.FindMachine(instance.host_id) != nullptr)
    arrivals_.push_back(instance.id);
  const auto asked = unanswered_.find(instance.id);
  if (asked == unanswered_.end()) return;
  const Cluster& cluster = *state_.FindCluster(instance.cluster);
  std::erase_if(asked->second,
                [&](const std::string& name) { return cluster.FindService(name) == nullptr; });
  for (const std::string& name : asked->second)
    SendForService(*cluster.FindService(name), instance);
}

void Prefetcher::OnAnswer(const Instance& from, const agent::v1::PrefetchSubject& subject) {
  const Service* service = state_.FindCluster(from.cluster)->FindService(subject.service());
  if (service == nullptr || service->record.primary() != subject.deployment()) return;
  if (unanswered_[from.id].erase(subject.service()) > 0)
    scheduler_.service_tracker().OnPrefetched(*service, from);
}

void Prefetcher::OnInstanceChanged(const Instance& instance) {
  if (!instance.active) unanswered_.erase(instance.id);
}

// By now a machine without daemons has been given its work.
void Prefetcher::AfterScheduling() {
  for (const InstanceId id : std::exchange(arrivals_, {})) {
    if (hub_.GenerationOf(id) != 0 && state_.FindInstance(id)->gated)
      SendForMachine(*state_.FindInstance(id));
  }
}

void Prefetcher::SendForService(const Service& service, const Instance& instance) {
  agent::v1::ServerMessage message;
  agent::v1::Prefetch& prefetch = *message.mutable_prefetch();
  prefetch.mutable_subject()->set_service(service.name());
  prefetch.mutable_subject()->set_deployment(service.record.primary());
  AddImages(*service.task_template, prefetch);
  hub_.Send(instance.id, std::move(message));
}

void Prefetcher::SendForMachine(const Instance& instance) {
  const Machine* machine = state_.FindMachine(instance.host_id);
  if (machine == nullptr) return;
  const WaitList& waiting = scheduler_.placers().For(instance.cluster).waiting();
  agent::v1::ServerMessage message;
  for (const auto& planned : machine->manifest()) {
    if (const TaskTemplate* tasks = waiting.FirstOfShape(planned.shape()))
      AddImages(*tasks, *message.mutable_prefetch());
  }
  if (message.has_prefetch()) hub_.Send(instance.id, std::move(message));
}

// An image whose login is not in the store is left to its task, since a hook is asked only for a
// task.
void Prefetcher::AddImages(const TaskTemplate& tasks, agent::v1::Prefetch& out) const {
  const auto stored =
      [&](const secrets::SecretReference& reference) -> absl::StatusOr<std::string> {
    const secrets::Secret* secret = secrets_.Resolve(tasks.record.cluster(), tasks, reference);
    const secrets::SecretVersion* version =
        secret == nullptr ? nullptr : secrets::FindUsableVersion(*secret, reference);
    if (version == nullptr) return absl::NotFoundError("is not in the store");
    return secrets_.Decrypt(*secret, *version);
  };
  for (const v1::ContainerDefinition& container : tasks.definition->container_definitions()) {
    agent::v1::PrefetchImage image;
    image.set_name(container.image());
    if (container.has_repository_credentials()) {
      v1::TaskDefinition only_login;
      *only_login.add_container_definitions()->mutable_repository_credentials() =
          container.repository_credentials();
      const absl::StatusOr<agent::v1::TaskSecrets> values =
          secrets::ResolveSecrets(only_login, stored);
      if (!values.ok()) continue;
      *image.mutable_login() = values->containers(0).registry_login();
    }
    *out.add_images() = std::move(image);
  }
}

}  // namespace berth::images
