#include "tests/access/secured_engine.h"
#include "tests/support/test_engine.h"

namespace berth {
namespace {

struct Privilege {
  std::string field;
  std::string container;
  std::string task;
};

std::string DockerVolume(const std::string& fields) {
  return "volumes: [{name: v, dockerVolumeConfiguration: {" + fields + "}}]";
}

TEST(Privileges, EachNeedsThePermissionByEveryRouteOfTasks) {
  const Privilege privileges[] = {
      {"privileged", "privileged: true"},
      {"capabilities.add", "linuxParameters: {capabilities: {add: [SYS_ADMIN]}}"},
      {"devices", "linuxParameters: {devices: [{hostPath: /dev/sda}]}"},
      {"tmpfs",
       "linuxParameters: {tmpfs: [{containerPath: /t, size: 1, mountOptions: "
       "['mode=1,rbind,rw']}]}"},
      {"dockerSecurityOptions", "dockerSecurityOptions: ['apparmor:unconfined']"},
      {"logConfiguration",
       "logConfiguration: {logDriver: syslog, options: {syslog-address: 'unix:///run/a.sock'}}"},
      {"logConfiguration",
       "logConfiguration: {logDriver: syslog, options: {syslog-tls-key: etc/key}}"},
      {"logConfiguration", "logConfiguration: {logDriver: gelf, options: {labels-regex: '.*'}}"},
      {"logConfiguration", "logConfiguration: {logDriver: gelf, options: {labels: berth.owner}}"},
      {"logConfiguration",
       "logConfiguration: {logDriver: gelf, options: {tag: '{{.ContainerLabels}}'}}"},
      {"networkMode", "", "networkMode: host"},
      {"pidMode", "", "pidMode: host"},
      {"ipcMode", "", "ipcMode: host"},
      {"host.sourcePath", "", "volumes: [{name: v, host: {sourcePath: /}}]"},
      {"driverOpts", "", DockerVolume("driverOpts: {type: none, o: bind, device: /}")},
      {"driver", "", DockerVolume("driver: local-persist")},
      {"scope", "", DockerVolume("scope: shared")}};
  SecuredEngine server;
  const CallerPtr plain = server.MakeKey("role: admin");
  const CallerPtr trusted = server.MakeKey("role: deployer, privileged: true");
  server.Must("RegisterTaskDefinition", TaskFields("tame"));
  server.Must("CreateService", "serviceName: tame, taskDefinition: tame, desiredCount: 0");
  int number = 0;
  for (const auto& [field, container, task] : privileges) {
    SCOPED_TRACE(field);
    const std::string name = absl::StrCat("wild", ++number);
    const std::pair<std::string, std::string> routes[] = {
        {"RegisterTaskDefinition", TaskFields(name, container, task)},
        {"RunTask", absl::StrCat(kWaits, ", taskDefinition: ", name)},
        {"RunTask",
         absl::StrCat(kWaits, ", taskDefinition: 'arn:aws:ecs:r:1:task-definition/", name,
                      ":1', overrides: {containerOverrides: [{name: app, command: [sh]}]}")},
        {"CreateService",
         absl::StrCat("desiredCount: 0, serviceName: ", name, ", taskDefinition: ", name)},
        {"UpdateService", "desiredCount: 1, service: " + name}};
    for (const auto& [method, request] : routes) {
      EXPECT_THAT(server.Try(plain, method, request), IsDenied(field)) << method;
      EXPECT_EQ(server.Try(trusted, method, request), absl::OkStatus()) << method;
    }
    const std::string running = server.Must("ListTasks", "family: " + name).Field("task_arns");
    EXPECT_THAT(
        server.Open(plain, FindStream("Exec"), "start: {task: '" + running + "'}")->closed.value(),
        IsDenied(field));
    EXPECT_THAT(server.Try(plain, "StartTask", "taskDefinition: " + name), IsDenied(field));
    EXPECT_THAT(server.Try(plain, "UpdateService", "service: tame, taskDefinition: " + name),
                IsDenied(field));
    EXPECT_EQ(server.Try(plain, "DeleteService", "force: true, service: " + name),
              absl::OkStatus());
  }
}

TEST(Privileges, SoDoesAServiceThatARollbackWouldGiveThemBackTo) {
  SecuredEngine server;
  const CallerPtr plain = server.MakeKey("role: deployer");
  server.Must("RegisterTaskDefinition", TaskFields("wild", "privileged: true"));
  server.Must("RegisterTaskDefinition", TaskFields("tame"));
  server.Must("CreateService", "serviceName: web, taskDefinition: wild, desiredCount: 0");
  server.Must("UpdateService", "service: web, taskDefinition: tame, desiredCount: 1");
  EXPECT_THAT(server.Try(plain, "UpdateService", "service: web, desiredCount: 9"),
              IsDenied("wild:1"));
  server.Must("UpdateService", "service: web, desiredCount: 0");
  EXPECT_EQ(server.Try(plain, "UpdateService", "service: web, desiredCount: 9"), absl::OkStatus());
}

TEST(Privileges, SoDoARollbackAndANewHealthPath) {
  SecuredEngine server;
  const CallerPtr plain = server.MakeKey("role: deployer");
  server.Must("RegisterTaskDefinition", TaskFields("wild", "privileged: true"));
  server.Must("RegisterTaskDefinition", TaskFields("tame"));
  const std::string service =
      server.Must("CreateService", "serviceName: web, taskDefinition: wild, desiredCount: 0")
          .Field("service_arn");
  EXPECT_THAT(
      server.Try(plain, "TagResource",
                 "resourceArn: '" + service + "', tags: [{key: 'berth:health-path', value: /up}]"),
      IsDenied("wild:1"));
  const std::string rollout = server.Must("UpdateService", "service: web, taskDefinition: tame")
                                  .Field("service_deployment_arn");
  EXPECT_THAT(server.Try(plain, "StopServiceDeployment",
                         "evenIfCompleted: true, serviceDeploymentArn: '" + rollout + "'"),
              IsDenied("wild:1"));
}

TEST(Privileges, JobsNeedItToo) {
  const std::pair<std::string, std::string> definitions[] = {
      {"privileged", JobFields("work", "privileged: true")},
      {"host.sourcePath", JobFields("work", "volumes: [{name: v, host: {sourcePath: /}}]")},
      {"devices", JobFields("work", "linuxParameters: {devices: [{hostPath: /dev/sda}]}")},
      {"privileged",
       "jobDefinitionName: work, type: multinode, nodeProperties: {numNodes: 2, mainNode: 0, "
       "nodeRangeProperties: [{targetNodes: '0:', container: {image: a, vcpus: 1, memory: 64, "
       "privileged: true}}]}"}};
  SecuredEngine server;
  AddSite(server, "site");
  const CallerPtr plain = server.MakeKey("role: deployer");
  const std::string job = "jobName: a, jobQueue: site, jobDefinition: work";
  for (const auto& [field, definition] : definitions) {
    EXPECT_THAT(server.Try(plain, "RegisterJobDefinition", definition), IsDenied(field));
    server.Must("RegisterJobDefinition", definition);
    EXPECT_THAT(server.Try(plain, "SubmitJob", job), IsDenied(field));
    server.Must("SubmitJob", job);
  }
}

TEST(Privileges, WhatStaysInsideAContainerNeedsNone) {
  SecuredEngine server;
  const CallerPtr plain = server.MakeKey("role: deployer");
  const std::string definition = TaskFields(
      "tame",
      "user: root, privileged: false, dockerSecurityOptions: [no-new-privileges], "
      "linuxParameters: {capabilities: {drop: [ALL]}, sharedMemorySize: 64}, resourceRequirements: "
      "[{type: GPU, value: '1'}], logConfiguration: {logDriver: awslogs, options: {awslogs-group: "
      "/a}}",
      "networkMode: bridge, pidMode: task, ipcMode: task, volumes: [{name: a, host: {}}, {name: b, "
      "dockerVolumeConfiguration: {scope: task, driver: local}}]");
  EXPECT_EQ(server.Try(plain, "RegisterTaskDefinition", definition), absl::OkStatus());
  EXPECT_EQ(server.Try(plain, "RunTask", absl::StrCat("taskDefinition: tame, ", kWaits)),
            absl::OkStatus());
}

TEST(Privileges, FirelensNeedsNoneBecauseItsOptionsGoToTheRouterAndNotToDocker) {
  SecuredEngine server;
  const CallerPtr plain = server.MakeKey("role: deployer");
  const std::string definition =
      TaskFields("routed",
                 "firelensConfiguration: {type: fluentbit}, logConfiguration: {logDriver: "
                 "awsfirelens, options: {Name: http, URI: /logs, labels-regex: a}}");
  EXPECT_EQ(server.Try(plain, "RegisterTaskDefinition", definition), absl::OkStatus());
  EXPECT_EQ(server.Try(plain, "RunTask", absl::StrCat("taskDefinition: routed, ", kWaits)),
            absl::OkStatus());
}

TEST(Privileges, NobodyGrantsWhatTheyLack) {
  SecuredEngine server;
  const CallerPtr plain = server.MakeKey("role: admin");
  EXPECT_THAT(server.Try(plain, "CreateAccessKey", "name: a, role: deployer, privileged: true"),
              IsDenied("privileged permission"));
  EXPECT_EQ(server.Try(plain, "CreateAccessKey", "name: a, role: deployer"), absl::OkStatus());
}

}  // namespace
}  // namespace berth
