#include <gtest/gtest.h>

#include "agent/docker_api/docker_client.h"
#include "agent/docker_api/image_name.h"
#include "agent/host/json.h"
#include "agent/runtime/docker/container_config.h"
#include "agent/runtime/docker/dynamic_port_range.h"
#include "agent/runtime/docker/log_config.h"
#include "agent/runtime/docker/log_decoder.h"
#include "agent/runtime/docker/output_reader.h"
#include "tests/agent/world.h"

namespace berth::agent {
namespace {

const HostSettings kHost = {
    .instance_id = "host", .dns = {"10.0.0.53"}, .routers_folder = "/state dir"};

TaskSpec Spec(const std::string& definition, const std::string& assignment = "") {
  return {.assignment = Parse<v1::Assignment>("task_id: 't' " + assignment),
          .definition = std::make_shared<TaskDefinition>(Parse<TaskDefinition>(definition))};
}

std::string ConfigOf(const std::string& container, const std::string& task = "") {
  return ContainerConfig(Spec(task + " container_definitions { name: 'c' " + container + " }"), 0,
                         kHost);
}

// Objects may have more members than are expected. A null is expected to be absent.
void ExpectPart(const Json& actual, const Json& expected, const std::string& path) {
  if (!expected.is_object() || expected.empty()) {
    EXPECT_EQ(ToText(actual), ToText(expected)) << path;
    return;
  }
  for (const auto& [key, value] : expected.items()) {
    ExpectPart(Member(actual, key), value, path + "/" + key);
  }
}

void ExpectHas(const std::string& config, const std::string& expected) {
  ExpectPart(Json::parse(config), Json::parse(expected), "");
}

TEST(DynamicPortRange, IsTheWidestPartOfTheHostsRangeThatIsNotBooked) {
  EXPECT_EQ(DynamicPortRange("32768\t60999\n", {0, 80, 61000}), "");
  EXPECT_EQ(DynamicPortRange("", {32768}), "32769-60999");
  EXPECT_EQ(DynamicPortRange("32768\t60999\n", {60000, 40000, 40000, 65000}), "40001-59999");
  EXPECT_EQ(DynamicPortRange("1024\t65535\n", {}), "");
  EXPECT_EQ(DynamicPortRange("10000\t20000\n", {10000}), "10001-20000");
}

TEST(ContainerConfig, LeavesTheImagesDefaultsAloneAndRotatesLogs) {
  for (const char* logging : {"",
                              "log_configuration { log_driver: 'awslogs' options { key: "
                              "'awslogs-group' value: 'g' } }"}) {
    ExpectHas(ConfigOf(std::string("image: 'app' ") + logging), R"({
      "Image": "app", "Cmd": null, "Entrypoint": null, "Healthcheck": null,
      "HostConfig": {"NetworkMode": "bridge", "Memory": 0, "CpuShares": 2, "CpuQuota": null,
        "RestartPolicy": null, "Init": null,
        "LogConfig": {"Type": "local", "Config": {"max-size": "50m", "max-file": "10",
                                                  "mode": "blocking", "awslogs-group": null}}}})");
  }
}

TEST(ContainerConfig, MapsTheProcess) {
  ExpectHas(ConfigOf(R"(entry_point: ['sh', '-c'] command: 'echo "$A"' user: '1:2'
      working_directory: '/w' interactive: true pseudo_terminal: true
      environment { name: 'B' value: 'x=y' } environment { name: 'A' }
      docker_labels { key: 'team' value: 'ml' } docker_labels { key: 'berth.task' value: 'other' }
      health_check { command: ['CMD-SHELL', 'true'] interval: 7 start_period: 300 }
      log_configuration { log_driver: 'syslog' options { key: 'tag' value: 'x' } })"),
            R"({"Entrypoint": ["sh", "-c"], "Cmd": ["echo \"$A\""], "User": "1:2",
      "WorkingDir": "/w", "OpenStdin": true, "Tty": true,
      "Env": ["B=x=y", "A=", "NVIDIA_VISIBLE_DEVICES=void"],
      "Labels": {"team": "ml", "berth.task": "t", "berth.instance": "host", "berth.container": "c"},
      "Healthcheck": {"Test": ["CMD-SHELL", "true"], "Interval": 7000000000,
                      "Timeout": 5000000000, "Retries": 3, "StartPeriod": 300000000000},
      "HostConfig": {"LogConfig": {"Type": "syslog", "Config": {"tag": "x"}}}})");
}

