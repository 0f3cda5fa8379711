#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "agent/core/runtime.h"
#include "base/file_descriptor.h"
#include "base/http/http_client.h"

namespace berth::agent {

struct ContainerInspection {
  std::string id;
  int pid = 0;          // 0 unless the container is running.
  std::string address;  // On the bridge. It is empty in the other network modes.
  ContainerSnapshot snapshot;
};

struct ImageInfo {
  std::string id;
  std::vector<std::string> tags;     // As FullImageName writes them.
  std::vector<std::string> digests;  // REPOSITORY@DIGEST, in the same form.
};

struct DockerInfo {
  std::string id;
  std::string data_folder;
  std::string cgroup_driver;
  std::string cgroup_version;
  bool limits_memory = false;
  bool limits_cpu = false;
  bool live_restore = false;
  bool is_rootless = false;
  bool is_podman = false;
  bool keeps_images_in_containerd = false;
};

struct ExecInfo {
  int pid = 0;  // 0 until the command has started, and if it could not.
  std::optional<int32_t> exit_code;
};

struct ContainerSummary {
  std::string id;
  ContainerSnapshot::State state = ContainerSnapshot::State::kRunning;
  int64_t created_at = 0;  // In microseconds.
  std::map<std::string, std::string> labels;
};

struct ContainerStorage {
  std::string layer_folder;  // Its writable layer, if the engine says where that is.
  std::map<std::string, std::string> volume_folders;  // Of the Docker volumes it mounts, by name.
};

struct LogsQuery {
  bool follow = false;
  bool timestamps = false;
  std::optional<int32_t> tail_lines;
  int64_t since = 0;  // In microseconds.
};

struct DockerEvent {
  std::string container_id;
  bool out_of_memory = false;
};

// A client of Docker's HTTP API, with one method for each call. The methods block, and any thread
// may call them. An error is either one of SendHttp's, or has Docker's own message and the
// code NOT_FOUND, PERMISSION_DENIED, ALREADY_EXISTS (for any conflict) or UNKNOWN. A label is given
// as NAME=VALUE.
class DockerClient {
 public:
  using Stop = const std::stop_token&;

  explicit DockerClient(std::string socket_path) : socket_path_(std::move(socket_path)) {}

  // Agrees on a version of the API, and returns the engine's own version.
  absl::StatusOr<std::string> Negotiate(Stop stop);

  // Makes the cheapest request that there is, which a busy engine still answers.
  absl::Status Ping(Stop stop);
  // How many requests the engine has answered, if only with an error.
  uint64_t answer_count() const { return answer_count_; }
  const std::string& socket_path() const { return socket_path_; }
  // Before Docker 23, the driver `local` gives a line of over 16 KiB back without its newline.
  bool drops_long_lines_ends() const { return api_minor_ < 42; }

  absl::StatusOr<DockerInfo> Describe(Stop stop);
  // Returns the name of the host's interface for bridge mode, or NOT_FOUND if there is none.
  absl::StatusOr<std::string> BridgeInterface(Stop stop);

  absl::StatusOr<ImageInfo> InspectImage(const std::string& name_or_id, Stop stop);
  // Returns the image ids of all containers, whoever created them and whether or not they run.
  absl::StatusOr<std::vector<std::string>> ImagesInUse(Stop stop);
  // Removes a name, without force. Removing an image's last tag removes the image.
  absl::Status RemoveImage(const std::string& name_or_id, Stop stop);
  // `login` is a registry login, or empty. Docker answers only once it has reached the registry.
  // Returns the digest that the registry gave, or an empty string if Docker does not say.
  absl::StatusOr<std::string> PullImage(const std::string& image, const std::string& login,
                                        absl::Duration answer_timeout, Stop stop);
  absl::Status ImportImage(const std::string& image, std::string archive, Stop stop);

