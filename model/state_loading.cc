// The members of State that read stored records. They do not trust the store: a record that is
// unreadable or refers to a missing one is an error, and never an abort.

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <functional>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/stable_hash.h"
#include "base/status.h"
#include "model/consistency.h"
#include "model/encoding.h"
#include "model/job_state.h"
#include "model/state.h"
#include "model/state_tables.h"

namespace berth {
namespace {

absl::Status CheckNumber(const store::v1::Meta& meta, uint64_t number, uint64_t last) {
  if (number <= last) return absl::OkStatus();
  if (meta.store_id().empty())
    return absl::DataLossError("the store has no record of its identity");
  return absl::DataLossError("its number is beyond the last that the store's identity has");
}

// Checks that a template refers only to containers that its definition has.
absl::Status CheckContainers(const store::v1::Launch& launch,
                             const v1::TaskDefinition& definition) {
  const auto& containers = definition.container_definitions();
  const auto missing = [&](const absl::AlphaNum& container) {
    return MissingRecord("container",
                         absl::StrCat(launch.family(), ":", launch.revision(), "/", container));
  };
  for (const v1::ContainerOverride& changes : launch.overrides().container_overrides()) {
    if (std::ranges::count(containers, changes.name(), &v1::ContainerDefinition::name) == 0) {
      return missing(changes.name());
    }
  }
  for (const store::v1::GpuNeed& need : launch.shape().reservation().gpus()) {
    if (need.container() < 0 || need.container() >= containers.size()) {
      return missing(need.container());
    }
  }
  return absl::OkStatus();
}

// Checks what holds for every task, whether it is live, stopped or in an event.
absl::Status CheckAgreesWithItself(const Task& task) {
  const int containers = task.task_template->definition->container_definitions_size();
  if (!task.containers.empty() && std::ssize(task.containers) != containers) {
    return absl::DataLossError("its containers are not those of its task definition");
  }
  if (task.status != TaskStatus::kStopped && task.placement.has_value() == task.waiting()) {
    return absl::DataLossError("its status contradicts its placement");
  }
  if (!task.placement) return absl::OkStatus();
  for (const GpuGrant& grant : task.placement->gpus) {
    if (grant.container < 0 || grant.container >= containers || grant.milli < 0) {
      return absl::DataLossError("it holds a GPU for none of its containers");
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::string Codec<Task>::Encode(const Task& task) {
  thread_local store::v1::Task scratch;
  return EncodeTask(task, scratch);
}

absl::StatusOr<Task> Codec<Task>::Decode(const State& state, absl::string_view bytes) {
  return state.DecodeTask(bytes);
}

std::string Codec<Instance>::Encode(const Instance& instance) { return EncodeInstance(instance); }

absl::StatusOr<Instance> Codec<Instance>::Decode(const State& /*state*/, absl::string_view bytes) {
  return DecodeInstance(bytes);
}

void State::AddTables(TableSet& tables) {
  tables.Add(kMetaTable, [this](store::v1::Meta record) { meta_ = std::move(record); });
  tables.Add(kClusterTable, [this](store::v1::Cluster record) { StoreCluster(std::move(record)); });
  tables.Add(kDefinitionTable, std::bind_front(&State::LoadDefinition, this));
  tables.Add(kInstanceTable, std::bind_front(&State::LoadInstance, this));
  tables.Add(kSettingTable, [this](const store::v1::Setting& record) {
    settings_[{record.name(), record.principal()}] = record.value();
  });
  tables.Add(kTaskTable, [this](Task task) {
    const TaskId id = task.id;
    const absl::Status status = LoadTask(std::move(task));
    return status.ok() ? status : InRecord("task", id.ToString(), status);
  });
  tables.Add(kServiceTable, std::bind_front(&State::LoadService, this));
  tables.Add(kServiceEventTable, std::bind_front(&State::LoadServiceEvent, this));
  tables.Add(kProviderTable,
             [this](const Provider& record) { providers_[record.name()] = record; });
  tables.Add(kGroupTable, [this](const store::v1::Group& record) {
    MutableGroup(record.name()).record = record;
  });
  tables.Add(kMachineTable, std::bind_front(&State::LoadMachine, this));
  tables.Add(kSecurityGroupTable,
             [this](const SecurityGroup& record) { security_groups_[record.id()] = record; });
  jobs_->AddTables(tables);
}

absl::Status State::LoadDefinition(store::v1::Definition record) {
  const v1::TaskDefinition& document = record.document();
  const int32_t previous = document.revision() - 1;
  if (previous != 0 && FindDefinition(document.family(), previous) == nullptr) {
    return MissingRecord("task definition", absl::StrCat(document.family(), ":", previous));
  }
  AppendDefinition(std::move(record));
  return absl::OkStatus();
}

absl::Status State::LoadInstance(Instance decoded) {
  RETURN_IF_ERROR(CheckNumber(meta_, decoded.ordinal, meta_.last_instance_ordinal()));
  if (instances_.contains(decoded.id)) return absl::DataLossError("its id is not its own");
  if (!decoded.active) return absl::DataLossError("it is deregistered, and not in the history");
  if (FindCluster(decoded.cluster) == nullptr) return MissingRecord("cluster", decoded.cluster);
  decoded.connected = false;
  decoded.engine_problem.clear();
  std::unique_ptr<Instance>& instance = instances_[decoded.id];
  instance = std::make_unique<Instance>(std::move(decoded));
  CountInstance(*instance, +1);
  return absl::OkStatus();
}

absl::Status State::LoadTask(Task decoded) {
  if (FindCluster(decoded.cluster()) == nullptr) return MissingRecord("cluster", decoded.cluster());
  if (decoded.status == TaskStatus::kStopped) {
    return absl::DataLossError("it has stopped, and is not in the history");
  }
  RETURN_IF_ERROR(CheckNumber(meta_, std::max(decoded.ordinal, decoded.stop_ordinal),
                              meta_.last_task_ordinal()));
  if (decoded.placement) {
    const Instance* instance = FindInstance(decoded.placement->instance);
    if (instance == nullptr)
      return MissingRecord("instance", decoded.placement->instance.ToString());
    if (*decoded.placement->host == *instance->facts) decoded.placement->host = instance->facts;
  }
  std::unique_ptr<Task>& task = tasks_[decoded.id];
  if (task != nullptr) return absl::DataLossError("its id is not its own");
  task = std::make_unique<Task>(std::move(decoded));
  CountInTaskLists(*task, +1);
  CountStatus(*task, +1);
  if (task->holds_resources()) CountReservation(*task, +1);
  return absl::OkStatus();
}

absl::Status State::LoadService(store::v1::Service record) {
  auto service = std::make_unique<Service>();
  service->record = std::move(record);
  service->has_events_in_record = !service->record.events().empty();
  if (FindCluster(service->cluster()) == nullptr)
    return MissingRecord("cluster", service->cluster());
  if (service->FindDeployment(service->record.primary()) == nullptr) {
    return MissingRecord("deployment", DeploymentName(service->record.primary()));
  }
  RETURN_IF_ERROR(IndexService(*service));
  std::unique_ptr<Service>& stored = MutableCluster(service->cluster()).services[service->name()];
  stored = std::move(service);
  return absl::OkStatus();
}

// A server of release 0.1.0 that leads after a newer one leaves these rows as they are. So they may
// have no service, or be older than the events in the service's own record.
void State::LoadServiceEvent(store::v1::StoredServiceEvent row) {
  const Cluster* cluster = FindCluster(row.cluster());
  if (cluster == nullptr || cluster->FindService(row.service()) == nullptr) return;
  Service& service = *MutableCluster(row.cluster()).services.at(row.service());
  service.event_rows.push_back(row.number());
  if (service.has_events_in_record) return;
  auto& events = *service.record.mutable_events();
  if (events.size() == Service::kMaxEvents) events.DeleteSubrange(0, 1);
  *events.Add() = std::move(*row.mutable_event());
  service.record.set_event_count(row.number());
}

absl::Status State::LoadMachine(Machine record) {
  if (FindCluster(record.cluster()) == nullptr) return MissingRecord("cluster", record.cluster());
  StoreMachine(std::move(record));
  return absl::OkStatus();
}

absl::Status State::IndexService(Service& service) {
  ASSIGN_OR_RETURN(service.policy,
                   ServicePolicy::FromTags(service.record.document().tags(), service.daemon()));
  ASSIGN_OR_RETURN(service.task_template, InternTaskTemplate(service.primary().launch()));
  service.definitions.clear();
  for (const Deployment& deployment : service.record.deployments()) {
    if (service.record.status() == store::v1::Service::STATUS_INACTIVE) break;
    const std::pair<absl::string_view, absl::string_view> name =
        absl::StrSplit(deployment.document().task_definition(), ':');
    int32_t revision = 0;
    if (!absl::SimpleAtoi(name.second, &revision)) continue;
    if (const Definition* definition = FindDefinition(name.first, revision))
      service.definitions.push_back(definition->document);
  }

  const int32_t desired = service.active() ? service.record.document().desired_count() : 0;
  const int32_t change = desired - std::exchange(service.counted_replicas, desired);
  MutableCluster(service.cluster()).totals.promised_tasks += change;
  promised_tasks_ += change;

  auto& daemons = MutableCluster(service.cluster()).daemons;
  if (service.daemon() && service.active()) {
    daemons[service.name()] = &service;
  } else {
    daemons.erase(service.name());
  }
  return absl::OkStatus();
}

absl::StatusOr<Task> State::DecodeTask(absl::string_view encoded) const {
  store::v1::Task record;
  RETURN_IF_ERROR(ParseRecord(encoded, record));
  auto task_template = InternTaskTemplate(record.launch());
  absl::StatusOr<Task> task = task_template.ok() ? TaskFromRecord(record, *std::move(task_template))
                                                 : absl::StatusOr<Task>(task_template.status());
  const absl::Status status = task.ok() ? CheckAgreesWithItself(*task) : task.status();
  if (status.ok()) return task;
  return InRecord("task", absl::BytesToHexString(record.id()), status);
}

absl::StatusOr<std::shared_ptr<const TaskTemplate>> State::InternTaskTemplate(
    absl::string_view encoded) const {
  if (std::shared_ptr<const TaskTemplate> known = task_templates_.Find(encoded)) return known;
  TaskTemplate task_template{.encoded = std::string(encoded)};
  RETURN_IF_ERROR(ParseRecord(encoded, task_template.record));
  const store::v1::Launch& record = task_template.record;
  const Definition* definition = FindDefinition(record.family(), record.revision());
  if (definition == nullptr) {
    return MissingRecord("task definition", absl::StrCat(record.family(), ":", record.revision()));
  }
  task_template.definition = definition->document;
  if (record.has_found_definition()) {
    task_template.definition =
        std::make_shared<const v1::TaskDefinition>(record.found_definition());
  } else if (definition->freed()) {
    auto outline = std::make_shared<v1::TaskDefinition>();
    RETURN_IF_ERROR(ParseRecord(definition->record.outline(), *outline));
    task_template.definition = std::move(outline);
    task_template.is_outline = true;
  }
  RETURN_IF_ERROR(CheckContainers(record, *task_template.definition));

  task_template.shape_key = record.shape().SerializeAsString();
  task_template.shape_id = StableHash<uint64_t>(task_template.shape_key);
  task_template.reservation = Reservation::FromRecord(record.shape().reservation());
  task_template.has_overrides = record.has_overrides();
  task_template.record.clear_overrides();
  return task_templates_.Add(std::move(task_template));
}

}  // namespace berth
