#include <set>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "agent/core/agent.h"
#include "agent/gpu/gpu_watch.h"
#include "agent/host/interruption_notices.h"
#include "agent/host/state_folder.h"
#include "agent/images/disk_monitor.h"
#include "agent/limits/allowance.h"
#include "agent/limits/cgroup_setup.h"
#include "agent/main/run.h"
#include "agent/main/startup.h"
#include "agent/metadata/service.h"
#include "agent/network/host_address.h"
#include "agent/network/host_firewall.h"
#include "agent/network/task_network.h"
#include "agent/registration/hello.h"
#include "agent/registration/host_description.h"
#include "agent/runtime/docker/docker_runtime.h"
#include "agent/runtime/docker/gpu_check.h"
#include "agent/runtime/docker/leftovers.h"
#include "agent/transport/server_trust.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "base/waiting.h"
#include "protocol/host_defaults.h"

namespace berth::agent {
namespace {

// An engine that is gone may have taken its containers with it, which one that hangs has not. So
// after this long the agent hangs up, and the server treats its tasks as those of a lost host.
constexpr absl::Duration kDockerAbsenceTimeout = absl::Seconds(15);
constexpr absl::Duration kAbandonedReportTime = absl::Seconds(5);
constexpr absl::Duration kHostWarningInterval = absl::Minutes(1);

absl::StatusOr<int32_t> CountEnis(std::optional<int32_t> wanted, const TaskNetwork& network) {
  if (wanted == 0) return 0;
  const absl::Status usable = network.CheckUsable();
  if (usable.ok()) return wanted.value_or(kDefaultEnis);
  if (wanted) {
    return absl::FailedPreconditionError(
        absl::StrCat("--enis is ", *wanted, ", but ", usable.message()));
  }
  Log(LogLevel::kWarning, "this host has no ENI slots, and takes no tasks in awsvpc mode",
      {{"reason", usable.message()}});
  return 0;
}

void WatchNotices(const HostOptions& options, const std::stop_token& stop,
                  const std::function<void(absl::Time)>& emit) {
  do {
    std::optional<absl::Time> time = TakeInterruptionNotice(options.state_dir);
    if (!time && options.join.take_notice) time = options.join.take_notice();
    if (time) emit(*time);
  } while (Sleep(kNoticePollInterval, stop));
}

// Connects the Agent to Docker, the disk and the network, and logs what it does.
class HostAgent final : private Agent::Observer, private DockerRuntime::Observer {
 public:
  struct Parts {
    EventLoop& loop;
    WorkerPool& workers;
    StateFolder& folder;
    DockerServices& docker;
    ImageServices& images;
    MetadataListener& metadata;
    FirewallSettings firewall;
  };

  HostAgent(const HostOptions& options, Parts parts, v1::Hello hello, SavedState saved,
            const std::vector<FoundTask>& found)
      : options_(options),
        loop_(parts.loop),
        engine_(parts.docker.engine),
        hello_(std::move(hello)),
        gpus_(hello_.gpus().begin(), hello_.gpus().end()),
        instance_id_(saved.instance.instance_id()),
        boot_id_(saved.instance.home().boot_id()),
        link_(loop_.NewLink()),
        firewall_work_(parts.workers),
        firewall_(parts.firewall, FirewallDependencies(parts.firewall.table, parts.docker.network)),
        runtime_(parts.workers, parts.docker, parts.images, firewall_, *this),
        agent_({loop_, *link_, runtime_, parts.folder, *this},
               {.describe_host = [this](v1::Hello& greeting) { greeting = CurrentHello(); },
                .boot_id = boot_id_,
                .retention = {.time = absl::Seconds(options.keep_stopped_seconds),
                              .tasks = static_cast<size_t>(options.keep_stopped_tasks)},
                .seed = std::hash<std::string>()(instance_id_),
                .found = found},
               std::move(saved)),
        engine_timer_(loop_),
        metadata_(parts.metadata, parts.workers, parts.docker.engine, agent_, options.join.zone),
        watches_(parts.workers) {
    watches_.RunStreaming<DiskUpdate>(
        std::bind_front(MonitorDisk, std::cref(options), std::ref(parts.images)),
        [this](const DiskUpdate& update) { OnDiskUpdate(update); });
    std::set<std::string> found_ids;
    for (const FoundTask& task : found) found_ids.insert(task.id);
    watches_.RunStreaming<std::vector<v1::HeldTask>>(
        [&engine = parts.docker.engine, id = instance_id_, found_ids](const auto& stop,
                                                                      const auto& emit) {
          WatchLeftovers(engine, id, found_ids, stop, emit);
        },
        [this](const std::vector<v1::HeldTask>& leftovers) { OnLeftovers(leftovers); });
  }

