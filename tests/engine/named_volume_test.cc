#include "codec/document.h"
#include "server/config/settings.h"
#include "tests/engine/world/world.h"

namespace berth {
namespace {

constexpr char kDatasets[] =
    "volumes: [{name: datasets, hostPath: /mnt/datasets, readOnly: true, clusters: [default]}]";

void ReportDatasets(Host& host, const std::string& problem,
                    const std::string& path = "/mnt/datasets") {
  agent::v1::AgentMessage message;
  agent::v1::VolumeState& state = *message.mutable_volume_report()->add_volumes();
  state.set_name("datasets");
  state.set_host_path(path);
  state.set_problem(problem);
  host.Send(message);
}

TEST(NamedVolumes, ATaskWaitsForAHostThatHasItsVolume) {
  World world(kDatasets);
  Host& host = world.AddHost();
  const std::string task =
      world.Run(world.Define("train", "memory: 64", "volumes: [{name: datasets}]"), "wait: {}")[0];
  EXPECT_THAT(world.Explain(task).DebugString(), HasSubstr("its agent has not reported it"));

  ReportDatasets(host, "", "/somewhere/else");
  ReportDatasets(host, "/mnt/datasets does not exist");
  world.Advance(absl::Seconds(5));
  EXPECT_THAT(world.Explain(task).DebugString(),
              HasSubstr("needs the volume datasets; /mnt/datasets does not exist"));

  ReportDatasets(host, "");
  world.Advance(absl::Seconds(5));
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
  EXPECT_EQ(host.AssignmentOf(task).volumes(0).source().ShortDebugString(),
            R"(name: "datasets" host_path: "/mnt/datasets" read_only: true)");
}

TEST(NamedVolumes, EncryptionInTransitIsRefusedUnlessTheConfigVouchesForIt) {
  World world(
      "volumes: [{name: fs-1/data, hostPath: /mnt/a, clusters: ['*']}, {name: fs-2, hostPath: "
      "/mnt/b, clusters: ['*'], encryptedInTransit: true}]");
  const auto run = [&](const std::string& efs) {
    const std::string definition = world.Define(
        "web", "memory: 64", "volumes: [{name: v, efsVolumeConfiguration: {" + efs + "}}]");
    return std::string(
        world.Try("RunTask", "wait: {}, taskDefinition: '" + definition + "'").message());
  };
  EXPECT_EQ(run("fileSystemId: fs-1, rootDirectory: /data/"), "");
  EXPECT_EQ(run("fileSystemId: fs-2, rootDirectory: /, transitEncryption: ENABLED"), "");
  EXPECT_THAT(run("fileSystemId: fs-1, rootDirectory: /data, transitEncryption: ENABLED"),
              HasSubstr("encryptedInTransit"));
  EXPECT_THAT(run("fileSystemId: fs-2, rootDirectory: /../../etc"),
              HasSubstr("has no named volume"));
}

TEST(NamedVolumes, ABadDeclarationIsNamed) {
  const std::pair<std::string, std::string> volumes[] = {
      {"{name: a, hostPath: data, clusters: [x]}", "volumes[0].hostPath"},
      {"{name: a, hostPath: /mnt/.., clusters: [x]}", "a folder other than /"},
      {"{name: a, hostPath: /mnt/a}", "volumes[0].clusters: is missing"},
      {"{name: a, hostPath: /a, clusters: [x]}, {name: a, hostPath: /b, clusters: [x]}",
       "is used twice"},
      {"{name: a, hostPath: /a/b, clusters: [x]}, {name: b, hostPath: /a, clusters: [x]}",
       "is inside the other"}};
  for (const auto& [declared, words] : volumes) {
    config::v1::ServerConfig config;
    ASSERT_EQ(ParseDocument("volumes: [" + declared + "]", config), absl::OkStatus());
    EXPECT_THAT(std::string(Settings::FromConfig(config).status().message()), HasSubstr(words));
  }
}

}  // namespace
}  // namespace berth
