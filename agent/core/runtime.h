#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "agent/core/task_spec.h"
#include "agent/core/usage_reading.h"
#include "protocol/log_lines.h"

// The interface to whatever runs containers. It is used only on the agent's thread and never blocks
// that thread: a result arrives later, or from inside the call. A runtime reports only definite
// results, and retries while it cannot get one. Every call is safe to repeat after a crash of the
// agent.
namespace berth::agent {

// An engine that has answered nothing for this long cannot be used, and the server is told so.
inline constexpr absl::Duration kEngineSilenceLimit = absl::Seconds(8);
// After this long, tasks stop waiting for it. An ordinary restart of the engine takes less.
inline constexpr absl::Duration kEngineOutageLimit = absl::Seconds(30);
// A container's ports are failing once several probes in a row have failed over this long.
inline constexpr absl::Duration kProbeFailureTime = absl::Seconds(4);

// The state of a container at one moment.
struct ContainerSnapshot {
  enum class State { kCreated, kRunning, kExited, kGone };

  State state = State::kCreated;
  // The start of the latest run, in microseconds. It also identifies that run.
  int64_t started_at = 0;
  int64_t finished_at = 0;
  int32_t exit_code = 0;
  bool out_of_memory = false;
  v1::Health health = v1::HEALTH_UNSPECIFIED;
  std::vector<NetworkBinding> bindings;
  // These two are raw output, which may hold secrets. The first is what the failing check of an
  // unhealthy container printed. The second is the end of the output of a run that failed by
  // itself.
  std::string health_output;
  std::string last_output;
};

// The image that a container will be created from.
struct PulledImage {
  std::string digest;  // In its registry, or else its id.
  std::string id;      // The engine's id for it. It is empty if the runtime has no real images.
  bool is_in_registry = false;  // Other hosts can pull it by its digest.
  bool is_from_cache = false;   // The host had it, and the registry has not answered for it.
};

// What the probes of a running container have shown.
struct ProbeVerdict {
  enum class Kind {
    kAnswers,
    kFails,       // They have failed for kProbeFailureTime.
    kOutOfReach,  // The agent has no way into the container's network.
  };

  Kind kind = Kind::kAnswers;
  std::string failure;
};

struct OutputRequest {
  bool follow = false;  // Keep reading until the container's current run ends.
  std::string cursor;  // Go on after the batch that had this one. If it is empty, start at the top.
  int64_t last_time = 0;  // That of the last line before the cursor.
};

// Reads a container's output. It buffers about one full batch, and then waits.
class OutputReader {
 public:
  enum class State { kEmpty, kHasLines, kFullOrEnded };

  struct Batch {
    LogLines lines;
    std::string cursor;
    bool has_gap = false;             // One of the lines is a notice that output has been lost.
    std::optional<absl::Status> end;  // It is UNAVAILABLE if the engine could not be reached.
  };

  virtual ~OutputReader() = default;

  virtual State state() const = 0;
  // Returns what has arrived since the last call.
  virtual Batch Take() = 0;
  // Makes a following reader end soon, perhaps before the end of the output.
  virtual void StopFollowing() = 0;
};

// A command that runs inside a container. Destroying this object sends the command SIGHUP.
class Process {
 public:
  virtual ~Process() = default;

  // The caller bounds how many inputs wait to be taken.
  virtual void Send(const ::berth::v1::ExecInput& input) = 0;
  virtual void EndInput() = 0;
  // Returns the command's next response, or an error if it can no longer be followed. Returns
  // nothing if there is no new response. Only a bounded amount of output is buffered.
  virtual std::optional<absl::StatusOr<::berth::v1::ExecResponse>> Take() = 0;
};

// One task's containers. Destroying a sandbox cancels its pending calls, and leaves the containers
// as they are.
class Sandbox {
 public:
  // Receives the results of the sandbox's calls. Error messages come straight from the runtime, and
  // may not be valid UTF-8. A pull, a create or a start that would fail on any host fails with
  // INVALID_ARGUMENT.
  class Observer {
   public:
    virtual void OnPrepared(const absl::Status& result) = 0;
    virtual void OnPulled(int index, const absl::StatusOr<PulledImage>& image) = 0;
    virtual void OnCreated(int index, const absl::StatusOr<std::string>& runtime_id) = 0;
    virtual void OnStartFailed(int index, const absl::Status& why) = 0;
    // The snapshots of one container arrive in order, but some can be skipped or repeated.
    virtual void OnSnapshot(int index, const ContainerSnapshot& snapshot) = 0;
    // The runtime probes the ports that the assignment names, from the first snapshot that shows a
    // run until the one that shows its end. It reports a run's first verdict, and each change.
    virtual void OnProbed(int index, const ProbeVerdict& verdict) = 0;
    // The engine has not answered for kEngineOutageLimit. The call may be repeated while that
    // lasts.
    virtual void OnEngineOutage() = 0;
    // The task holds more than its StorageLimitBytes. The call is repeated while that lasts.
    virtual void OnStorageExceeded(int64_t used_bytes) = 0;
    // A runtime that measures calls this each kUsageInterval while the task runs, and once more
    // before OnReleased if the counters have outlasted the containers.
    virtual void OnUsage(UsageReading reading) = 0;
    virtual void OnReleased() = 0;
    virtual void OnRemoved() = 0;