  absl::StatusOr<std::string> CreateContainer(const std::string& name, std::string config,
                                              Stop stop);
  absl::StatusOr<ContainerInspection> InspectContainer(const std::string& id_or_name, Stop stop);
  // These two return Docker's JSON unchanged. ContainerStats takes a second or two, because it
  // samples the CPU.
  absl::StatusOr<std::string> DescribeContainer(const std::string& id_or_name, Stop stop);
  absl::StatusOr<std::string> ContainerStats(const std::string& id, Stop stop);
  absl::StatusOr<ContainerStorage> LocateStorage(const std::string& id_or_name, Stop stop);
  // The engine walks the writable layer for this, and may count the holes of a sparse file.
  absl::StatusOr<int64_t> MeasureLayer(const std::string& id_or_name, Stop stop);
  absl::Status StartContainer(const std::string& id, Stop stop);
  // Returns when the container has exited.
  absl::Status StopContainer(const std::string& id, absl::Duration grace, Stop stop);
  absl::Status RemoveContainer(const std::string& id_or_name, Stop stop);
  absl::StatusOr<std::vector<std::string>> ListContainers(const std::string& label,
                                                          bool only_running, Stop stop);
  // Lists the containers that have a label of this name.
  absl::StatusOr<std::vector<ContainerSummary>> ListLabelled(const std::string& label_name,
                                                             bool only_running, Stop stop);
  // Passes the output to `on_bytes` as it arrives. It is framed unless the container has a
  // terminal.
  absl::Status ReadLogs(const std::string& id, const LogsQuery& request,
                        std::function<bool(absl::string_view)> on_bytes, Stop stop,
                        absl::Duration timeout = absl::InfiniteDuration());

  absl::StatusOr<std::string> CreateExec(const std::string& container_id,
                                         const ::berth::v1::ExecStart& start, Stop stop);
  // Returns a socket that takes the command's input, and gives its output in ReadLogs's format.
  absl::StatusOr<FileDescriptor> StartExec(const std::string& id, bool has_terminal, Stop stop);
  absl::StatusOr<ExecInfo> InspectExec(const std::string& id, Stop stop);
  absl::Status ResizeExec(const std::string& id, const ::berth::v1::TerminalSize& size, Stop stop);

  absl::Status CreateVolume(std::string config, Stop stop);
  absl::Status FindVolume(const std::string& name, Stop stop);
  absl::Status RemoveVolume(const std::string& name, Stop stop);
  absl::StatusOr<std::vector<std::string>> ListVolumes(const std::string& label, Stop stop);
  // Returns the bytes in each volume of the host, by name. The engine walks them all for this.
  absl::StatusOr<std::map<std::string, int64_t>> MeasureVolumes(Stop stop);

  // Streams the events of the containers that have the label, and returns the error that ended the
  // stream. No event after the call of `on_open` is missed.
  absl::Status FollowEvents(const std::string& label, const std::function<void()>& on_open,
                            const std::function<void(DockerEvent)>& on_event, Stop stop);

 private:
  absl::StatusOr<std::string> Exchange(const HttpClientRequest& request, Stop stop);
  absl::StatusOr<std::string> Versioned(const std::string& target, Stop stop);
  absl::StatusOr<std::string> Call(HttpClientRequest request, Stop stop);
  // Returns the digest that the progress names, if it names one.
  absl::StatusOr<std::string> CallWithProgress(HttpClientRequest request, Stop stop);

  const std::string socket_path_;
  std::atomic<int> api_minor_ = 0;  // The N of version 1.N, or 0 until it is negotiated.
  std::atomic<uint64_t> answer_count_ = 0;
};

// Returns the N of the newest API version 1.N that both sides support, or else Docker's oldest.
absl::StatusOr<int> ChooseApiMinor(absl::string_view oldest, absl::string_view newest);

// Repeats `call` for as long as Docker is unreachable, and returns the first other result.
absl::Status RetryWhileUnavailable(const std::stop_token& stop,
                                   const std::function<absl::Status()>& call);
// Repeats `call`, with backoff, until it succeeds or `stop` is requested.
absl::Status RetryUntilSuccess(const std::stop_token& stop, absl::string_view doing,
                               const std::function<absl::Status()>& call);

inline absl::Status IgnoreNotFound(const absl::Status& status) {
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

}  // namespace berth::agent
