#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "agent/core/runtime.h"
#include "agent/docker/http.h"
#include "base/descriptor.h"

namespace berth::agent {

struct Inspection {
  std::string id;
  int pid = 0;  // 0 unless it runs.
  ContainerFacts facts;
};

struct ImageFacts {
  std::string id;
  std::vector<std::string> tags;     // As FullImageName writes them.
  std::vector<std::string> digests;  // REPOSITORY@DIGEST, likewise.
};

struct EngineFacts {
  std::string data_folder;
  std::string cgroup_driver;
  std::string cgroup_version;
  bool limits_memory = false;
  bool limits_cpu = false;
  bool live_restore = false;
};

struct ExecFacts {
  int pid = 0;  // 0 until the command has started, and if it could not.
  std::optional<int32_t> exit_code;
};

struct ContainerSummary {
  int64_t created_at = 0;  // In microseconds.
  std::map<std::string, std::string> labels;
};

struct EngineEvent {
  std::string container_id;
  bool out_of_memory = false;
};

// The Docker Engine API: one method for each call. They block, and any thread may use them.
// Errors are those of Exchange, or else NOT_FOUND, ALREADY_EXISTS (for any conflict) or UNKNOWN
// with the engine's own message. A label is given as NAME=VALUE.
class Engine {
 public:
  using Stop = const std::stop_token&;

  explicit Engine(std::string socket_path) : socket_path_(std::move(socket_path)) {}

  // Agrees on a version of the API, and returns the engine's own version.
  absl::StatusOr<std::string> Negotiate(Stop stop);

  absl::StatusOr<EngineFacts> Describe(Stop stop);
  // The host's interface for containers in bridge mode. NOT_FOUND if the engine has none.
  absl::StatusOr<std::string> BridgeInterface(Stop stop);

  absl::StatusOr<ImageFacts> InspectImage(const std::string& name_or_id, Stop stop);
  // The ids of the images of all containers, whoever made them and whether or not they run.
  absl::StatusOr<std::vector<std::string>> ImagesInUse(Stop stop);
  // Never by force. With its last tag, the image itself goes.
  absl::Status RemoveImage(const std::string& name_or_id, Stop stop);
  // `login` is a registry's, or empty. The engine answers only once it has reached the registry.
  absl::Status PullImage(const std::string& image, const std::string& login,
                         absl::Duration answer_timeout, Stop stop);
  absl::Status ImportImage(const std::string& image, std::string archive, Stop stop);

  absl::StatusOr<std::string> CreateContainer(const std::string& name, std::string config,
                                              Stop stop);
  absl::StatusOr<Inspection> InspectContainer(const std::string& id_or_name, Stop stop);
  // These two give the engine's JSON as it is. The second takes a second or two, to sample the CPU.
  absl::StatusOr<std::string> DescribeContainer(const std::string& id_or_name, Stop stop);
  absl::StatusOr<std::string> ContainerStats(const std::string& id, Stop stop);
  absl::Status StartContainer(const std::string& id, Stop stop);
  // Returns when the container has exited.
  absl::Status StopContainer(const std::string& id, absl::Duration grace, Stop stop);
  absl::Status RemoveContainer(const std::string& id_or_name, Stop stop);
  absl::StatusOr<std::vector<std::string>> ListContainers(const std::string& label,
                                                          bool only_running, Stop stop);
  // The running containers that have a label of this name.
  absl::StatusOr<std::vector<ContainerSummary>> ListRunning(const std::string& label_name,
                                                            Stop stop);
  // Passes on the bytes as they come, framed unless the container has a terminal.
  absl::Status ReadLogs(const std::string& id, const OutputRequest& request,
                        std::function<bool(absl::string_view)> on_bytes, Stop stop);

  absl::StatusOr<std::string> CreateExec(const std::string& container_id,
                                         const ::berth::v1::ExecStart& start, Stop stop);
  // A socket that takes the command's input, and gives its output as ReadLogs does.
  absl::StatusOr<Descriptor> StartExec(const std::string& id, bool has_terminal, Stop stop);
  absl::StatusOr<ExecFacts> InspectExec(const std::string& id, Stop stop);
  absl::Status ResizeExec(const std::string& id, const ::berth::v1::TerminalSize& size, Stop stop);

  absl::Status CreateVolume(std::string config, Stop stop);
  absl::Status FindVolume(const std::string& name, Stop stop);
  absl::Status RemoveVolume(const std::string& name, Stop stop);
  absl::StatusOr<std::vector<std::string>> ListVolumes(const std::string& label, Stop stop);

  // Follows the containers that have the label, and returns why it could not go on. No change that
  // comes after `on_open` is missed.
  absl::Status FollowEvents(const std::string& label, const std::function<void()>& on_open,
                            const std::function<void(EngineEvent)>& on_event, Stop stop);

 private:
  absl::StatusOr<std::string> Versioned(const std::string& target, Stop stop);
  absl::StatusOr<std::string> Call(HttpRequest request, Stop stop);
  absl::Status CallWithProgress(HttpRequest request, Stop stop);

  const std::string socket_path_;
  std::atomic<int> api_minor_ = 0;  // Of version 1.N; 0 while it has to be negotiated.
};

// The newest version 1.N of the API that both sides know, or failing that the engine's oldest.
absl::StatusOr<int> ChooseApiMinor(absl::string_view oldest, absl::string_view newest);

// Repeats `call` for as long as the engine is away, and returns what it then says.
absl::Status UntilAnswered(const std::stop_token& stop, const std::function<absl::Status()>& call);
// Repeats `call` until it succeeds or is stopped, for what must not be left undone.
absl::Status UntilDone(const std::stop_token& stop, absl::string_view doing,
                       const std::function<absl::Status()>& call);

inline absl::Status IgnoreNotFound(const absl::Status& status) {
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

}  // namespace berth::agent