   protected:
    ~Observer() = default;
  };

  virtual ~Sandbox() = default;

  // Creates what the containers share: volumes, a cgroup, namespaces and the network.
  virtual void Prepare() = 0;
  // Takes the place of Prepare for a task that an earlier agent prepared, and did not release.
  virtual void Resume() {}
  // Gets the image that `pin` names, or resolves the tag if the pin is open or null. With a pin,
  // the container is created from that very image, even if the tag moves first.
  virtual void Pull(int index, const v1::ImagePin* pin) = 0;
  // Creates the container unless it exists, and from then on reports it through OnSnapshot.
  virtual void Create(int index) = 0;
  // Reports a container that an earlier agent created through OnSnapshot, now and from then on.
  virtual void Adopt(int index, const std::string& runtime_id) = 0;
  // Starts the container, unless it has already run since the run that began at `last_started_at`
  // (0 if it has never run). The result is a snapshot of the new run, or OnStartFailed.
  virtual void Start(int index, int64_t last_started_at) = 0;
  // Sends the stop signal, and kills the container after `grace`.
  virtual void Stop(int index, absl::Duration grace) = 0;
  // Stops whatever the task still runs, including pulls, and frees its ports and its network.
  virtual void Release() = 0;
  // Takes the place of Release for a task that has never called Start, and does not need the
  // engine. It cancels the pending calls, and removes what they leave once the engine is back.
  virtual void Abandon() = 0;
  // Deletes the containers, their output and the task's own volumes.
  virtual void Remove() = 0;
  // Returns false if the container is known to write nothing, so that it needs no log stream.
  virtual bool HasOutput(int /*index*/) const { return true; }
  // `on_ready` is called when the reader's state may have changed, and never from inside a call.
  virtual std::unique_ptr<OutputReader> ReadOutput(int index, const std::string& runtime_id,
                                                   const OutputRequest& request,
                                                   std::function<void()> on_ready) = 0;
  // `on_ready` works as in ReadOutput. Returns null if the runtime has no real containers.
  virtual std::unique_ptr<Process> Exec(const std::string& /*runtime_id*/,
                                        const ::berth::v1::ExecStart& /*start*/,
                                        const std::function<void()>& /*on_ready*/) {
    return nullptr;
  }
};

// Follows which of some named volumes the host has, until it is destroyed.
class VolumeWatch {
 public:
  using OnReport = std::function<void(const v1::VolumeReport&)>;

  virtual ~VolumeWatch() = default;
};

class Runtime {
 public:
  virtual ~Runtime() = default;

  // Has no effect on the host until a method of the sandbox is called.
  virtual std::unique_ptr<Sandbox> Open(std::shared_ptr<const TaskSpec> spec,
                                        Sandbox::Observer& observer) = 0;
  // Reports the states of the volumes as soon as they are known, and again at each change. By
  // default the host has every volume, so nothing can change and the result is null.
  virtual std::unique_ptr<VolumeWatch> WatchVolumes(const v1::VolumeList& list,
                                                    const VolumeWatch::OnReport& on_report);

  // Returns the current reading of each of the host's GPUs, whether or not a task holds it.
  virtual std::vector<GpuReading> GpuReadings() const { return {}; }

  // Pulls images ahead of their tasks, and calls `done` once all the pulls have ended, unless a
  // later request for the same service replaces this one.
  virtual void Prefetch(const v1::Prefetch& /*request*/, const std::function<void()>& done) {
    done();
  }
};

}  // namespace berth::agent
