// What a launch does with a registered definition: overrides, notes and refusals.

#include "protocol/overrides.h"
#include "server/modules/definitions/definition_checks.h"
#include "server/modules/definitions/definition_notes.h"
#include "server/modules/definitions/definition_rules.h"
#include "tests/rules/definitions.h"

namespace berth {
namespace {

using Lines = std::vector<std::string>;

Lines Notes(const Sketch& sketch) {
  Lines lines;
  for (const v1::DefinitionNote& note : definitions::NotesOn(DefinitionFor(sketch))) {
    EXPECT_NE(note.effect(), "") << note.field();
    lines.push_back(absl::StrCat(note.treatment(), " ", note.field()));
  }
  return lines;
}

TEST(Overrides, ChangeOnlyWhatTheyName) {
  const v1::TaskDefinition definition = DefinitionFor(
      {.app = R"(command: ['a', 'b'], cpu: 10, resourceRequirements: [{type: 'GPU', value: '1'}],
                 environment: [{name: 'A', value: '1'}, {name: 'B', value: '2'}])",
       .side = "command: ['c']",
       .task = "cpu: '256', memory: '512'"});
  const v1::TaskDefinition result = ApplyOverrides(definition, From<v1::TaskOverride>(R"(
      memory: '1024',
      containerOverrides: [
        {name: 'side'},
        {name: 'app', command: ['z'], cpu: 0, memory: 300, memoryReservation: 100,
         resourceRequirements: [{type: 'GPU', value: '2'}],
         environment: [{name: 'C', value: '3'}, {name: 'A', value: ''}]}])"));
  EXPECT_EQ(result.cpu(), "256");
  EXPECT_EQ(result.memory(), "1024");
  ExpectIs(result.container_definitions(0), R"(
      name: 'app', image: 'nginx', essential: true, command: ['z'], memory: 300,
      memoryReservation: 100, resourceRequirements: [{type: 'GPU', value: '2'}],
      environment: [{name: 'A', value: ''}, {name: 'B', value: '2'}, {name: 'C', value: '3'}])");
  ExpectIs(result.container_definitions(1),
           "name: 'side', image: 'busybox', essential: true, command: ['c'], memory: 64");
}

TEST(Overrides, ReplaceTheVariableThatCountsWhenANameIsRepeated) {
  const v1::TaskDefinition result = ApplyOverrides(
      DefinitionFor({"environment: [{name: 'A', value: '1'}, {name: 'A', value: '2'}]"}),
      From<v1::TaskOverride>(
          "containerOverrides: [{name: 'app', environment: [{name: 'A', value: '3'}]}]"));
  ExpectIs(*result.container_definitions(0).environment().rbegin(), "name: 'A', value: '3'");
}

TEST(Overrides, ComeBackWithPlainNumbers) {
  const auto overrides = From<v1::TaskOverride>("cpu: '1 vCPU', memory: '1GB', taskRoleArn: 'a'");
  ExpectIs(definitions::NormalizeOverrides(DefinitionFor({}), overrides).value(),
           "cpu: '1024', memory: '1024', taskRoleArn: 'a'");
}

TEST(Overrides, MustLeaveASoundDefinition) {
  const v1::TaskDefinition definition =
      DefinitionFor({"resourceRequirements: [{type: 'GPU', value: '1'}]", "", "memory: '512'"});
  const auto expect_refused = [&](absl::string_view members, absl::string_view start) {
    ExpectError(
        definitions::NormalizeOverrides(definition, From<v1::TaskOverride>(members)).status(),
        "InvalidParameterException", start);
  };
  expect_refused("cpu: 'lots'", "overrides.cpu: \"lots\"");
  expect_refused("memory: '300'", "overrides.memory: the containers reserve 320 MiB");
  expect_refused("memory: '100'",
                 "containerDefinitions[0].memory: 256 MiB is more than the task's");
  expect_refused("inferenceAcceleratorOverrides: [{}]", "overrides.inferenceAcceleratorOverrides");
  expect_refused(
      absl::StrCat("taskRoleArn: '", std::string(definitions::kMaxOverridesBytes, 'x'), "'"),
      "overrides: 32,772 bytes is over the limit of 32 KiB");

  const std::pair<const char*, const char*> containers[] = {
      {"{name: 'db'}", "[0].name: \"db\" is not a container of the task; use one of: app, side"},
      {"{name: 'app'}, {name: 'app'}", "[1].name: \"app\" is overridden twice"},
      {"{name: 'side', cpu: -1}", "[0].cpu: -1"},
      {"{name: 'side', memory: 513}", "[0].memory: 513 MiB is more than the task's"},
      {"{name: 'side', memoryReservation: 65}", "[0].memoryReservation: 65 MiB is more than"},
      {"{name: 'side', environment: [{name: 'A=b'}]}", "[0].environment[0].name"},
      {"{name: 'side', environmentFiles: [{}]}", "[0].environmentFiles"},
      {"{name: 'side', resourceRequirements: [{type: 'GPU', value: 'ALL'}]}",
       "[0].resourceRequirements[0].value: \"ALL\" and the GPUs of \"app\" clash"},
      {"{name: 'side', resourceRequirements: [{type: 'NeuronDevice', value: 'ALL'}]}",
       "[0].resourceRequirements[0].type"},
  };
  for (const auto& [entries, rest] : containers) {
    expect_refused(absl::StrCat("containerOverrides: [", entries, "]"),
                   absl::StrCat("overrides.containerOverrides", rest));
  }
}

TEST(Notes, AreAbsentWhenEverythingActsOnTheHost) {
  EXPECT_EQ(Notes({"logConfiguration: {logDriver: 'fluentd', options: {tag: 'a'}}",
                   "resourceRequirements: [{type: 'GPU', value: '1'}]",
                   R"(requiresCompatibilities: ['EC2'], enableFaultInjection: false,
                      volumes: [{name: 'v', configuredAtLaunch: false}],
                      runtimePlatform: {operatingSystemFamily: 'LINUX'})"}),
            Lines{});
}

TEST(Notes, NameWhatIsMappedOrHasNoEffectAndLetTheTaskRun) {
  const Sketch sketch = {
      .app = R"(portMappings: [{containerPort: 80, name: 'web', appProtocol: 'http'}],
                versionConsistency: 'enabled',
                logConfiguration: {logDriver: 'awslogs', options: {'awslogs-group': 'not valid'},
                                   secretOptions: [{name: 'a', valueFrom: 'b'}]})",
      .side = "logConfiguration: {logDriver: 'awslogs'}, firelensConfiguration: {type: 'fluentd'}",
      .task = R"(taskRoleArn: 'a', executionRoleArn: 'b', ephemeralStorage: {sizeInGiB: 30},
                 requiresCompatibilities: ['EC2', 'FARGATE'], enableFaultInjection: true)"};
  EXPECT_EQ(Notes(sketch),
            (Lines{
                "NO_EFFECT containerDefinitions[0].portMappings[0].name",
                "NO_EFFECT containerDefinitions[0].portMappings[0].appProtocol",
                "MAPPED containerDefinitions[0].logConfiguration.logDriver",
                "NO_EFFECT containerDefinitions[0].logConfiguration.secretOptions",
                "NO_EFFECT containerDefinitions[0].logConfiguration.options.awslogs-group",
                "MAPPED containerDefinitions[1].logConfiguration.logDriver",
                "NO_EFFECT taskRoleArn",
                "NO_EFFECT executionRoleArn",
                "MAPPED requiresCompatibilities[1]",
                "NO_EFFECT enableFaultInjection",
            }));
  EXPECT_EQ(definitions::CheckRunnable(DefinitionFor(sketch)), absl::OkStatus());
}

TEST(Notes, NameSwapSettingsThatLackWhatTheyBuildOn) {
  EXPECT_EQ(Notes({.app = "linuxParameters: {maxSwap: 64, swappiness: 10}",
                   .side = "linuxParameters: {swappiness: 10}",
                   .task = R"(containerDefinitions: [{name: 'c', image: 'c', memoryReservation: 8,
                                                      linuxParameters: {maxSwap: 64}}])"}),
            (Lines{"NO_EFFECT containerDefinitions[1].linuxParameters.swappiness",
                   "REFUSED containerDefinitions[2].linuxParameters.maxSwap"}));
}

TEST(Notes, RefuseByNameEachThingThatBerthCannotSupply) {
  const Sketch sketch = {
      .app =
          R"(repositoryCredentials: {credentialsParameter: '?'}, environmentFiles: [{value: 'a'}],
                secrets: [{name: 'A', valueFrom: 'arn:aws:s3:::b'}], credentialSpecs: ['a'],
                dockerSecurityOptions: ['no-new-privileges', 'credentialspec:a'],
                logConfiguration: {logDriver: 'splunk', secretOptions: [{name: 'a'}]},
                resourceRequirements: [{type: 'NeuronDevice', value: 'ALL'}])",
      .task = R"(volumes: [{name: 'a'},
                           {name: 'b', s3filesVolumeConfiguration: {}},
                           {name: 'c', fsxWindowsFileServerVolumeConfiguration: {}},
                           {name: 'd', configuredAtLaunch: true}],
                 proxyConfiguration: {containerName: 'side'},
                 inferenceAccelerators: [{deviceName: 'a'}],
                 runtimePlatform: {operatingSystemFamily: 'WINDOWS_SERVER_2022_CORE'})"};
  const absl::Status status = definitions::CheckRunnable(DefinitionFor(sketch));
  EXPECT_EQ(status.code(), absl::StatusCode::kFailedPrecondition);
  Lines expected;
  for (const char* field : {
           "containerDefinitions[0].repositoryCredentials",
           "containerDefinitions[0].environmentFiles",
           "containerDefinitions[0].secrets[0]",
           "containerDefinitions[0].dockerSecurityOptions[1]",
           "containerDefinitions[0].logConfiguration.secretOptions[0]",
           "containerDefinitions[0].resourceRequirements[0]",
           "containerDefinitions[0].credentialSpecs",
           "volumes[1].s3filesVolumeConfiguration",
           "volumes[2].fsxWindowsFileServerVolumeConfiguration",
           "volumes[3].configuredAtLaunch",
           "proxyConfiguration",
           "inferenceAccelerators",
           "runtimePlatform.operatingSystemFamily",
       }) {
    expected.push_back(absl::StrCat("REFUSED ", field));
    EXPECT_TRUE(absl::StrContains(status.message(), field)) << field;
  }
  EXPECT_EQ(Notes(sketch), expected);
}

}  // namespace
}  // namespace berth
