#include "cli/commands/demo/demo.h"

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "base/log.h"
#include "base/status.h"
#include "base/waiting.h"
#include "cli/commands/demo/hosts.h"
#include "cli/commands/demo/workload.h"
#include "cli/output/terminal.h"
#include "server/config/listen_address.h"

namespace berth::cli {
namespace {

absl::StatusOr<std::string> MakeTemporaryFolder() {
  const char* base = std::getenv("TMPDIR");
  std::string path =
      absl::StrCat(base != nullptr && *base != 0 ? base : "/tmp", "/berth-demo-XXXXXX");
  if (mkdtemp(path.data()) != nullptr) return path;
  return absl::FailedPreconditionError(absl::StrCat("cannot make the folder ", Quote(path), ": ",
                                                    std::strerror(errno), "; give --data-dir"));
}

void PrintWelcome(const Server& server, const std::string& stuck_task) {
  const std::string address = FromThisMachine(server.grpc_address());
  Table commands;
  commands.Add({"berth status", "# the cluster at a glance"});
  commands.Add(
      {"berth explain " + stuck_task.substr(0, 8), "# a task that can never fit, and why"});
  commands.Add({"berth service list", "# services and daemons; web is redeployed now and then"});
  commands.Add({"berth queue describe training", "# two teams' GPU jobs, shared fairly"});
  commands.Add({"berth group list", "# the GPU machines that are launched for them"});
  Print(absl::StrCat(
      "The demo is running. Its hosts are simulated, and start no containers.\n\n",
      "Console: http://", FromThisMachine(server.http_address()), "/\n\n",
      "In another terminal, try:\n\n",
      address == ServerOptions().grpc_address ? "" : "  export BERTH_SERVER=" + address + "\n",
      commands.Render(2), "\nCtrl-C stops it.\n"));
}

absl::Status RunWorkload(const Server& server, DemoHosts& hosts, const std::stop_token& stop) {
  const std::string address = FromThisMachine(server.grpc_address());
  DemoWorkload workload(address, stop);
  RETURN_IF_ERROR(workload.PrepareClusters());
  RETURN_IF_ERROR(workload.AwaitHosts(hosts.Start(address)));
  ASSIGN_OR_RETURN(const std::string stuck_task, workload.Deploy());
  PrintWelcome(server, stuck_task);
  for (int64_t second = 0; Sleep(absl::Seconds(1), stop); ++second) {
    hosts.SyncWithDriver();
    // The user may have deleted something that this step needs, which must not end the demo.
    if (const absl::Status status = workload.Step(second); !status.ok() && !stop.stop_requested()) {
      Log(LogLevel::kWarning, "the demo skips a step", {{"error", status.message()}});
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunDemo(ServerOptions options, const std::stop_token& stop) {
  // These variables are meant for another server, and the demo's server would refuse them.
  std::vector<std::string> foreign;
  for (const char* name :
       {"BERTH_CA_FILE", "BERTH_CREDENTIALS", "BERTH_ACCESS_KEY_ID", "BERTH_SECRET_ACCESS_KEY"}) {
    if (std::getenv(name) != nullptr && unsetenv(name) == 0) foreign.emplace_back(name);
  }
  if (!foreign.empty())
    PrintNote("The demo has no TLS or keys. To reach it, unset ", absl::StrJoin(foreign, " "));
  // The simulated machines end with this process, so their folder is always temporary.
  ASSIGN_OR_RETURN(const std::string scratch, MakeTemporaryFolder());
  const absl::Cleanup remove = [&scratch] {
    std::error_code ignored;
    std::filesystem::remove_all(scratch, ignored);
  };
  if (options.data_dir.empty()) options.data_dir = scratch + "/server";
  ASSIGN_OR_RETURN(options.config, DemoHosts::Configure(scratch + "/machines"));
  ASSIGN_OR_RETURN(const auto server, Server::Start(options));

  // When the server or the workload ends, it stops the other.
  std::stop_source end;
  const std::stop_callback on_stop(stop, [&end] { end.request_stop(); });
  absl::Status workload_status;
  std::thread workload_thread([&] {
    DemoHosts hosts(scratch + "/machines");
    const absl::Status status = RunWorkload(*server, hosts, end.get_token());
    if (end.request_stop()) workload_status = status;
  });
  const absl::Status served = server->Wait(end.get_token());
  end.request_stop();
  workload_thread.join();
  return served.ok() ? workload_status : served;
}

}  // namespace berth::cli
