#include "agent/registration/hello.h"

#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "protocol/agent_features.h"

namespace berth::agent {
namespace {

#if defined(__aarch64__)
constexpr char kArchitecture[] = "arm64";
#else
constexpr char kArchitecture[] = "x86_64";
#endif

// A task may get any of the devices, so an attribute says only what is true of them all.
void DescribeGpus(std::vector<v1::Gpu> gpus, v1::Hello& hello) {
  hello.mutable_gpus()->Assign(gpus.begin(), gpus.end());
  std::erase_if(gpus, [](const v1::Gpu& gpu) { return !gpu.obstacle().empty(); });
  if (gpus.empty()) return;
  auto& attributes = *hello.mutable_attributes();
  attributes["berth.gpu-memory-mib"] =
      absl::StrCat(std::ranges::min_element(gpus, {}, &v1::Gpu::memory_mib)->memory_mib());
  if (std::ranges::all_of(gpus,
                          [&](const v1::Gpu& gpu) { return gpu.model() == gpus[0].model(); })) {
    attributes["berth.gpu-model"] = gpus[0].model();
  }
}

}  // namespace

std::string NewInstanceId() {
  thread_local std::random_device random;
  std::string id;
  for (int word = 0; word < 4; ++word) absl::StrAppendFormat(&id, "%08x", random());
  return id;
}

v1::Hello BasicHello(const JoinOptions& join, const std::vector<v1::Gpu>& gpus) {
  v1::Hello hello;
  hello.set_cluster(Printable(join.cluster));
  hello.set_join_token(Printable(join.join_token));
  hello.set_agent_version(BERTH_VERSION);
  hello.set_identity_document(join.identity_document);
  hello.set_identity_signature(join.identity_signature);
  hello.add_features(std::string(kEphemeralStorageFeature));
  hello.add_features(std::string(kFirelensFeature));
  for (const int32_t port : join.reserved_tcp_ports) hello.add_reserved_tcp_ports(port);
  for (const int32_t port : join.reserved_udp_ports) hello.add_reserved_udp_ports(port);
  DescribeGpus(gpus, hello);
  auto& attributes = *hello.mutable_attributes();
  attributes[std::string("ecs.os-type")] = "linux";
  attributes[std::string("ecs.os-family")] = "LINUX";
  attributes[std::string("ecs.cpu-architecture")] = kArchitecture;
  if (!join.zone.empty()) attributes[std::string("ecs.availability-zone")] = Printable(join.zone);
  for (const auto& [name, value] : join.attributes) attributes[Printable(name)] = Printable(value);
  return hello;
}

}  // namespace berth::agent