  Agent& agent() { return agent_; }
  // Runs the watchers that last as long as the agent.
  BackgroundWork& watches() { return watches_; }
  const absl::Status& result() const { return result_; }

 private:
  Firewall::Dependencies FirewallDependencies(const std::string& table,
                                              const TaskNetwork& network) {
    return {.clock = loop_,
            .send_watch = [this](const v1::FirewallWatch& watch) { agent_.WatchFirewall(watch); },
            .run_script =
                [this, table](FirewallRuleset::Script script, Firewall::Done done) {
                  firewall_work_.Run(std::bind_front(RunFirewallScript, table, std::move(script)),
                                     std::move(done));
                },
            .may_bypass_host = std::bind_front(&TaskNetwork::MayBypassHost, &network)};
  }

  // The address is looked up for each connection, since the network may come up after the agent.
  const v1::Hello& CurrentHello() {
    if (options_.advertise_address.empty()) {
      const std::string address = FindHostAddress(options_.join.servers);
      if (!address.empty()) hello_.set_address(address);
    }
    return hello_;
  }

  void OnEngineUp(const std::string& version) override {
    Log(LogLevel::kInfo, "connected to the Docker engine", {{"version", version}});
    hello_.set_runtime_version(Printable(version));
    engine_timer_.Cancel();
    has_engine_ = true;
    watches_.Run(std::bind_front(CheckGpusWithEngine, std::ref(engine_), gpus_),
                 std::bind_front(&HostAgent::OnGpusChecked, this));
    GoOnlineIfReady();
  }

  // The server learns of the devices only from a Hello, so a change needs a new connection.
  void OnGpusChecked(const std::vector<v1::Gpu>& gpus) {
    const bool has_changed =
        !std::ranges::equal(gpus, hello_.gpus(), {}, &v1::Gpu::obstacle, &v1::Gpu::obstacle);
    const bool is_first = !std::exchange(knows_gpus_, true);
    if (!is_first && !has_changed) return;
    for (const v1::Gpu& gpu : gpus) {
      if (!gpu.obstacle().empty())
        Log(LogLevel::kWarning, "a GPU is not offered",
            {{"gpu", gpu.id()}, {"reason", gpu.obstacle()}});
    }
    hello_.mutable_gpus()->Assign(gpus.begin(), gpus.end());
    if (!is_first) agent_.GoOffline();
    GoOnlineIfReady();
  }

  // The first Hello waits until the disk, the GPUs and the leftovers are known, so that the server
  // never places tasks in room that the host lacks.
  void GoOnlineIfReady() {
    if (has_engine_ && knows_disk_ && knows_gpus_ && knows_leftovers_) agent_.GoOnline();
  }

  void OnLeftovers(const std::vector<v1::HeldTask>& leftovers) {
    agent_.SetLeftovers(leftovers);
    if (std::exchange(knows_leftovers_, true)) return;
    if (!leftovers.empty()) {
      Log(LogLevel::kWarning,
          "another instance's tasks still run here; only the server can stop them",
          {{"tasks", leftovers.size()}});
    }
    GoOnlineIfReady();
  }

  void OnDiskUpdate(const DiskUpdate& update) {
    agent_.ReportDiskShortage(update.shortage);
    if (const size_t removed = update.remove_stopped_tasks ? agent_.RemoveStoppedTasks() : 0) {
      Log(LogLevel::kInfo, "removing stopped tasks' containers early, to free the disk",
          {{"tasks", removed}});
    }
    if (!std::exchange(knows_disk_, true)) GoOnlineIfReady();
  }

  void OnEngineDown(const absl::Status& why) override {
    has_engine_ = false;
    Log(LogLevel::kWarning, "waiting for the Docker engine", {{"error", why.message()}});
    HangUpAfter(kDockerAbsenceTimeout);
  }

  void HangUpAfter(absl::Duration delay) {
    engine_timer_.Set(delay, [this] {
      Log(LogLevel::kWarning, "hanging up until the Docker engine is back");
      agent_.GoOffline();
    });
  }

  void OnEngineProblem(const std::string& problem) override {
    if (problem.empty()) {
      Log(LogLevel::kInfo, "the Docker engine answers again");
    } else {
      Log(LogLevel::kWarning, "taking no work until the Docker engine answers",
          {{"error", problem}});
    }
    agent_.ReportEngineProblem(problem);
  }

