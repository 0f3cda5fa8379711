#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "agent/firelens/router_config.h"
#include "agent/firelens/router_folder.h"
#include "base/check.h"
#include "base/file_descriptor.h"
#include "base/files.h"
#include "tests/agent/world.h"

namespace berth::agent {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;

std::string AsOptions(const std::map<std::string, std::string>& options) {
  std::string text;
  for (const auto& [key, value] : options) {
    text += "options { key: '" + key + "' value: '" + absl::CEscape(value) + "' } ";
  }
  return text;
}

std::string Router(const std::string& type = "fluentbit",
                   const std::map<std::string, std::string>& options = {}) {
  return "name: 'router' firelens_configuration { type: '" + type + "' " + AsOptions(options) +
         "} ";
}

std::string Sender(const std::string& name, const std::map<std::string, std::string>& options = {},
                   const std::string& secret = "") {
  return "name: '" + name + "' log_configuration { log_driver: 'awsfirelens' " +
         AsOptions(options) +
         (secret.empty() ? "" : "secret_options { name: '" + secret + "' value_from: 'a' }") + "} ";
}

TaskSpec RoutedTask(TaskDefinition definition, const std::string& network_mode = "bridge") {
  definition.set_family("web");
  definition.set_revision(7);
  definition.set_network_mode(network_mode);
  return {.assignment = Parse<v1::Assignment>("task_id: 't'"),
          .definition = std::make_shared<TaskDefinition>(definition)};
}

std::string ConfigOfRouter(const TaskSpec& spec) {
  return RouterConfig(spec, "arn:aws:ecs:r:1:container-instance/lab/i", "host-1");
}

const std::map<std::string, std::string> kExtraFile = {{"config-file-type", "file"},
                                                       {"config-file-value", "/extra.conf"}};

TEST(RouterConfig, ForFluentBitHasInputsFiltersMetadataTheExtraFileAndOutputs) {
  const TaskSpec spec = RoutedTask(Containers({Router("fluentbit", kExtraFile) + "memory: 200",
                                               Sender("app",
                                                      {{"Name", "loki"},
                                                       {"labels", "job=a, team=b"},
                                                       {"token", "replaced"},
                                                       {"include-pattern", "^a b"},
                                                       {"exclude-pattern", "c$"},
                                                       {"log-driver-buffer-limit", "9"}},
                                                      "token"),
                                               Sender("bare"), "name: 'other'"}));
  EXPECT_STREQ(RouterConfigPath(spec), "/fluent-bit/etc/fluent-bit.conf");
  EXPECT_EQ(ConfigOfRouter(spec), R"([INPUT]
    Name forward
    Mem_Buf_Limit 100MB
    unix_path /var/run/fluent.sock

[INPUT]
    Name forward
    Listen 0.0.0.0
    Port 24224

[INPUT]
    Name tcp
    Tag firelens-healthcheck
    Listen 127.0.0.1
    Port 8877

[FILTER]
    Name grep
    Match app-firelens*
    Regex log ^a b

[FILTER]
    Name grep
    Match app-firelens*
    Exclude log c$

[FILTER]
    Name record_modifier
    Match *
    Record ec2_instance_id host-1
    Record ecs_cluster lab
    Record ecs_task_arn arn:aws:ecs:r:1:task/lab/t
    Record ecs_task_definition web:7

@INCLUDE /extra.conf

[OUTPUT]
    Name null
    Match firelens-healthcheck

[OUTPUT]
    Name loki
    Match app-firelens*
    labels job=a, team=b
    token ${token_1}

)");
}

TEST(RouterConfig, ForFluentdHasTheSame) {
  const TaskSpec spec = RoutedTask(Containers({Router("fluentd", kExtraFile),
                                               Sender("app",
                                                      {{"@type", "http"},
                                                       {"@id", "out"},
                                                       {"include-pattern", "^a b"},
                                                       {"exclude-pattern", "c$"}},
                                                      "token"),
                                               Sender("bare")}),
                                   "awsvpc");
  EXPECT_STREQ(RouterConfigPath(spec), "/fluentd/etc/fluent.conf");
  EXPECT_EQ(ConfigOfRouter(spec), R"(<source>
    @type unix
    path /var/run/fluent.sock
</source>

<source>
    @type forward
    bind 127.0.0.1
    port 24224
</source>

<filter app-firelens**>
    @type grep
    <regexp>
        key log
        pattern '/^a b/'
    </regexp>
</filter>

<filter app-firelens**>
    @type grep
    <exclude>
        key log
        pattern '/c$/'
    </exclude>
</filter>

<filter **>
    @type record_transformer
    <record>
        ec2_instance_id 'host-1'
        ecs_cluster 'lab'
        ecs_task_arn 'arn:aws:ecs:r:1:task/lab/t'
        ecs_task_definition 'web:7'
    </record>
</filter>

@include '/extra.conf'

<match app-firelens**>
    @type 'http'
    @id 'out'
    token "#{ENV['token_1']}"
</match>

)");
}

TEST(RouterConfig, InHostModeAndWithoutMetadataHasOnlyTheSocket) {
  const TaskSpec spec =
      RoutedTask(Containers({Router("fluentbit", {{"enable-ecs-log-metadata", "false"}})}), "host");
  EXPECT_EQ(ConfigOfRouter(spec),
            "[INPUT]\n    Name forward\n    Mem_Buf_Limit 25MB\n"
            "    unix_path /var/run/fluent.sock\n\n");
}

TEST(RouterConfig, KeepsFluentdFromReadingAValueAsSyntax) {
  const TaskSpec spec = RoutedTask(Containers(
      {Router("fluentd"), Sender("app", {{"@type", "a"}, {"b", R"("#{1 + 1}" it's # \)"}})}));
  EXPECT_THAT(ConfigOfRouter(spec), HasSubstr(R"(    b '"#{1 + 1}" it\'s # \\')"
                                              "\n</match>"));
}

TEST(FirelensVariables, TakeEachSendersSecretsToTheRouterAndNotToItsConfig) {
  const TaskSpec spec = RoutedTask(Containers(
      {Sender("a", {{"Name", "x"}}, "key"), Router(), Sender("b", {{"Name", "x"}}, "key"),
       "name: 'c' log_configuration { log_driver: 'splunk' secret_options { name: 'key' } }"}));
  EXPECT_THAT(std::string(CheckRouterSecrets(spec).message()), HasSubstr("upgrade the server"));
  spec.secrets = std::make_shared<v1::TaskSecrets>(Parse<v1::TaskSecrets>(R"(
      containers { log_options { name: 'key' value: 'first' } } containers {}
      containers { log_options { name: 'key' value: 'second' } }
      containers { log_options { name: 'key' value: 'not for the router' } })"));
  EXPECT_EQ(CheckRouterSecrets(spec), absl::OkStatus());
  EXPECT_THAT(FirelensVariables(spec, 1, ""),
              ElementsAre(Pair("key_0", "first"), Pair("key_2", "second")));
  EXPECT_THAT(FirelensVariables(spec, 0, ""), IsEmpty());
  EXPECT_THAT(ConfigOfRouter(spec), Not(HasSubstr("first")));
}

TEST(FirelensVariables, GiveASenderTheRoutersPortWhereItHasOne) {
  const TaskDefinition definition = Containers({Router(), Sender("app"), "name: 'other'"});
  const auto points_to = [](const char* host) {
    return ElementsAre(Pair("FLUENT_HOST", host), Pair("FLUENT_PORT", "24224"));
  };
  EXPECT_THAT(FirelensVariables(RoutedTask(definition), 1, "172.17.0.2"), points_to("172.17.0.2"));
  EXPECT_THAT(FirelensVariables(RoutedTask(definition, "awsvpc"), 1, ""), points_to("127.0.0.1"));
  EXPECT_THAT(FirelensVariables(RoutedTask(definition, "host"), 1, ""), IsEmpty());
  EXPECT_THAT(FirelensVariables(RoutedTask(definition), 2, "172.17.0.2"), IsEmpty());
}

TEST(RouterOrder, TheRouterStartsFirstAndStopsLastAcrossARestartOfTheAgent) {
  World world;
  world.Run("a", Containers({Sender("app"), Router()}));
  world.KillAgent();
  world.StartAgent();
  world.Stop("a");
  EXPECT_THAT(world.runtime.history, ElementsAre("start a/router", "start a/app", "signal a/app",
                                                 "exit a/app", "signal a/router", "exit a/router"));
}

TEST(RouterOrder, ASenderIsNotCreatedBeforeTheRouterHasAnAddress) {
  World world;
  const auto& task = world.Run(
      "a", Containers({Sender("app"),
                       Router() + "depends_on { container_name: 'init' condition: 'SUCCESS' }",
                       "name: 'init' essential: false"}));
  EXPECT_EQ(task.containers(0).runtime_id(), "");
  world.Exit("a/init", 0);
  EXPECT_EQ(task.phase(), v1::PHASE_RUNNING);
}

TEST(RouterOrder, ARouterThatMountsASendersVolumesStillStartsFirst) {
  World world;
  world.Run("a",
            Containers({Sender("app"), Router() + "volumes_from { source_container: 'app' }"}));
  EXPECT_THAT(world.runtime.history, ElementsAre("start a/router", "start a/app"));
}

TEST(RouterOrder, ASenderThatTheRouterWaitsForGoesFirst) {
  World world;
  world.Run("a",
            Containers({Sender("app"), Sender("init") + "essential: false",
                        Router() + "depends_on { container_name: 'init' condition: 'SUCCESS' }"}));
  world.Exit("a/init", 0);
  EXPECT_THAT(world.runtime.history,
              ElementsAre("start a/init", "exit a/init", "start a/router", "start a/app"));
}

TEST(RouterOrder, ASenderDoesNotRunIfTheRouterCannot) {
  World world;
  const auto& task =
      world.Run("a", Containers({Sender("app"), Router() + "essential: false image: 'missing'"}));
  EXPECT_THAT(task.stop_reason(), HasSubstr("DependencyError: container \"router\" did not run"));
}

TEST(ReleasedServer, CannotHaveAnOptionWrittenAsASectionOfTheRoutersConfig) {
  World world;
  const auto& task =
      world.Run("a", Containers({Router(), Sender("app", {{"Name", "null\n[INPUT]"}})}));
  EXPECT_EQ(task.stop_cause(), v1::STOP_CAUSE_FAILED_TO_START);
  EXPECT_THAT(task.stop_reason(), HasSubstr("of container \"app\": \"Name\" holds a line break"));
  EXPECT_THAT(world.runtime.history, IsEmpty());
}

class RouterFolderTest : public testing::Test {
 protected:
  static std::filesystem::path NewParent() {
    std::string pattern = "/tmp/berth-routers-XXXXXX";
    BERTH_CHECK(mkdtemp(pattern.data()) != nullptr);
    return pattern;
  }

  static sockaddr_un AddressOf(const std::filesystem::path& path) {
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    path.native().copy(address.sun_path, sizeof(address.sun_path) - 1);
    return address;
  }

  static FileDescriptor ListenAt(const std::filesystem::path& path) {
    std::filesystem::remove(path);
    FileDescriptor listener(socket(AF_UNIX, SOCK_STREAM, 0));
    const sockaddr_un address = AddressOf(path);
    BERTH_CHECK(
        bind(listener.number(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0);
    BERTH_CHECK(listen(listener.number(), 8) == 0);
    return listener;
  }

  bool DockerCanConnect() const {
    const FileDescriptor client(socket(AF_UNIX, SOCK_STREAM, 0));
    const sockaddr_un address = AddressOf(folder_.socket_path());
    return connect(client.number(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) ==
           0;
  }

  void SetUp() override { ASSERT_EQ(folder_.Create("the config"), absl::OkStatus()); }
  void TearDown() override { std::filesystem::remove_all(parent_); }

  const std::filesystem::path parent_ = NewParent();
  const RouterFolder folder_{parent_, "t"};
  const std::filesystem::path routers_socket_ = folder_.run_path() / kRouterSocketName;
};

TEST_F(RouterFolderTest, FollowsTheRouterToEachNewSocket) {
  EXPECT_FALSE(folder_.LinkSocket().value());
  FileDescriptor first = ListenAt(routers_socket_);
  EXPECT_TRUE(folder_.LinkSocket().value());
  EXPECT_TRUE(DockerCanConnect());

  first.Close();
  const FileDescriptor second = ListenAt(routers_socket_);
  EXPECT_FALSE(DockerCanConnect());
  EXPECT_TRUE(folder_.LinkSocket().value());
  EXPECT_TRUE(DockerCanConnect());
}

TEST_F(RouterFolderTest, NeverLeadsDockerToASocketOutsideIt) {
  const FileDescriptor outside = ListenAt(parent_ / "outside");
  std::filesystem::create_symlink(parent_ / "outside", routers_socket_);
  EXPECT_FALSE(folder_.LinkSocket().value());
  EXPECT_FALSE(DockerCanConnect());
}

TEST_F(RouterFolderTest, IsRemovedWithoutWhatItsLinksPointTo) {
  const RouterFolder other(parent_, "u");
  ASSERT_EQ(other.Create("another"), absl::OkStatus());
  std::filesystem::create_symlink(parent_ / "u", folder_.run_path() / "link");
  EXPECT_EQ(folder_.Remove(), absl::OkStatus());
  EXPECT_EQ(folder_.Remove(), absl::OkStatus());
  EXPECT_FALSE(std::filesystem::exists(parent_ / "t"));
  EXPECT_EQ(ReadFile(other.config_path()).value(), "another");
}

TEST_F(RouterFolderTest, IsRefusedWhereItsSocketCouldNotBeDialled) {
  const absl::Status made = RouterFolder(parent_ / std::string(100, 'x'), "t").Create("");
  EXPECT_THAT(std::string(made.message()), HasSubstr("shorter --state-dir"));
}

}  // namespace
}  // namespace berth::agent
