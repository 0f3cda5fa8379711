// The members of Workload that create, deploy and scale services.

#include "berth/v1/service.pb.h"
#include "berth/v1/service_deployment.pb.h"
#include "tests/sim/server.h"
#include "tests/sim/workload.h"
#include "tests/support/requests.h"

namespace berth::sim {
namespace {

using absl::StrAppend;
using absl::StrCat;
using google::protobuf::Message;

const Service* ServiceIn(const State& state, const std::string& name) {
  return state.FindCluster("default")->FindService(name);
}

// Returns the postcondition that the service is active and has the answer's primary deployment.
Client::Fact HasDeployment(const v1::Service& shown) {
  return [name = shown.service_name(), id = shown.deployments(0).id()](Call& call) {
    const Service* service = ServiceIn(call.state, name);
    return service != nullptr && service->active() &&
           std::ranges::any_of(service->record.deployments(), [&](const Deployment& deployment) {
             return DeploymentName(deployment.id()) == id;
           });
  };
}

}  // namespace

void Workload::PlanServices(bool replicas, bool daemons) {
  const auto plan = [&](const char* name, Intent intent) {
    intent.min_percent = dice_.OneOf({0, 50, 100});
    if (intent.daemon && intent.min_percent == 100) intent.min_percent = 50;
    intent.settle_seconds = dice_.OneOf({1, 5, 20});
    intents_[name] = std::move(intent);
    CreateService(name);
  };
  if (daemons) {
    plan("logs", {.daemon = true});
    if (!dice_.OneIn(3)) {
      plan("mesh", {.daemon = true,
                    .drain = dice_.OneOf({DrainMode::kWithTasks, DrainMode::kLast}),
                    .after = "logs"});
    }
    if (dice_.OneIn(3))
      plan("probe", {.daemon = true, .drain = DrainMode::kKeep, .gate = false, .rack = "r1"});
  }
  if (replicas) {
    plan("web", {});
    if (dice_.OneIn(3)) plan("api", {});
    actions_.push_back(&Workload::Protect);
  }
  if (!intents_.empty()) actions_.insert(actions_.end(), 4, &Workload::ChangeService);
}

void Workload::ChangeService() {
  if (!server_.up()) return;
  const auto& [name, intent] = dice_.Among(intents_);
  const Service* service = ServiceIn(server_.state(), name);
  if (service == nullptr || !service->active()) {
    CreateService(name);
  } else if (dice_.OneIn(12)) {
    client_.Send({"service " + name, "DeleteService", "force: true, service: " + name,
                  [name = name](const Message&) {
                    return [name](Call& call) {
                      const Service* deleted = ServiceIn(call.state, name);
                      return deleted == nullptr || !deleted->active();
                    };
                  }});
  } else if (!intent.daemon && dice_.OneIn(2)) {
    Scale(name);
  } else {
    Deploy(name, /*broken=*/dice_.OneIn(5));
  }
}

void Workload::DefineRevision(const std::string& name, bool broken,
                              std::function<void(const std::string&)> then) {
  const bool daemon = intents_.at(name).daemon;
  std::string container = StrCat("image: ", broken ? "missing" : daemon ? "daemon" : "work", ", ");
  container += daemon ? StrCat("memory: ", dice_.OneOf({64, 64, 300, 900})) : Size();
  StrAppend(&container, ", ", Behaviour(/*finite=*/false));
  if (dice_.OneIn(2)) StrAppend(&container, ", ", kChecked);
  if (!daemon) {
    StrAppend(&container, ", ", dice_.OneIn(5) ? kPort80 : "portMappings: [{containerPort: 80}]");
  }
  Define(name, container, "", std::move(then));
}

void Workload::CreateService(const std::string& name) {
  const Intent& intent = intents_.at(name);
  std::string tags = StrCat("deregistration-seconds=5 settle-seconds=", intent.settle_seconds);
  std::string request = StrCat("serviceName: ", name, ", clientToken: create-", ++serial_, ", ");
  if (intent.daemon) {
    request += "schedulingStrategy: DAEMON, ";
    StrAppend(&tags, " drain=", NameOf(intent.drain), intent.gate ? "" : " gate=false",
              intent.after.empty() ? "" : " after=" + intent.after,
              dice_.OneIn(3) ? " overlap=true" : "");
    if (!intent.rack.empty()) {
      StrAppend(&request, "placementConstraints: [{type: memberOf, expression: 'attribute:rack == ",
                intent.rack, "'}], ");
    }
  } else {
    StrAppend(&request, "desiredCount: ", 1 + dice_.Below(4), ", ");
    request += Where();
    if (dice_.OneIn(2))
      request += "serviceRegistries: [{registryArn: " + name +
                 ", containerName: app, containerPort: 80}], ";
  }
  const int max_percent = intent.daemon               ? 100
                          : intent.min_percent == 100 ? dice_.OneOf({150, 200})
                                                      : dice_.OneOf({100, 200});
  StrAppend(&request, BerthTags(tags), ", ",
            Limits(intent.min_percent, max_percent,
                   dice_.OneOf({"", "deploymentCircuitBreaker: {enable: true, rollback: false}",
                                "deploymentCircuitBreaker: {enable: true, rollback: true}"})));
  DefineRevision(name, /*broken=*/false, [this, name, request](const std::string& revision) {
    client_.Send({"service " + name, "CreateService", request + ", taskDefinition: " + revision,
                  [](const Message& response) {
                    return HasDeployment(
                        static_cast<const v1::CreateServiceResponse&>(response).service());
                  }});
  });
}

void Workload::Deploy(const std::string& name, bool broken) {
  DefineRevision(name, broken, [this, name](const std::string& revision) {
    client_.Send(
        {"service " + name, "UpdateService",
         StrCat("service: ", name, ", taskDefinition: ", revision), [](const Message& response) {
           return HasDeployment(static_cast<const v1::UpdateServiceResponse&>(response).service());
         }});
  });
}

void Workload::Scale(const std::string& name) {
  const int count = dice_.Below(6);
  client_.Send({"service " + name, "UpdateService",
                StrCat("service: ", name, ", desiredCount: ", count), [=](const Message&) {
                  return [=](Call& call) {
                    const Service* service = ServiceIn(call.state, name);
                    return service && service->record.document().desired_count() == count;
                  };
                }});
}

void Workload::Protect() {
  if (!server_.up() || server_.state().tasks().empty()) return;
  const Task& task = *dice_.Among(server_.state().tasks()).second;
  if (!task.launch->in_service() || task.launch->daemon()) return;
  client_.Send(
      {"protect " + task.id.Short(), "UpdateTaskProtection",
       StrCat("protectionEnabled: true, tasks: ['", task.id.ToString(),
              "'], expiresInMinutes: ", dice_.OneOf({1, 1, 4320})),
       [id = task.id](const Message& response) -> Client::Fact {
         if (static_cast<const v1::UpdateTaskProtectionResponse&>(response).failures_size())
           return nullptr;
         return [id](Call& call) {
           const Task* now = call.state.FindTask(id);
           return now != nullptr ? HasHappened(now->protected_until) : HasTask(call, id);
         };
       }});
}

}  // namespace berth::sim
