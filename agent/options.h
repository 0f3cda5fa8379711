#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "protocol/channel.h"

// The settings of an agent, as its command line gives them.
namespace berth::agent {

struct JoinOptions {
  std::vector<std::string> servers = {"127.0.0.1:7400"};  // Each is HOST:PORT. Never empty.
  std::string cluster = "default";
  // Shown as ec2InstanceId. If empty, a real host uses its host name, and a simulated one gets a
  // generated name.
  std::string host_id;
  std::string zone;
  std::map<std::string, std::string> attributes;
  // The ports that tasks may not have. By default they are those that ECS keeps from tasks.
  std::vector<int32_t> reserved_tcp_ports = {22, 2375, 2376, 51678, 51679};
  std::vector<int32_t> reserved_udp_ports;
  std::string join_token;  // From the driver that launched the host, if one did.
  // On EC2, the instance identity document and its decoded signature, which vouch for the host id.
  std::string identity_document;
  std::string identity_signature;
  // If set, it is polled from any thread, and returns each interruption notice once: the time at
  // which the host will be taken away.
  std::function<std::optional<absl::Time>()> take_notice;
  ChannelSecurity security;
};

enum class PullPolicy {
  kDefault,       // Pull, and fall back on the host's copy.
  kAlways,        // Pull, or fail.
  kPreferCached,  // Pull only what the host lacks.
};

struct ImageOptions {
  PullPolicy pull_policy = PullPolicy::kDefault;
  int32_t pull_attempts = 5;
  std::string registry_auth_file;  // In the format of Docker's config.json.
  bool auth_file_may_be_missing = false;
  absl::Duration keep_unused = absl::Hours(24);
};

// For tasks in awsvpc mode.
struct NetworkOptions {
  std::vector<std::string> cni_plugin_dirs = {"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"};
  std::string cni_config_dir;  // Holds SUBNET_ID.conflist or default.conflist. Empty: built in.
  std::string uplink;          // The interface towards other hosts. Empty: from the routing table.
  std::vector<std::string> dns_servers;  // Empty: those that the engine gives its containers.
};

struct HostOptions {
  JoinOptions join;
  std::string state_dir;
  std::string docker_socket = "/var/run/docker.sock";
  // Where published ports are reached. If empty, the agent detects the address.
  std::string advertise_address;
  int32_t reserved_cpu = 0;  // Reserved for the host itself.
  int32_t reserved_memory_mib = 256;
  std::optional<int32_t> enis;
  std::optional<int32_t> max_task_processes;  // 0: no limit. Absent: derived from the kernel's.
  bool allow_instance_metadata = false;       // Containers may reach the cloud's metadata address.
  std::string metadata_address;  // IP, IP:PORT or "off". Empty: on the engine's bridge.
  ImageOptions images;
  int32_t min_free_disk_mib = 2048;  // 0: the disk is not watched.
  // Stopped tasks keep their containers, and so their output, within both of these bounds.
  int32_t keep_stopped_seconds = 3 * 3600;
  int32_t keep_stopped_tasks = 200;
  NetworkOptions network;
};

struct FleetOptions {
  JoinOptions join;
  int32_t count = 1;
  int32_t cpu = 0;
  int32_t memory_mib = 0;
  int32_t gpus = 0;
  int32_t enis = 0;
  std::string gpu_model = "simulated";
};

}  // namespace berth::agent