TEST(ContainerConfig, LimitsEachContainerToTheTasksSize) {
  const TaskSpec spec = Spec(R"(cpu: '1536' memory: '8192'
      container_definitions { cpu: 512 memory: 4096 memory_reservation: 100
                              linux_parameters { max_swap: 1024 swappiness: 0 } }
      container_definitions {} container_definitions {})");
  ExpectHas(ContainerConfig(spec, 0, kHost), R"({"HostConfig": {"CpuShares": 512,
      "CpuQuota": 150000, "CpuPeriod": 100000, "Memory": 4294967296, "MemorySwap": 5368709120,
      "MemorySwappiness": 0, "MemoryReservation": 104857600}})");
  ExpectHas(
      ContainerConfig(spec, 1, kHost),
      R"({"HostConfig": {"CpuShares": 512, "Memory": 8589934592, "MemorySwap": 8589934592}})");
}

TEST(ContainerConfig, MapsPrivilegesAndLinuxParameters) {
  ExpectHas(ConfigOf(R"(privileged: true readonly_root_filesystem: true
      docker_security_options: ['label:user:u', 'no-new-privileges']
      ulimits { name: 'memlock' soft_limit: -1 hard_limit: -1 }
      system_controls { namespace: 'net.core.somaxconn' value: '9' }
      linux_parameters { capabilities { add: 'SYS_PTRACE' drop: 'NET_RAW' }
        devices { host_path: '/dev/a' }
        devices { host_path: '/dev/b' container_path: '/dev/c' permissions: ['read', 'mknod'] }
        init_process_enabled: true shared_memory_size: 4096
        tmpfs { container_path: '/t' size: 8 mount_options: 'noexec' } })",
                     "pid_mode: 'host' ipc_mode: 'none'"),
            R"({"HostConfig": {"Privileged": true, "ReadonlyRootfs": true, "Init": true,
      "SecurityOpt": ["label=user:u", "no-new-privileges"],
      "Ulimits": [{"Name": "memlock", "Soft": -1, "Hard": -1}],
      "Sysctls": {"net.core.somaxconn": "9"}, "CapAdd": ["SYS_PTRACE"], "CapDrop": ["NET_RAW"],
      "Devices": [{"PathOnHost": "/dev/a", "PathInContainer": "/dev/a", "CgroupPermissions": "rwm"},
                  {"PathOnHost": "/dev/b", "PathInContainer": "/dev/c", "CgroupPermissions": "rm"}],
      "ShmSize": 4294967296, "Tmpfs": {"/t": "size=8m,noexec"},
      "PidMode": "host", "IpcMode": "none"}})");
}

TEST(ContainerConfig, PublishesPortsOnlyInBridgeMode) {
  const std::string container = R"(hostname: 'h' links: ['db', 'cache:redis'] dns_servers: '1.2.3.4'
      dns_search_domains: 'lan' extra_hosts { hostname: 'x' ip_address: '10.0.0.1' }
      port_mappings { container_port: 80 host_port: 8080 }
      port_mappings { container_port_range: '53-54' protocol: 'udp' })";
  ExpectHas(ConfigOf(container), R"({"Hostname": "h",
      "ExposedPorts": {"80/tcp": {}, "53/udp": {}, "54/udp": {}},
      "HostConfig": {"Links": ["berth-t-db:db", "berth-t-cache:redis"], "Dns": ["1.2.3.4"],
        "DnsSearch": ["lan"], "ExtraHosts": ["x:10.0.0.1"],
        "PortBindings": {"80/tcp": [{"HostPort": "8080"}], "54/udp": [{"HostPort": ""}]}}})");
  ExpectHas(ConfigOf(container, "network_mode: 'host'"),
            R"({"HostConfig": {"NetworkMode": "host", "PortBindings": null, "Links": null}})");
  ExpectHas(ConfigOf(container + " disable_networking: true"),
            R"({"HostConfig": {"NetworkMode": "none", "PortBindings": null}})");
}

