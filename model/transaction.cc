#include "model/transaction.h"

#include <utility>

#include "base/check.h"
#include "model/job_transaction.h"
#include "model/state_tables.h"

namespace berth {
namespace {

// State hands out only const references, so that this class is the one writer of what they name.
template <typename Record>
Record& Writable(const Record& record) {
  return const_cast<Record&>(record);
}

TaskLifecycle LifecycleOf(const Task& task) {
  return {task.status, task.wanted(), task.stop_ordered()};
}

store::v1::Setting SettingRecord(const State::SettingName& name, const std::string& value) {
  store::v1::Setting record;
  record.set_name(name.first);
  record.set_principal(name.second);
  record.set_value(value);
  return record;
}

}  // namespace

Transaction::Transaction(State& state)
    : state_(state), jobs_(std::make_unique<JobTransaction>(*this, *state.jobs_)) {}

Transaction::~Transaction() = default;

Commit Transaction::Finish() {
  for (Service* service : std::exchange(changed_services_, {})) {
    service->dirty = false;
    if (std::exchange(service->has_events_in_record, false)) {
      EraseEventRows(*service);
      services_with_events_.push_back(service);
    }
    google::protobuf::RepeatedPtrField<store::v1::ServiceEvent> events;
    events.Swap(service->record.mutable_events());
    Put(kServiceTable, service->record);
    events.Swap(service->record.mutable_events());
  }
  for (Service* service : std::exchange(services_with_events_, {})) PutEvents(*service);
  jobs_->Finish();
  commit_.tasks.reserve(changed_tasks_.size());
  for (Task* task : std::exchange(changed_tasks_, {})) FinishTask(*task);
  for (Instance* instance : std::exchange(changed_instances_, {})) FinishInstance(*instance);
  if (std::exchange(meta_changed_, false) || !commit_.batch.empty() || !commit_.events.empty()) {
    state_.meta_.set_written_at(absl::ToUnixMicros(now_));
    Put(kMetaTable, state_.meta_);
  }
  return std::exchange(commit_, {});
}

void Transaction::PutEvents(Service& service) {
  const store::v1::Service& record = service.record;
  const uint64_t first = record.event_count() + 1 - record.events_size();
  const uint64_t stored = service.event_rows.empty() ? 0 : service.event_rows.back();
  EraseEventRows(service, first);
  for (uint64_t number = std::max(first, stored + 1); number <= record.event_count(); ++number) {
    store::v1::StoredServiceEvent row;
    row.set_cluster(service.cluster());
    row.set_service(service.name());
    row.set_number(number);
    *row.mutable_event() = record.events(static_cast<int>(number - first));
    Put(kServiceEventTable, row);
    service.event_rows.push_back(number);
  }
}

void Transaction::EraseEventRows(Service& service, uint64_t end) {
  std::erase_if(service.event_rows, [&](uint64_t number) {
    if (number >= end) return false;
    Erase(kServiceEventTable, ServiceEventKey(service.cluster(), service.name(), number));
    return true;
  });
}

// The event is a copy of what has just been written, so that the task is encoded only once.
void Transaction::FinishTask(Task& task) {
  task.dirty = false;
  if (task.status != TaskStatus::kStopped) {
    Put(kTaskTable, task);
    commit_.tasks.push_back({task.cluster(), *commit_.batch.back().value});
    return;
  }
  Erase(kTaskTable, task);
  Archive(kStoppedTaskTable, task.id.ToBytes(), task);
  commit_.archived.back().number = task.stop_ordinal;
  commit_.archived.back().labels = ArchiveLabelsOf(task);
  commit_.tasks.push_back({task.cluster(), commit_.archived.back().encoded});
  state_.CountInTaskLists(task, -1);
  state_.tasks_.erase(TaskId(task.id));
}

void Transaction::FinishInstance(Instance& instance) {
  instance.dirty = false;
  if (instance.active) {
    Put(kInstanceTable, instance);
    commit_.instances.push_back({instance.cluster, *commit_.batch.back().value});
    return;
  }
  Erase(kInstanceTable, instance);
  Archive(kFormerInstanceTable, instance.id.ToBytes(), instance);
  commit_.instances.push_back({instance.cluster, commit_.archived.back().encoded});
  state_.instances_.erase(InstanceId(instance.id));
}

void Transaction::StartEpoch(const std::string& store_id) {
  if (state_.meta_.store_id().empty()) state_.meta_.set_store_id(store_id);
  state_.meta_.set_epoch(state_.meta_.epoch() + 1);
  meta_changed_ = true;
}

void Transaction::NoteBackup(absl::Time taken_at) {
  state_.meta_.set_last_backup_at(
      std::max(state_.meta_.last_backup_at(), absl::ToUnixMicros(taken_at)));
  meta_changed_ = true;
}

void Transaction::ResumeScheduling() {
  state_.meta_.mutable_restore()->set_holding(false);
  meta_changed_ = true;
}

void Transaction::UpdateMeta(absl::FunctionRef<void(store::v1::Meta&)> change) {
  change(state_.meta_);
  meta_changed_ = true;
}

void Transaction::UpdateCluster(const Cluster& cluster,
                                absl::FunctionRef<void(store::v1::Cluster&)> change) {
  change(Writable(cluster).record);
  Put(kClusterTable, cluster.record);
}

void Transaction::PutReservedRoom(store::v1::Cluster record) {
  Put(kClusterTable, record);
  Cluster& cluster = state_.MutableCluster(record.name());
  cluster.record = std::move(record);
}

void Transaction::PutCluster(store::v1::Cluster record) {
  const Cluster* before = state_.FindCluster(record.name());
  if (before != nullptr && before->record.active() != record.active())
    changes_.cluster_ended.Emit(record.name());
  Put(kClusterTable, record);
  state_.StoreCluster(std::move(record));
  changes_.capacity.Emit();
}

void Transaction::Reconfigure(Subnets subnets, const std::vector<GroupSpec>& groups,
                              HostAccess host_access) {
  state_.host_access_ = std::move(host_access);
  state_.Configure(std::move(subnets), groups);
  changes_.config.Emit();
  changes_.capacity.Emit();
  changes_.job_setup.Emit();
  for (const auto& [id, instance] : state_.instances()) {
    if (instance->active) changes_.instance.Emit(*instance);
  }
}

void Transaction::PutSecurityGroup(SecurityGroup record) {
  Put(kSecurityGroupTable, record);
  SecurityGroup& stored = state_.security_groups_[record.id()];
  stored = std::move(record);
  changes_.security_group.Emit(stored.id());
}

void Transaction::EraseSecurityGroup(const SecurityGroup& group) {
  Erase(kSecurityGroupTable, group);
  const auto erased = state_.security_groups_.extract(group.id());
  changes_.security_group.Emit(erased.key());
}

void Transaction::PutProvider(Provider record) {
  Put(kProviderTable, record);
  Provider& stored = state_.providers_[record.name()];
  stored = std::move(record);
  changes_.capacity.Emit();
}

void Transaction::PutGroup(store::v1::Group record) {
  Put(kGroupTable, record);
  Group& group = state_.MutableGroup(record.name());
  group.record = std::move(record);
  changes_.capacity.Emit();
}

const Machine& Transaction::AddMachine(Machine record) {
  BERTH_CHECK(state_.FindMachine(record.id()) == nullptr);
  Put(kMachineTable, record);
  return state_.StoreMachine(std::move(record));
}

void Transaction::UpdateMachine(const Machine& machine, absl::FunctionRef<void(Machine&)> change) {
  change(Writable(machine));
  Put(kMachineTable, machine);
}

void Transaction::EraseMachine(const Machine& machine) {
  const std::string& id = machine.id();
  Erase(kMachineTable, machine);
  state_.MutableGroup(machine.group()).machines.erase(id);
  state_.machines_.erase(state_.machines_.find(id));
}

void Transaction::PutSetting(const State::SettingName& name, const std::string& value) {
  Put(kSettingTable, SettingRecord(name, value));
  state_.settings_[name] = value;
}

void Transaction::EraseSetting(const State::SettingName& name) {
  if (state_.settings_.erase(name) > 0) Erase(kSettingTable, SettingRecord(name, ""));
}

const Definition& Transaction::AddDefinition(v1::TaskDefinition document, const Tags& tags,
                                             store::v1::Ownership ownership) {
  document.set_revision(static_cast<int32_t>(state_.families_[document.family()].size()) + 1);
  store::v1::Definition record;
  *record.mutable_document() = std::move(document);
  *record.mutable_tags() = tags;
  *record.mutable_ownership() = std::move(ownership);
  record.set_status(store::v1::Definition::STATUS_ACTIVE);
  record.set_registered_at(absl::ToUnixMicros(now_));
  const Definition& definition = state_.AppendDefinition(std::move(record));
  PutDefinition(definition);
  return definition;
}

void Transaction::UpdateDefinition(const Definition& definition,
                                   absl::FunctionRef<void(store::v1::Definition&)> change) {
  change(Writable(definition).record);
  PutDefinition(definition);
  if (definition.record.status() == store::v1::Definition::STATUS_DELETED)
    changes_.definition_deleted.Emit(definition);
}

void Transaction::FreeDefinition(const Definition& definition) {
  const v1::TaskDefinition& document = *definition.document;
  v1::TaskDefinition name;
  name.set_family(document.family());
  name.set_revision(document.revision());
  v1::TaskDefinition outline = name;
  outline.set_network_mode(document.network_mode());
  for (const v1::ContainerDefinition& container : document.container_definitions()) {
    v1::ContainerDefinition& kept = *outline.add_container_definitions();
    kept.set_name(container.name());
    kept.set_image(container.image());
    kept.set_essential(container.essential());
    kept.set_cpu(container.cpu());
    if (container.has_memory()) kept.set_memory(container.memory());
    if (container.has_memory_reservation())
      kept.set_memory_reservation(container.memory_reservation());
    if (container.has_health_check()) kept.mutable_health_check();
  }

  store::v1::Definition record = definition.record;
  record.set_outline(outline.SerializeAsString());
  // Berth's own tags say who may see it.
  Tags tags;
  for (const v1::Tag& tag : record.tags()) {
    if (tag.key().starts_with("berth:")) *tags.Add() = tag;
  }
  record.mutable_tags()->Swap(&tags);
  Writable(definition).record.Swap(&record);
  Writable(definition).document = std::make_shared<const v1::TaskDefinition>(std::move(name));
  PutDefinition(definition);
}

void Transaction::PutDefinition(const Definition& definition) {
  store::v1::Definition record = definition.record;
  *record.mutable_document() = *definition.document;
  Put(kDefinitionTable, record);
}

const Instance& Transaction::AddInstance(Instance instance) {
  instance.ordinal = state_.meta_.last_instance_ordinal() + 1;
  instance.registered_at = now_;
  instance.gated = !state_.FindCluster(instance.cluster)->daemons.empty();
  state_.meta_.set_last_instance_ordinal(instance.ordinal);
  meta_changed_ = true;
  std::unique_ptr<Instance>& stored = state_.instances_[instance.id];
  BERTH_CHECK(stored == nullptr);
  stored = std::make_unique<Instance>(std::move(instance));
  state_.CountInstance(*stored, +1);
  Changed(*stored);
  return *stored;
}

void Transaction::UpdateInstance(const Instance& instance,
                                 absl::FunctionRef<void(Instance&)> change) {
  Instance& writable = Writable(instance);
  BERTH_CHECK(instance.active);
  state_.CountInstance(writable, -1);
  change(writable);
  state_.CountInstance(writable, +1);
  Changed(writable);
}

void Transaction::DeregisterInstance(const Instance& instance) {
  BERTH_CHECK(instance.tasks.empty());
  UpdateInstance(instance, [](Instance& leaving) {
    leaving.active = false;
    leaving.connected = false;
    leaving.disk_shortage.clear();
    leaving.engine_problem.clear();
    leaving.set_aside.reset();
    leaving.unaccounted = false;
    leaving.unknown_tasks.clear();
  });
}

void Transaction::AbandonInstance(const Instance& instance, const StopCause& cause) {
  while (!instance.tasks.empty()) {
    const Task& task = *instance.tasks.begin()->second;
    StopTask(task, cause);
    EndTask(task);
  }
  DeregisterInstance(instance);
}

void Transaction::Changed(Instance& instance) {
  ++instance.version;
  if (!std::exchange(instance.dirty, true)) changed_instances_.push_back(&instance);
  changes_.instance.Emit(instance);
}

void Transaction::SetClaims(const Instance& instance, DaemonClaims claims) {
  if (claims == instance.claims) return;
  Writable(instance).claims = std::move(claims);
  changes_.claims.Emit(instance);
}

const Service& Transaction::PutService(store::v1::Service record) {
  const v1::CreateServiceRequest& document = record.document();
  std::unique_ptr<Service>& service =
      state_.MutableCluster(document.cluster()).services[document.service_name()];
  if (service == nullptr) service = std::make_unique<Service>();
  EraseEventRows(*service);
  service->record = std::move(record);
  Changed(*service);
  return *service;
}

void Transaction::UpdateService(const Service& service,
                                absl::FunctionRef<void(store::v1::Service&)> change) {
  change(Writable(service).record);
  Changed(Writable(service));
}

void Transaction::AddServiceMessage(const Service& service, const std::string& message,
                                    absl::Time at) {
  store::v1::Service& record = Writable(service).record;
  if (record.events_size() == Service::kMaxEvents) record.mutable_events()->DeleteSubrange(0, 1);
  store::v1::ServiceEvent& event = *record.add_events();
  event.set_at(absl::ToUnixMicros(at));
  event.set_message(message);
  record.set_event_count(record.event_count() + 1);
  services_with_events_.push_back(&Writable(service));
  if (service.has_events_in_record) MarkDirty(Writable(service));
}

void Transaction::EraseService(const Service& service) {
  BERTH_CHECK(!service.dirty && service.record.status() == store::v1::Service::STATUS_INACTIVE);
  Erase(kServiceTable, service.record);
  std::erase(services_with_events_, &service);
  EraseEventRows(Writable(service));
  state_.MutableCluster(service.cluster()).services.erase(std::string(service.name()));
}

uint64_t Transaction::NextDeploymentId() const {
  constexpr uint64_t kFirstId = 1'000'000'000'000'000'001;
  return std::max(state_.meta_.last_deployment_id() + 1, kFirstId);
}

void Transaction::Changed(Service& service) {
  BERTH_CHECK(state_.IndexService(service).ok());
  if (service.record.primary() > state_.meta_.last_deployment_id()) {
    state_.meta_.set_last_deployment_id(service.record.primary());
    meta_changed_ = true;
  }
  MarkDirty(service);
  changes_.service.Emit(service);
}

void Transaction::MarkDirty(Service& service) {
  if (!std::exchange(service.dirty, true)) changed_services_.push_back(&service);
}

const Task& Transaction::AddTask(TaskId id, std::shared_ptr<const TaskTemplate> task_template,
                                 absl::Time accepted_at, std::optional<Placement> placement) {
  std::unique_ptr<Task>& stored = state_.tasks_[id];
  BERTH_CHECK(stored == nullptr);
  stored = std::make_unique<Task>(Task{.id = id,
                                       .ordinal = NextTaskOrdinal(),
                                       .task_template = std::move(task_template),
                                       .created_at = accepted_at});
  Task& task = *stored;
  if (placement) Reserve(task, *std::move(placement));
  state_.CountInTaskLists(task, +1);
  state_.CountStatus(task, +1);
  Changed(task, std::nullopt);
  return task;
}

void Transaction::PlaceTask(const Task& task, Placement placement) {
  BERTH_CHECK(task.waiting());
  UpdateTask(task, [&](Task& placed) { Reserve(placed, std::move(placement)); });
}

void Transaction::MoveTask(const Task& task, std::shared_ptr<const TaskTemplate> task_template) {
  BERTH_CHECK(task.waiting());
  const std::shared_ptr<const TaskTemplate> before =
      std::exchange(Writable(task).task_template, std::move(task_template));
  changes_.task_template.Emit(task, *before);
  Changed(Writable(task), LifecycleOf(task));
}

void Transaction::Reserve(Task& task, Placement placement) {
  task.placement = std::move(placement);
  task.status = TaskStatus::kPending;
  task.placed_at = now_;
  state_.CountReservation(task, +1);
}

void Transaction::UpdateTask(const Task& task, absl::FunctionRef<void(Task&)> change) {
  const TaskLifecycle before = LifecycleOf(task);
  BERTH_CHECK(before.status != TaskStatus::kStopped);
  state_.CountStatus(task, -1);
  change(Writable(task));
  BERTH_CHECK(task.status >= before.status);
  state_.CountStatus(task, +1);
  Changed(Writable(task), before);
}

void Transaction::StopTask(const Task& task, const StopCause& cause) {
  if (!task.wanted()) return;
  UpdateTask(task, [&](Task& stopping) {
    if (stopping.placement) state_.CountCohort(stopping, -1);
    state_.CountInTaskLists(stopping, -1);
    if (const absl::Duration delay = DeregistrationDelay(task); delay > absl::ZeroDuration()) {
      stopping.deactivating = true;
      stopping.deactivating_until = now_ + delay;
    }
    stopping.stop_ordinal = NextTaskOrdinal();
    stopping.stop_cause = task.placement ? cause.OnHost(task.placement->host->host_id) : cause;
    stopping.stopping_at = now_;
    state_.CountInTaskLists(stopping, +1);
  });
  if (!task.placement) EndTask(task);
}

absl::Duration Transaction::DeregistrationDelay(const Task& task) const {
  if (!task.task_template->takes_traffic() || task.status != TaskStatus::kRunning ||
      task.unreachable() || task.probe() == agent::v1::PROBE_STATE_WAITING) {
    return absl::ZeroDuration();
  }
  const Service* service =
      state_.FindCluster(task.cluster())->FindService(task.task_template->record.service());
  // An interrupted host disappears at its deadline even if it still has traffic, so the delay must
  // end by then.
  const std::optional<Drain>& drain = state_.FindInstance(task.placement->instance)->drain;
  const bool hurried = drain && drain->interrupted && HasHappened(drain->deadline);
  return std::min(service->policy.deregistration_delay,
                  hurried ? drain->deadline - now_ : absl::InfiniteDuration());
}

void Transaction::EndTask(const Task& task) {
  BERTH_CHECK(!task.wanted());
  UpdateTask(task, [&](Task& ended) {
    if (ended.holds_resources()) state_.CountReservation(ended, -1);
    ended.status = TaskStatus::kStopped;
    ended.stopped_at = now_;
    ended.deactivating = false;
  });
}

uint64_t Transaction::NextTaskOrdinal() {
  state_.meta_.set_last_task_ordinal(state_.meta_.last_task_ordinal() + 1);
  meta_changed_ = true;
  return state_.meta_.last_task_ordinal();
}

void Transaction::Changed(Task& task, std::optional<TaskLifecycle> before) {
  ++task.version;
  if (!std::exchange(task.dirty, true)) changed_tasks_.push_back(&task);
  changes_.task.Emit(task, before);
}

}  // namespace berth
