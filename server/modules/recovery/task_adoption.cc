#include "server/modules/recovery/task_adoption.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "base/log.h"
#include "scheduler/placement/provider_split.h"
#include "server/modules/agents/reports.h"
#include "server/modules/recovery/inventory_entries.h"

namespace berth::recovery {
namespace {

using agent::v1::HeldTask;

// No definition that the server accepts is larger.
constexpr size_t kMaxOutlineBytes = size_t{64} << 10;
// This stands for the deployment of a task that a server of release 0.1.0 assigned, and for one
// whose id has been given out again, or may yet be.
constexpr uint64_t kUnnamedDeployment = 1;

// The task joins only those target groups and DNS names that its service has, whatever its host
// claims, but its own deployment may have used another container or port for them.
void TakePortsOf(const agent::v1::Membership& membership, store::v1::Launch& launch) {
  for (v1::LoadBalancer& balancer : *launch.mutable_load_balancers()) {
    const auto same = [&](const v1::LoadBalancer& claimed) {
      return claimed.target_group_arn() == balancer.target_group_arn() &&
             claimed.load_balancer_name() == balancer.load_balancer_name();
    };
    const auto own = std::ranges::find_if(membership.load_balancers(), same);
    if (own == membership.load_balancers().end()) continue;
    balancer.set_container_name(own->container_name());
    balancer.set_container_port(own->container_port());
  }
  for (v1::ServiceRegistry& registry : *launch.mutable_registries()) {
    const auto own = std::ranges::find(membership.registries(), registry.registry_arn(),
                                       &v1::ServiceRegistry::registry_arn);
    if (own != membership.registries().end()) registry = *own;
  }
}

// A server on an old copy of its data folder gives out the lost server's deployment ids again until
// it takes a new epoch. So an id alone does not show that the task is of the store's deployment.
bool IsOfDeployment(const State& state, const HeldTask& held, const Deployment& deployment,
                    const v1::TaskDefinition& definition) {
  const v1::TaskDefinition& outline = held.outline();
  const auto same_container = [](const auto& found, const auto& defined) {
    // The labels of a container do not name its image.
    return found.name() == defined.name() &&
           (found.image().empty() || found.image() == defined.image());
  };
  return deployment.created_at() <= state.meta().restore().backup_at() &&
         outline.family() == definition.family() && outline.revision() == definition.revision() &&
         std::ranges::equal(outline.container_definitions(), definition.container_definitions(),
                            same_container) &&
         ReservationOf(outline).SerializeAsString() ==
             ReservationOf(definition).SerializeAsString();
}

// Returns an id for the task's lost deployment that no deployment of the service has, or will get.
uint64_t LostDeploymentId(const State& state, const Service& service, const HeldTask& held) {
  const uint64_t id = held.membership().deployment();
  const bool is_free =
      id != 0 && id <= state.meta().last_deployment_id() && service.FindDeployment(id) == nullptr;
  return is_free ? id : kUnnamedDeployment;
}

// The revision numbers of a restored store are given out again, so the task's own number names
// nothing. Its launch refers to the service's present revision, and is described by its outline.
store::v1::Launch LaunchOfLostDeployment(const State& state, const Service& service,
                                         const HeldTask& held) {
  const uint64_t deployment = LostDeploymentId(state, service, held);
  store::v1::Launch launch = service.task_template->record;
  launch.clear_overrides();
  launch.set_deployment(deployment);
  launch.set_started_by(DeploymentName(deployment));
  *launch.mutable_found_definition() = held.outline();
  *launch.mutable_shape()->mutable_reservation() = ReservationOf(held.outline());
  TakePortsOf(held.membership(), launch);
  return launch;
}

std::shared_ptr<const TaskTemplate> TemplateOfFoundTask(const State& state, const Service& service,
                                                        const HeldTask& held,
                                                        const Instance& instance) {
  const Deployment* deployment = service.FindDeployment(held.membership().deployment());
  absl::StatusOr<std::shared_ptr<const TaskTemplate>> interned;
  if (deployment != nullptr) interned = state.InternTaskTemplate(deployment->launch());
  if (!interned.ok() || !IsOfDeployment(state, held, *deployment, *(*interned)->definition)) {
    interned =
        state.InternTaskTemplate(LaunchOfLostDeployment(state, service, held).SerializeAsString());
  }
  if (!interned.ok()) return nullptr;
  const bool names_provider = IsSplit(**interned) && !instance.provider.empty();
  return names_provider ? OnProvider(state, **interned, instance.provider) : *std::move(interned);
}

}  // namespace

bool ConformPlacement(const TaskTemplate& task_template, const agent::v1::TaskStatus& status,
                      Placement& placement) {
  if (IsValidPlacementFor(placement, task_template)) return true;
  placement.gpus.clear();
  placement.interface.reset();
  return IsReportedStopped(status);
}

void ApplyAdoptedStatus(Transaction& transaction, const Task& task,
                        const agent::v1::TaskStatus& status) {
  const absl::Time earliest =
      absl::FromUnixMicros(transaction.state().meta().restore().backup_at() + 1);
  const absl::Time placed_at = std::min(
      std::max(absl::FromUnixMicros(status.pull_started_at()), earliest), transaction.now());
  transaction.UpdateTask(task, [&](Task& adopted) {
    adopted.placed_at = placed_at;
    adopted.created_at = std::min(adopted.created_at, placed_at);
  });
  agents::ApplyTaskStatus(transaction, task, status);
}

bool AdoptWaitingTask(Transaction& transaction, const Task& task, const HeldTask& held,
                      const Instance& instance) {
  Placement placement = PlacementOf(held, instance);
  if (held.leftover() || !ConformPlacement(*task.task_template, held.status(), placement)) {
    return false;
  }
  Log(LogLevel::kDebug, "a waiting task was found on a host",
      {{"task", task.id.ToString()}, {"host", instance.host_id}});
  transaction.PlaceTask(task, std::move(placement));
  ApplyAdoptedStatus(transaction, task, held.status());
  return true;
}

bool AdoptServiceTask(Transaction& transaction, TaskId id, const HeldTask& held,
                      const Instance& instance) {
  const State& state = transaction.state();
  const Service* service = state.FindCluster(instance.cluster)->FindService(held.service_name());
  if (service == nullptr || !service->active() || held.leftover() ||
      held.outline().container_definitions().empty() ||
      held.outline().ByteSizeLong() + held.membership().ByteSizeLong() > kMaxOutlineBytes) {
    return false;
  }
  const std::shared_ptr<const TaskTemplate> task_template =
      TemplateOfFoundTask(state, *service, held, instance);
  Placement placement = PlacementOf(held, instance);
  if (task_template == nullptr || !IsValidPlacementFor(placement, *task_template)) return false;
  Log(LogLevel::kDebug, "a service's task was found on a host",
      {{"task", id.ToString()}, {"service", service->name()}, {"host", instance.host_id}});
  const Task& task =
      transaction.AddTask(id, task_template, transaction.now(), std::move(placement));
  ApplyAdoptedStatus(transaction, task, held.status());
  return true;
}

}  // namespace berth::recovery