  // An agent that has hung up calls again briefly, so that the server can run the task elsewhere.
  void OnTaskAbandoned() override {
    if (has_engine_ || !is_ready_) return;
    agent_.GoOnline();
    HangUpAfter(kAbandonedReportTime);
  }

  std::string HostAddress() override { return CurrentHello().address(); }
  std::string InstanceArn() override { return agent_.instance_arn(); }

  void OnWelcomed(const v1::Welcome& welcome) override {
    firewall_.OnWelcomed();
    next_warning_ = absl::InfinitePast();
    Log(LogLevel::kInfo, std::exchange(is_ready_, true) ? "connected again" : "agent ready",
        {{"instance", instance_id_},
         {"arn", welcome.instance_arn()},
         {"address", hello_.address()},
         {"cpu", hello_.cpu()},
         {"memory_mib", hello_.memory_mib()},
         {"gpus", hello_.gpus_size()},
         {"enis", hello_.enis()}});
    if (hello_.address().empty()) {
      Log(LogLevel::kWarning,
          "no address was found, so this host's ports get no traffic; give --advertise-address");
    }
  }

  void OnDisconnected(const absl::Status& why) override {
    if (loop_.Now() < next_warning_ && why.code() == last_failure_) return;
    next_warning_ = loop_.Now() + kHostWarningInterval;
    last_failure_ = why.code();
    Log(LogLevel::kWarning, "not connected to the server; tasks go on, and the agent keeps trying",
        {{"error", why.message()}});
  }

  void OnReported(const v1::TaskStatus& status) override {
    if (status.phase() == v1::PHASE_STOPPED) {
      Log(LogLevel::kInfo, "task stopped",
          {{"task", status.task_id()},
           {"reason", status.stop_reason().empty() ? "as asked" : status.stop_reason()}});
    } else {
      Log(LogLevel::kDebug, "task changed",
          {{"task", status.task_id()}, {"phase", v1::Phase_Name(status.phase())}});
    }
  }

  void OnTags(const v1::TagsAnswer& answer) override { metadata_.OnTags(answer); }

  void OnFirewallUpdate(const v1::FirewallUpdate& update) override { firewall_.OnUpdate(update); }

  void OnFinished(const absl::Status& result) override {
    if (result.ok()) Log(LogLevel::kInfo, "instance deregistered", {{"instance", instance_id_}});
    result_ = result;
    loop_.Quit();
  }

