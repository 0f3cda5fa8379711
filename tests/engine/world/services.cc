#include "tests/engine/world/services.h"

namespace berth {

TestService TestService::Replicas(World& world, const std::string& name, int count,
                                  const std::string& container, const std::string& more) {
  world.Define(name, container);
  world.Call<v1::CreateServiceResponse>(absl::StrCat(
      "serviceName: ", name, ", taskDefinition: ", name, ", desiredCount: ", count, ", ", more));
  return {world, name};
}

TestService TestService::Daemon(World& world, const std::string& name, const std::string& container,
                                const std::string& tags, const std::string& more) {
  return Replicas(world, name, 0, container,
                  "schedulingStrategy: DAEMON, " + BerthTags(tags) + ", " + more);
}

void TestService::Update(const std::string& request) {
  world_.Call<v1::UpdateServiceResponse>("service: " + name_ + ", " + request);
}

std::string TestService::Deploy(const std::string& container, const std::string& more) {
  world_.Define(name_, container);
  return world_
      .Call<v1::UpdateServiceResponse>("service: " + name_ + ", taskDefinition: " + name_ + ", " +
                                       more)
      .service()
      .deployments(0)
      .id();
}

v1::Service TestService::Describe() const {
  return world_.Call<v1::DescribeServicesResponse>("services: [" + name_ + "]").services().at(0);
}

std::string TestService::Events() const {
  std::string text;
  const v1::Service service = Describe();
  for (const v1::ServiceEvent& event : service.events()) text += event.message() + "\n";
  return text;
}

std::vector<const Task*> TestService::Live() const {
  std::vector<const Task*> tasks;
  for (const auto& [id, task] : world_.state().tasks()) {
    if (task->task_template->record.service() == name_ && task->placement)
      tasks.push_back(task.get());
  }
  std::ranges::sort(tasks, {}, &Task::ordinal);
  return tasks;
}

Ids TestService::Tasks() const {
  Ids ids;
  for (const Task* task : Live()) {
    if (task->wanted()) ids.push_back(task->id.ToString());
  }
  return ids;
}

std::string TestService::TaskOn(const Host& host) const {
  Ids ids;
  for (const Task* task : Live()) {
    if (task->placement->instance.ToString() == host.id()) ids.push_back(task->id.ToString());
  }
  EXPECT_LE(ids.size(), 1) << name_ << " on " << host.name();
  return ids.empty() ? "" : ids[0];
}

std::vector<int> TestService::PerHost() const {
  std::vector<int> counts(world_.hosts().size());
  for (const Task* task : Live())
    counts.at(task->placement->instance.low - 1) += task->wanted() ? 1 : 0;
  return counts;
}

int TestService::Ready() const {
  return static_cast<int>(std::ranges::count_if(Live(), &Task::ready));
}

int TestService::Present() const { return static_cast<int>(Live().size()); }

void SetState(World& world, const Host& host, const std::string& status, const std::string& more) {
  world.Call<v1::UpdateContainerInstancesStateResponse>("containerInstances: ['" + host.id() +
                                                        "'], status: " + status + ", " + more);
}

}  // namespace berth