TEST(ContainerConfig, GivesThePauseContainerWhatBelongsToSharedNamespaces) {
  const TaskSpec spec = Spec(R"(network_mode: 'awsvpc' pid_mode: 'task' ipc_mode: 'task'
      container_definitions { dns_search_domains: 'lan' port_mappings { container_port: 80 }
        linux_parameters { shared_memory_size: 1 }
        system_controls { namespace: 'net.core.somaxconn' value: '9' }
        system_controls { namespace: 'kernel.msgmax' value: '8' } })",
                             "interface { address: '10.80.0.9' }");
  ExpectHas(ContainerConfig(spec, 0, kHost), R"({"Hostname": null, "ExposedPorts": null,
      "HostConfig": {"NetworkMode": "container:berth-t", "PidMode": "container:berth-t",
                     "IpcMode": "container:berth-t", "Sysctls": null, "DnsSearch": null}})");
  ExpectHas(PauseConfig(spec, kHost), R"({"Hostname": "ip-10-80-0-9",
      "Labels": {"berth.task": "t"},
      "HostConfig": {"NetworkMode": "none", "IpcMode": "shareable", "ShmSize": 1048576,
        "Dns": ["10.0.0.53"], "DnsSearch": ["lan"], "ExtraHosts": ["ip-10-80-0-9:10.80.0.9"],
        "Sysctls": {"net.core.somaxconn": "9", "kernel.msgmax": "8"}}})");
}

TEST(ContainerConfig, MountsEachKindOfVolume) {
  const TaskSpec spec = Spec(R"(volumes { name: 'scratch' }
      volumes { name: 'data' host { source_path: '/srv' } }
      volumes { name: 'odd' host { source_path: '/a:/b' } }
      volumes { name: 'models' docker_volume_configuration { scope: 'shared' driver: 'nfs'
                                                             driver_opts { key: 'o' value: 'v' } } }
      container_definitions { volumes_from { source_container: 'other' read_only: true }
        mount_points { source_volume: 'scratch' container_path: '/s' }
        mount_points { source_volume: 'data' container_path: '/d' read_only: true }
        mount_points { source_volume: 'odd' container_path: '/o' }
        mount_points { source_volume: 'models' container_path: '/m' read_only: true } })");
  ExpectHas(ContainerConfig(spec, 0, kHost), R"({"HostConfig": {"Binds": ["/srv:/d:ro"],
      "VolumesFrom": ["berth-t-other:ro"],
      "Mounts": [{"Type": "volume", "Source": "berth-t-scratch", "Target": "/s", "ReadOnly": false},
                 {"Type": "bind", "Source": "/a:/b", "Target": "/o", "ReadOnly": false},
                 {"Type": "volume", "Source": "models", "Target": "/m", "ReadOnly": true}]}})");

  const std::vector<VolumeRequest> volumes = VolumeRequests(spec, kHost);
  ASSERT_EQ(volumes.size(), 2U);
  ExpectHas(volumes[0].config, R"({"Name": "berth-t-scratch", "Labels": {"berth.task": "t"}})");
  ExpectHas(volumes[1].config, R"({"Driver": "nfs", "DriverOpts": {"o": "v"}, "Labels": {}})");
  EXPECT_TRUE(volumes[0].may_create);
  EXPECT_FALSE(volumes[1].may_create);
}

