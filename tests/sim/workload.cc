#include "tests/sim/workload.h"

#include "absl/strings/str_join.h"
#include "berth/v1/task.pb.h"
#include "berth/v1/task_definition.pb.h"
#include "model/state_tables.h"
#include "tests/sim/firewall_copy.h"
#include "tests/sim/fleet.h"
#include "tests/sim/server.h"
#include "tests/support/requests.h"

namespace berth::sim {
namespace {

using absl::StrCat;
using google::protobuf::Message;

std::vector<TaskId> TasksIn(const Message& response) {
  std::vector<TaskId> ids;
  for (const std::string& id : static_cast<const v1::RunTaskResponse&>(response).task_ids())
    ids.push_back(TaskId::Parse(id).value());
  return ids;
}

std::string RuleFromGroup(const char* protocol) {
  return StrCat("groupId: ", kSecurityGroup, ", ipPermissions: [{ipProtocol: ", protocol,
                ", fromPort: 80, toPort: 80, groups: [{groupId: ", kSecurityGroup, "}]}]");
}

// Returns the postcondition that a call created these tasks and no others.
Client::Postcondition CreatedExactly(std::vector<TaskId> ids, const std::string& token) {
  return [ids = std::move(ids), token](Call& call) {
    for (const auto& [id, task] : call.state.tasks()) {
      if (task->task_template->record.started_by() == token && std::ranges::count(ids, id) == 0)
        return false;
    }
    return std::ranges::all_of(ids, [&](TaskId id) { return HasTask(call, id); });
  };
}

}  // namespace

bool HasTask(const Call& call, TaskId id) {
  return call.state.FindTask(id) != nullptr ||
         call.archive.Of(kStoppedTaskTable).Find(id.ToBytes()).value().has_value();
}

Workload::Workload(Context& context, Server& server, Client& client, Fleet& fleet)
    : context_(context), rng_(context.rng), server_(server), client_(client), fleet_(fleet) {}

std::string Workload::Config(SeededRandom& rng) {
  std::string config = StrCat("agentLostSeconds: ", rng.OneOf({40, 60}),
                              ", jobLostGraceSeconds: 20, subnets: [{id: a, zone: a, cidr: "
                              "10.0.0.0/29}, {id: b, zone: b, cidr: 10.1.0.0/24}], "
                              "volumes: [{name: data, hostPath: /data, clusters: [default]}]");
  const std::string common = "max: 3, joinTimeoutSeconds: 45, attributes: {rack: r1}, ";
  std::vector<std::string> groups;
  if (rng.OneIn(2)) {
    std::string fields = StrCat(common, "zones: [a, b], idleSeconds: 15, min: ", rng.Below(5) / 4);
    absl::StrAppend(&fields, ", consolidate: ", rng.OneOf({"true", "false"}),
                    ", shape: {cpu: 2048, memory: 4096, gpus: 1, enis: 2}");
    groups.push_back(ExecGroup("pool", fields));
  }
  if (rng.OneIn(4)) {
    groups.push_back(StrCat("{name: asg, driver: aws, instanceType: m5.large, ", common,
                            "zones: [a], idleSeconds: 5}"));
  }
  return config + ", " + Groups(groups);
}

void Workload::SetUp() {
  const bool scales = !server_.settings().groups.empty();
  for (int hosts = rng_.Below(3) + (scales ? 0 : 2); hosts > 0; --hosts) AddHost();
  if (scales) SetUpScaling();
  const bool replicas = !rng_.OneIn(3);
  const bool jobs = rng_.OneIn(2);
  const bool daemons = rng_.OneIn(2);
  if (rng_.OneIn(2) || !(replicas || jobs)) {
    SendUnchecked("Ec2.CreateSecurityGroup", StrCat("groupName: ", kSecurityGroup));
    SendUnchecked("Ec2.AuthorizeSecurityGroupIngress", RuleFromGroup("udp"));
    actions_.push_back(&Workload::ChangeRule);
    for (int kinds = 0; kinds < 3; ++kinds) DefineTask();
    actions_.insert(actions_.end(), 4, &Workload::RunTask);
    actions_.push_back(&Workload::RepeatRun);
  }
  PlanServices(replicas, daemons);
  if (jobs) SetUpJobs();
  if (rng_.OneIn(2)) actions_.insert(actions_.end(), 3, &Workload::ChangeInstance);
  actions_.push_back(&Workload::StopTask);
}

void Workload::Act() {
  if (rng_.OneIn(30) && fleet_.Present().size() < kMaxHosts) return AddHost();
  if (rng_.OneIn(3)) FollowUpRestore();
  (this->*rng_.Among(actions_))();
}

void Workload::SendUnchecked(const std::string& method, const std::string& request) {
  client_.Send({StrCat("call-", ++serial_), method, request});
}

void Workload::SetUpScaling() {
  std::vector<std::string> names;
  for (const GroupSpec& group : server_.settings().groups) {
    names.push_back(group.name);
    const char* draining = rng_.OneOf({"ENABLED", "ENABLED", "DISABLED"});
    SendUnchecked(
        "CreateCapacityProvider",
        StrCat("name: ", group.name, ", autoScalingGroupProvider: {autoScalingGroupArn: ",
               group.name, ", managedScaling: {status: ENABLED}, managedDraining: ", draining,
               ", managedTerminationProtection: ", rng_.OneOf({"ENABLED", "DISABLED"}), "}"));
  }
  SendUnchecked("PutClusterCapacityProviders",
                StrCat("cluster: default, capacityProviders: [", absl::StrJoin(names, ", "),
                       "], defaultCapacityProviderStrategy: []"));
}

void Workload::AddHost() {
  fleet_.Add(StrCat("host-", ++serial_), {.cpu = rng_.OneOf({2048, 4096}),
                                          .memory_mib = rng_.OneOf({2048, 4096}),
                                          .gpus = rng_.OneOf({0, 1, 2}),
                                          .enis = rng_.OneOf({1, 3}),
                                          .zone = rng_.OneOf({"a", "a", "b"}),
                                          .rack = rng_.OneOf({"r1", "r2"})});
}

// A call's arguments are evaluated in no fixed order, so no call in the simulator draws two random
// numbers in its arguments.
std::string Workload::Behaviour(bool finite, const std::string& more) {
  std::string variables = StrCat("STOP=", rng_.OneOf({0, 0, 3, 20}));
  absl::StrAppend(&variables, " HEALTHY=", rng_.OneOf({0, 2, 10}));
  if (finite) absl::StrAppend(&variables, " RUN=", 4 + rng_.Below(60));
  if (finite && rng_.OneIn(4)) variables += " EXIT=1";
  return Behaves(variables + more);
}

std::string Workload::Size() {
  std::string size = StrCat("cpu: ", rng_.OneOf({0, 256, 1024}));
  absl::StrAppend(&size, ", memory: ", rng_.OneOf({256, 600, 1000, 1900}));
  if (rng_.OneIn(5)) absl::StrAppend(&size, ", ", Gpus(rng_.OneOf({"0.5", "1"})));
  return size;
}

std::string Workload::Where() {
  const char* const on_rack =
      "placementConstraints: [{type: memberOf, expression: 'attribute:rack == r1'}], ";
  std::string where =
      rng_.OneOf({"", "", "", "", "placementConstraints: [{type: distinctInstance}], ", on_rack});
  if (server_.settings().groups.empty() || rng_.OneIn(4)) return where;
  std::vector<std::string> items;
  for (const GroupSpec& group : server_.settings().groups)
    items.push_back(group.name + ", weight: 1");
  return where + Strategy(items) + ", ";
}

void Workload::Define(const std::string& family, const std::string& container,
                      const std::string& task, std::function<void(const std::string&)> then) {
  client_.Send(
      {"family " + family, "RegisterTaskDefinition",
       StrCat(task, "family: ", family, ", containerDefinitions: [{name: app, ", container, "}]"),
       [this, family, then = std::move(then)](const Message& response) {
         const int32_t revision = static_cast<const v1::RegisterTaskDefinitionResponse&>(response)
                                      .task_definition()
                                      .revision();
         if (then) then(StrCat("'", family, ":", revision, "'"));
         return [=](Call& call) { return call.state.FindDefinition(family, revision) != nullptr; };
       }});
}

void Workload::DefineTask() {
  Definition definition{StrCat("task-", ++serial_)};
  std::string container = "image: work, " + Size();
  // A task that never ends stands for a job that takes days.
  absl::StrAppend(&container, ", ", Behaviour(/*finite=*/!rng_.OneIn(4)));
  std::string task = rng_.OneIn(6) ? "volumes: [{name: data}], " : "";
  if (rng_.OneIn(4)) {
    task += "networkMode: awsvpc, ";
    definition.network = StrCat("networkConfiguration: {awsvpcConfiguration: {subnets: [",
                                rng_.OneOf({"a", "a", "b"}));
    absl::StrAppend(&definition.network, "], securityGroups: [",
                    rng_.OneIn(4) ? "" : kSecurityGroup, "]}}, ");
  } else if (rng_.OneIn(4)) {
    absl::StrAppend(&container, ", ", kPort80);
  }
  Define(definition.family, container, task);
  definitions_.push_back(std::move(definition));
}

void Workload::RunTask() {
  const Definition& definition = rng_.Among(definitions_);
  const std::string token = StrCat("run-", ++serial_);
  std::string request = StrCat("taskDefinition: ", definition.family, ", ", definition.network,
                               "count: ", 1 + rng_.Below(3), ", ");
  request += Where();
  request += rng_.OneOf({"", "", "wait: {}, ", "wait: {priority: 1}, ", "maxRunSeconds: 30, ",
                         "wait: {deadlineSeconds: 40}, "});
  absl::StrAppend(&request, "startedBy: ", token, ", clientToken: ", token);
  runs_.push_back(
      {token, "RunTask", request,
       [token](const Message& response) { return CreatedExactly(TasksIn(response), token); },
       [](const Message& response) {
         std::string tasks;
         for (const TaskId id : TasksIn(response)) tasks += " " + id.Short();
         return "[" + tasks + " ]";
       }});
  client_.Send(runs_.back());
}

void Workload::RepeatRun() {
  if (!runs_.empty()) client_.Send(rng_.Among(runs_));
}

void Workload::StopTask() {
  if (!server_.up() || server_.state().tasks().empty()) return;
  const TaskId id = rng_.Among(server_.state().tasks()).first;
  for (Host& host : fleet_.all()) host.history.Condemn(id);
  client_.Send(
      {"stop " + id.Short(), "StopTask", "task: '" + id.ToString() + "'", [id](const Message&) {
         return [id](Call& call) {
           const Task* task = call.state.FindTask(id);
           return task != nullptr ? !task->wanted() : HasTask(call, id);
         };
       }});
}

void Workload::ChangeRule() {
  const char* const method =
      rng_.OneOf({"Ec2.AuthorizeSecurityGroupIngress", "Ec2.RevokeSecurityGroupIngress"});
  SendUnchecked(method, RuleFromGroup(rng_.OneOf({"tcp", "udp"})));
}

void Workload::ChangeInstance() {
  if (!server_.up() || server_.state().instances().empty()) return;
  const Instance& instance = *rng_.Among(server_.state().instances()).second;
  if (rng_.OneIn(12)) return Deregister(instance);
  const std::string which = "containerInstances: ['" + instance.id.ToString() + "']";
  // The scaler drains and reopens its own machines, so only fixed hosts are checked.
  const auto promising = [id = instance.id](bool (*holds)(const Instance&, bool restored)) {
    return [=](const Message& response) -> Client::Postcondition {
      const auto* failures = response.GetDescriptor()->FindFieldByName("failures");
      if (response.GetReflection()->FieldSize(response, failures) > 0) return nullptr;
      return [=](Call& call) {
        const Instance* now = call.state.FindInstance(id);
        return now == nullptr || !now->host_id.starts_with("host-") ||
               holds(*now, call.state.meta().has_restore());
      };
    };
  };
  const std::string subject = "instance " + instance.id.Short();
  if (instance.closed() && !rng_.OneIn(4)) {
    client_.Send({subject, "UpdateContainerInstancesState", which + ", status: ACTIVE",
                  promising([](const Instance& now, bool) {
                    return !now.cordoned && (!now.drain || now.drain->interrupted);
                  })});
  } else if (rng_.OneIn(5)) {
    client_.Send({subject, "CordonContainerInstances", which,
                  promising([](const Instance& now, bool) { return now.cordoned; })});
  } else {
    const std::string ending = rng_.OneOf({"", "", "force", "abort"});
    if (ending == "force") fleet_.Find(instance.host_id)->history.Condemn();
    client_.Send({subject, "UpdateContainerInstancesState",
                  StrCat(which, ", status: DRAINING",
                         ending.empty() ? "" : ", deadlineSeconds: 20, onDeadline: ", ending),
                  promising([](const Instance& now, bool restored) {
                    // A restore turns an unfinished drain into a cordon.
                    return now.drain || HasHappened(now.drain_abandoned_at) ||
                           (restored && now.cordoned);
                  })});
  }
}

}  // namespace berth::sim
