#pragma once

#include <memory>
#include <string>
#include <vector>

#include "agent/core/clock.h"
#include "agent/core/runtime.h"
#include "agent/core/store.h"
#include "agent/core/usage_meter.h"

namespace berth::agent {

// The longest runtime error about logs or exec that the agent sends to the server.
inline constexpr size_t kMaxRuntimeErrorBytes = 1000;

// The state machine of one task on its host. Use it only on the agent's thread.
//
// An event never acts directly. It only updates the task's progress record and wakes the owner, who
// then calls Advance. Advance compares the record with what the task should be doing, and makes the
// next call to the runtime: prepare, pull, create, start, stop or release. The record is saved
// before each step that must not be lost or done twice, and before a status is reported. So a task
// that is loaded after a crash continues through the same code as one that was never interrupted.
class Task final : private Sandbox::Observer {
 public:
  struct Context {
    Clock& clock;
    Runtime& runtime;
    Store& store;
    std::string boot_id;
    // Asks the owner to call Advance after the current call has returned.
    std::function<void(Task&)> wake;
  };

  static v1::TaskProgress NewProgress(const TaskSpec& spec, const std::string& boot_id);

  // `progress` has one entry for each container of `spec`.
  Task(const Context& context, std::shared_ptr<const TaskSpec> spec, v1::TaskProgress progress);

  // Begins to stop the task. If it is already stopping, the first cause stays.
  void Stop(v1::StopCause cause = v1::STOP_CAUSE_UNSPECIFIED, absl::string_view reason = "");
  // Gives the task the secrets that it waits for, or fails it if `secrets` holds an error. Does
  // nothing if the task is not waiting for secrets.
  void SupplySecrets(v1::TaskSecrets secrets);
  // Replaces the pins of the task's images with those of its latest assignment.
  void SupplyImagePins(const v1::Assignment& assignment);
  // Records that the server has stored the task's STOPPED status.
  void Acknowledge();
  // Deletes a STOPPED task's containers and volumes from the host.
  void Remove();
  void Advance();

  // Whether the status has changed since it was last reported, and the change is on disk.
  bool HasUnreportedStatus() const { return unreported_ && !unsaved_ && !saving_; }
  const v1::TaskStatus& TakeStatusForReport();
  // Marks the status as unreported, so that it is sent again.
  void ReportAgain();
  // Adds what the task uses now, if that is known.
  void AddSampleTo(v1::UsageSamples& samples) const;

  // Whether no save and no call of Advance is outstanding, so that the task can be destroyed.
  bool IsAtRest() const { return !saving_ && !awake_; }
  bool IsGone() const { return removed_ && IsAtRest(); }
  const TaskSpec& spec() const { return *spec_; }
  const v1::TaskProgress& progress() const { return progress_; }
  v1::Phase phase() const { return progress_.status().phase(); }
  Sandbox& sandbox() { return *sandbox_; }

 private:
  // The runtime call whose result a container is waiting for.
  enum class PendingCall : uint8_t { kNone, kPull, kCreate, kAdopt, kStart, kStop };

  void OnPrepared(const absl::Status& result) override;
  void OnPulled(int index, const absl::StatusOr<PulledImage>& image) override;
  void OnCreated(int index, const absl::StatusOr<std::string>& runtime_id) override;
  void OnStartFailed(int index, const absl::Status& why) override;
  void OnSnapshot(int index, const ContainerSnapshot& snapshot) override;
  void OnProbed(int index, const ProbeVerdict& verdict) override;
  void OnEngineOutage() override;
  void OnStorageExceeded(int64_t used_bytes) override;
  void OnUsage(UsageReading reading) override;
  void OnReleased() override;
  void OnRemoved() override;
  void NoteRunning(int index, const ContainerSnapshot& snapshot);
  void NoteExit(int index, const ContainerSnapshot& snapshot);

  const v1::ImagePin* PinOf(int index) const;
  // Brings the container's image in line with its pin. Returns whether it may now be created.
  bool AdvanceImage(int index);
  void ForgetPinnedPull(int index);

  bool AwaitsSecrets() const;
  void AdvanceStart();
  void AdvanceContainer(int index, std::optional<int64_t>& next_deadline);
  void StartOnceSaved(int index);
  bool AwaitsVerdictAgain(int index) const;
  void UpdatePhase();
  void AdvanceStop();
  void StopContainer(int index);

  void EndContainer(int index, absl::string_view reason);
  // Ends a container that the runtime could not pull, create or start.
  void FailContainer(int index, absl::string_view prefix, const absl::Status& why);
  // Stops a task whose own definition or secrets keep it from starting, on this host or any other.
  void FailAnywhere(absl::string_view reason);
  void Changed();
  void Save();
  void Wake();

  v1::TaskStatus& status() { return *progress_.mutable_status(); }
  v1::ContainerStatus& status(int index) { return *status().mutable_containers(index); }
  v1::ContainerProgress& run(int index) { return *progress_.mutable_containers(index); }

  const Context& context_;
  const std::shared_ptr<const TaskSpec> spec_;
  v1::TaskProgress progress_;
  std::vector<PendingCall> pending_calls_;
  std::vector<v1::ImagePin> image_pins_;
  std::vector<bool> pulled_by_pin_;  // Whether each container's latest pull had a settled pin.
  const std::unique_ptr<Sandbox> sandbox_;
  Timer start_timeout_;
  std::unique_ptr<UsageMeter> meter_;  // Null before the first reading, and once it has stopped.
  absl::Status last_save_;
  bool awake_ = false;
  bool unsaved_ = false;
  bool saving_ = false;
  bool unreported_ = false;
  bool preparing_ = false;
  bool may_have_started_ = false;  // This agent or an earlier one may have asked for a start.
  bool abandoned_ = false;         // The task ends without the engine.
  bool releasing_ = false;
  bool removed_ = false;
};

}  // namespace berth::agent
