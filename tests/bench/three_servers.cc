#include "tests/bench/three_servers.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <vector>

#include "absl/strings/str_join.h"
#include "tests/bench/require.h"

namespace berth::bench {
namespace {

constexpr int kTrioSize = 3;

// Members must know each other's ports before any starts.
std::vector<std::string> FreeAddresses(int count) {
  std::vector<int> sockets;
  std::vector<std::string> addresses;
  for (int i = 0; i < count; ++i) {
    const int fd = sockets.emplace_back(socket(AF_INET, SOCK_STREAM, 0));
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    Require(bind(fd, generic, size) == 0 && getsockname(fd, generic, &size) == 0,
            "cannot find a free port");
    addresses.push_back(absl::StrCat("127.0.0.1:", ntohs(address.sin_port)));
  }
  for (const int fd : sockets) close(fd);
  return addresses;
}

}  // namespace

ThreeServers::ThreeServers(const Plan& plan) : berth_(plan.berth), folder_(plan.folder) {
  const std::string config = absl::StrCat("etcd: {endpoints: [", StartEtcd(), "]}");
  std::ofstream(folder_.path + "/config.yaml") << config;
  testbed_.emplace(plan, config);
  testbed_->other_servers = FreeAddresses(kTrioSize - 1);
  for (const std::string& server : testbed_->other_servers) StartServer(server);
  AwaitFollowers();
  testbed_->AddInstances(plan.instances);
}

std::string ThreeServers::StartEtcd() {
  const std::vector<std::string> addresses = FreeAddresses(2 * kTrioSize);
  std::vector<std::string> cluster, endpoints;
  for (int i = 0; i < kTrioSize; ++i) {
    cluster.push_back(absl::StrCat("etcd-", i, "=http://", addresses[i]));
  }
  for (int i = 0; i < kTrioSize; ++i) {
    const std::string name = absl::StrCat("etcd-", i);
    const std::string peer = "http://" + addresses[i];
    const std::string client = "http://" + addresses[kTrioSize + i];
    members_.emplace_back(
        std::vector<std::string>{
            kEtcdProgram, "--name", name, "--data-dir", absl::StrCat(folder_.path, "/", name),
            "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
            "--listen-client-urls", client, "--advertise-client-urls", client, "--initial-cluster",
            absl::StrJoin(cluster, ","), "--pre-vote", "--snapshot-count=10000"},
        absl::StrCat(folder_.path, "/", name, ".log"));
    endpoints.push_back(absl::StrCat("'", client, "'"));
  }
  for (const Process& member : members_) member.AwaitLog("ready to serve client requests");
  return absl::StrJoin(endpoints, ", ");
}

void ThreeServers::StartServer(const std::string& server) {
  const std::string path = absl::StrCat(folder_.path, "/", server);
  others_[server]
      .emplace(std::vector<std::string>{berth_, "server", "--data-dir", path, "--config",
                                        folder_.path + "/config.yaml", "--grpc-addr", server,
                                        "--http-addr", "127.0.0.1:0"},
               path + ".log")
      .AwaitLog("msg=ready");
}

void ThreeServers::AwaitFollowers() {
  const std::unique_ptr<Client> client = Client::OverGrpc(testbed_->grpc_address(), 1);
  client->persistent = client->patient = true;
  Await("every server to catch up", [&] {
    const auto summary = client->Call<v1::SummarizeClusterResponse>(v1::SummarizeClusterRequest());
    return std::ranges::count_if(summary.servers(), [](const v1::ServerStanding& server) {
             return server.role() != "AWAY" && server.commits_behind() == 0;
           }) == kTrioSize;
  });
}

std::string ThreeServers::Find(absl::string_view role) {
  const v1::SummarizeClusterResponse summary = testbed_->Summary();
  const auto found = std::ranges::find(summary.servers(), role, &v1::ServerStanding::role);
  Require(found != summary.servers().end(), "no server is a ", role);
  return found->address();
}

void ThreeServers::Kill(const std::string& server) {
  (server == testbed_->grpc_address() ? testbed_->server() : others_.at(server).value())
      .Signal(SIGKILL);
}

void ThreeServers::Revive(const std::string& server) {
  if (server == testbed_->grpc_address()) {
    testbed_->Restart();
  } else {
    StartServer(server);
  }
  AwaitFollowers();
}

}  // namespace berth::bench