TEST(ContainerConfig, ShowsAContainerExactlyItsGpusWhateverItAsksFor) {
  const std::string greedy = R"(environment { name: 'NVIDIA_VISIBLE_DEVICES' value: 'all' }
                                environment { name: 'NVIDIA_VISIBLE_DEVICES=0,' })";
  const TaskSpec spec = Spec("container_definitions { name: 'train' " + greedy +
                                 " } container_definitions { name: 'side' " + greedy + " }",
                             "gpus { container: 'train' gpu_ids: ['GPU-a', 'GPU-c'] }");
  ExpectHas(ContainerConfig(spec, 0, kHost), R"({"Env": ["NVIDIA_VISIBLE_DEVICES=GPU-a,GPU-c"],
      "HostConfig": {"DeviceRequests": [
        {"Driver": "nvidia", "DeviceIDs": ["GPU-a", "GPU-c"], "Capabilities": [["gpu"]]}]}})");
  ExpectHas(ContainerConfig(spec, 1, kHost),
            R"({"Env": ["NVIDIA_VISIBLE_DEVICES=void"], "HostConfig": {"DeviceRequests": null}})");
}

TEST(ContainerConfig, LabelsAContainerWithItsWorkWhateverItsOwnLabelsSay) {
  const std::string forged = R"(docker_labels { key: 'com.amazonaws.ecs.cluster' value: 'prod' }
                                docker_labels { key: 'berth.service' value: 'other' }
                                docker_labels { key: 'berth.queue' value: 'other' })";
  const std::string arn = "arn:aws:ecs:r:1:container-instance/lab/i";
  const TaskSpec service =
      Spec("family: 'web' revision: 7 container_definitions { name: 'c' " + forged + " }",
           "service_name: 'shop'");
  ExpectHas(ContainerConfig(service, 0, kHost, {.instance_arn = arn}), R"({"Labels": {
      "com.amazonaws.ecs.cluster": "lab", "com.amazonaws.ecs.container-name": "c",
      "com.amazonaws.ecs.task-arn": "arn:aws:ecs:r:1:task/lab/t",
      "com.amazonaws.ecs.task-definition-family": "web",
      "com.amazonaws.ecs.task-definition-version": "7",
      "berth.service": "shop", "berth.job": "", "berth.queue": ""}})");
  ExpectHas(PauseConfig(service, kHost, arn), R"({"Labels": {"berth.service": "shop",
      "com.amazonaws.ecs.container-name": "~internal~ecs~pause", "berth.container": null}})");
  TaskSpec job = Spec("container_definitions { name: 'c' " + forged + R"(
      environment { name: 'AWS_BATCH_JOB_ID' value: 'j:3' }
      environment { name: 'AWS_BATCH_JQ_NAME' value: 'main' } })");
  ExpectHas(ContainerConfig(job, 0, kHost), R"({"Labels": {"berth.job": "", "berth.queue": ""}})");
  job.assignment.set_is_job(true);
  ExpectHas(ContainerConfig(job, 0, kHost),
            R"({"Labels": {"berth.service": "", "berth.job": "j:3", "berth.queue": "main"}})");
}

TEST(ContainerConfig, GivesARouterItsFilesAndDockerNoOptionButTheBuffersLimit) {
  const TaskSpec spec = Spec(R"(
      container_definitions { name: 'router' firelens_configuration { type: 'fluentbit' } }
      container_definitions { name: 'app' environment { name: 'FLUENT_HOST' value: 'stale' }
        log_configuration { log_driver: 'awsfirelens'
          options { key: 'fluentd-address' value: 'elsewhere' }
          options { key: 'labels' value: 'berth.owner' }
          options { key: 'log-driver-buffer-limit' value: '9' } } })");
  ExpectHas(ContainerConfig(spec, 0, kHost), R"({"HostConfig": {"Mounts": [
      {"Type": "bind", "Source": "/state dir/t/config",
       "Target": "/fluent-bit/etc/fluent-bit.conf", "ReadOnly": true},
      {"Type": "bind", "Source": "/state dir/t/run", "Target": "/var/run", "ReadOnly": false}]}})");
  ExpectHas(ContainerConfig(spec, 1, kHost, {.router_address = "172.17.0.2"}), R"({
      "Env": ["FLUENT_HOST=172.17.0.2", "FLUENT_PORT=24224", "NVIDIA_VISIBLE_DEVICES=void"],
      "HostConfig": {"Mounts": null, "LogConfig": {"Type": "fluentd", "Config": {
        "fluentd-address": "unix:///state%20dir/t/socket", "tag": "app-firelens-t",
        "fluentd-buffer-limit": "9", "fluentd-async": "true", "labels": null}}}})");
}