  const HostOptions& options_;
  EventLoop& loop_;
  DockerClient& engine_;
  v1::Hello hello_;
  const std::vector<v1::Gpu> gpus_;  // As the driver lists them.
  const std::string instance_id_;
  const std::string boot_id_;
  const std::unique_ptr<Link> link_;
  BackgroundWork firewall_work_;
  Firewall firewall_;
  DockerRuntime runtime_;
  Agent agent_;
  Timer engine_timer_;
  MetadataService metadata_;
  BackgroundWork watches_;
  bool has_engine_ = false;
  bool knows_disk_ = false;
  bool knows_gpus_ = false;
  bool knows_leftovers_ = false;
  bool is_ready_ = false;
  absl::Time next_warning_ = absl::InfinitePast();
  absl::StatusCode last_failure_ = absl::StatusCode::kOk;
  absl::Status result_;
};

void WatchForFaults(const HostOptions& options, GpuDriver* gpu_driver, EventLoop& loop,
                    HostAgent& host) {
  if (gpu_driver != nullptr) {
    host.watches().RunStreaming<v1::GpuFault>(
        [gpu_driver](const std::stop_token& ended, const auto& emit) {
          WatchGpus(*gpu_driver, ended, emit);
        },
        [&host](const v1::GpuFault& fault) {
          Log(LogLevel::kError, "a GPU has failed",
              {{"gpu", fault.gpu_id()}, {"reason", fault.reason()}});
          host.agent().ReportGpuFault(fault);
        });
  }
  host.watches().RunStreaming<absl::Time>(
      std::bind_front(WatchNotices, std::cref(options)), [&](absl::Time time) {
        Log(LogLevel::kWarning, "this host has an interruption notice",
            {{"in", ShortDuration(std::max(time - loop.Now(), absl::ZeroDuration()))}});
        host.agent().ReportInterruption(time);
      });
}

// Runs the agent as one instance. It returns ABORTED if that turns out to be another agent's.
absl::Status RunInstance(const HostOptions& options, const std::stop_token& stop) {
  const absl::StatusOr<ChannelSecurity> security =
      SecurityFor(options.join, options.state_dir, stop);
  if (!security.ok()) return stop.stop_requested() ? absl::OkStatus() : security.status();
  const std::unique_ptr<EventLoop> loop = EventLoop::Create(options.join.servers, *security, 1);
  ASSIGN_OR_RETURN(const std::unique_ptr<StateFolder> folder,
                   StateFolder::Open(options.state_dir, [&loop](std::function<void()> callback) {
                     loop->Post(std::move(callback));
                   }));
  RETURN_IF_ERROR(SaveServerCa(*security, options.state_dir));
  ASSIGN_OR_RETURN(SavedState saved, folder->Load(NewInstanceId()));
  ASSIGN_OR_RETURN(const std::string key, folder->LocalKey());
  ASSIGN_OR_RETURN(const auto ledger, ImageLedger::Load(folder->ImagesPath(), key));

  TaskNetwork network(options.network, folder->NetworksPath());
  const std::unique_ptr<GpuDriver> gpu_driver = FindGpuDriver(stop);
  ASSIGN_OR_RETURN(const int32_t enis, CountEnis(options.enis, network));
  ASSIGN_OR_RETURN(
      v1::Hello hello,
      DescribeHost(options, enis, gpu_driver ? gpu_driver->devices() : std::vector<v1::Gpu>()));
  const absl::StatusOr<Settled> settled = SettleIdentity(options, *folder, saved, stop);
  if (!settled.ok()) return stop.stop_requested() ? absl::OkStatus() : settled.status();

  DockerServices docker{
      .engine = DockerClient(options.docker_socket),
      .network = network,
      .host = {.instance_id = saved.instance.instance_id(),
               .dns = options.network.dns_servers,
               .owner = OwnerLabelValue(saved.instance),
               .cgroups = FindCgroups(settled->engine),
               .max_task_processes = options.max_task_processes.value_or(DefaultMaxProcesses()),
               .max_open_files = MostOpenFiles(settled->engine.is_rootless),
               .gpu_nodes = gpu_driver ? gpu_driver->nodes() : std::vector<GpuNode>(),
               .host_id = hello.host_id(),
               .routers_folder = folder->RoutersPath(),
               .is_podman = settled->engine.is_podman},
      .gpu_driver = gpu_driver.get()};
  ASSIGN_OR_RETURN(const std::string guarded_bridge, GuardBridge(options, docker.engine, stop));

  ImageServices images{.engine = docker.engine, .ledger = *ledger, .options = options.images};
  if (!options.images.auth_file_may_be_missing) RETURN_IF_ERROR(images.logins.Helpers().status());
  MetadataListener metadata(*loop, docker.engine, options.metadata_address, key);
  ReconnectTasks(settled->tasks, docker.engine, network, metadata, stop);
  const absl::Status listens = metadata.Open(stop);
  if (!options.metadata_address.empty()) RETURN_IF_ERROR(listens);
  docker.metadata_uri = std::bind_front(&MetadataListener::UriFor, &metadata);

  // These are destroyed first, which ends the background work that uses the objects above.
  WorkerPool workers(*loop);
  HostAgent host(options,
                 {*loop, workers, *folder, docker, images, metadata,
                  FirewallSettingsFor(options, metadata.address())},
                 std::move(hello), std::move(saved), settled->tasks);
  WatchForFaults(options, gpu_driver.get(), *loop, host);
  if (!guarded_bridge.empty()) {
    host.watches().RunStreaming<std::monostate>(
        [guarded_bridge](const std::stop_token& ended, const auto&) {
          KeepGuardingCloudMetadata(guarded_bridge, ended);
        },
        nullptr);
  }
  host.watches().RunStreaming<std::monostate>(
      [&network](const std::stop_token& ended, const auto&) { network.KeepRepairing(ended); },
      nullptr);
  bool is_deleted = false;
  folder->OnDeleted([&] {
    is_deleted = true;
    loop->Quit();
  });
  loop->Run(stop);
  if (is_deleted) return absl::AbortedError("its state folder has been deleted");
  // The next attempt learns from the state folder that this one was turned away.
  if (absl::IsAborted(host.result())) RETURN_IF_ERROR(folder->Flush());
  return host.result();
}

}  // namespace

absl::Status RunHostAgent(const HostOptions& options, const std::stop_token& stop) {
  while (true) {
    absl::Status result = RunInstance(options, stop);
    if (!absl::IsAborted(result)) return result;
    Log(LogLevel::kWarning, "the agent starts again, to find out which instance it is",
        {{"reason", result.message()}});
  }
}

}  // namespace berth::agent