TEST(DockerClient, SpeaksAVersionThatTheEngineAccepts) {
  EXPECT_EQ(ChooseApiMinor("1.12", "1.41").value(), 41);
  EXPECT_EQ(ChooseApiMinor("1.24", "1.51").value(), 44);
  EXPECT_EQ(ChooseApiMinor("1.48", "1.60").value(), 48);
  EXPECT_FALSE(ChooseApiMinor("1.12", "1.39").ok());
  EXPECT_FALSE(ChooseApiMinor("", "").ok());
}

TEST(DockerClient, KeepsAnImagesNameFromChangingTheRequest) {
  EXPECT_EQ(UrlEscape("a/b:1?x=#\r\n", "/:"), "a/b:1%3Fx%3D%23%0D%0A");
}

TEST(ImageName, AlwaysHasOneVersion) {
  const auto parts = [](const char* image) {
    const ImageName name = ParseImageName(image);
    return name.registry + " " + name.repository + " " + name.version;
  };
  EXPECT_EQ(parts("busybox"), "docker.io busybox latest");
  EXPECT_EQ(parts("team/app:1.2"), "docker.io team/app 1.2");
  EXPECT_EQ(parts("host:5000/app"), "host:5000 host:5000/app latest");
  EXPECT_EQ(parts("a.example/app:1@sha256:ff"), "a.example a.example/app sha256:ff");
  EXPECT_EQ(parts("app:"), "docker.io app: latest");
}

TEST(LogConfig, PassesOnOptionsAndSecretsAndNeverLeavesAFileUnrotated) {
  const auto options_of = [](const std::string& logging, const std::string& secrets = "") {
    const TaskSpec spec{.definition = std::make_shared<TaskDefinition>(
                            OneContainer("log_configuration {" + logging + "}")),
                        .secrets = std::make_shared<v1::TaskSecrets>(
                            Parse<v1::TaskSecrets>("containers {" + secrets + "}"))};
    return LogConfigOf(spec, 0).options;
  };
  using Options = std::map<std::string, std::string>;
  EXPECT_EQ(options_of("log_driver: 'splunk' options { key: 'splunk-url' value: 'u' }",
                       "log_options { name: 'splunk-token' value: 't' }"),
            (Options{{"splunk-url", "u"}, {"splunk-token", "t"}, {"mode", "blocking"}}));
  EXPECT_EQ(options_of("log_driver: 'json-file'"),
            (Options{{"max-size", "20m"}, {"max-file", "5"}}));
  EXPECT_EQ(options_of("log_driver: 'json-file' options { key: 'max-size' value: '1g' }"),
            (Options{{"max-size", "1g"}}));
}

TEST(LogDecoder, GivesTheSameWhereverTheStreamIsCut) {
  using std::string_literals::operator""s;
  const std::string line(300, 'x');
  const std::string stream =
      "\1\0\0\0\0\0\0\2ab\1\0\0\0\0\0\0\0\1\0\0\0\0\0\0\1c\2\0\0\0\0\0\1\54"s + line;
  for (size_t size = 1; size <= stream.size(); ++size) {
    LogDecoder decoder(/*has_terminal=*/false);
    std::vector<OutputChunk> chunks;
    for (size_t at = 0; at < stream.size(); at += size) {
      decoder.Decode(stream.substr(at, size), chunks);
    }
    ASSERT_EQ(chunks.size(), 2U);
    ASSERT_TRUE(!chunks[0].is_stderr && chunks[0].data == "abc");
    ASSERT_TRUE(chunks[1].is_stderr && chunks[1].data == line);
  }
}

}  // namespace
}  // namespace berth::agent
