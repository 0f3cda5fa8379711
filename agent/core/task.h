#pragma once

#include <memory>
#include <string>
#include <vector>

#include "agent/core/clock.h"
#include "agent/core/runtime.h"
#include "agent/core/store.h"

namespace berth::agent {

// Of an error from the runtime about output or a command, as the server is told it.
inline constexpr size_t kMaxRuntimeErrorBytes = 1000;

// The life of one task on its host. Whatever happens only records a fact and wakes the owner;
// Advance then works out everything else from the record. So a task that is loaded after a crash
// goes on by the same code as one that was never interrupted. Agent's thread only.
class Task final : private Sandbox::Observer {
 public:
  struct Context {
    Clock& clock;
    Runtime& runtime;
    Store& store;
    std::string boot_id;
    // Asks for a call of Advance, from outside the present call.
    std::function<void(Task&)> wake;
  };

  static v1::TaskProgress NewProgress(const TaskSpec& spec, const std::string& boot_id);

  // `progress` has one entry for each container of `spec`.
  Task(const Context& context, std::shared_ptr<const TaskSpec> spec, v1::TaskProgress progress);

  // Only the first cause counts.
  void Stop(v1::StopCause cause = v1::STOP_CAUSE_UNSPECIFIED, absl::string_view reason = "");
  // Takes the values that it waits for, or fails for want of them. Otherwise it does nothing.
  void SupplySecrets(v1::TaskSecrets secrets);
  // The server has stored that the task is STOPPED.
  void Acknowledge();
  // For a STOPPED task: deletes what it has on the host.
  void Remove();
  void Advance();

  // Whether the status has changed since the last TakeNews, and would survive a crash.
  bool HasNews() const { return news_ && !unsaved_ && !saving_; }
  const v1::TaskStatus& TakeNews();
  // Makes the status news again.
  void Repeat();

  // Whether nothing refers to the task any more, so that it can be destroyed.
  bool IsGone() const { return removed_ && !saving_ && !awake_; }
  const TaskSpec& spec() const { return *spec_; }
  const v1::TaskProgress& progress() const { return progress_; }
  v1::Phase phase() const { return progress_.status().phase(); }
  Sandbox& sandbox() { return *sandbox_; }

 private:
  // The answer that a container is waiting for.
  enum class Call : uint8_t { kNone, kPull, kCreate, kAdopt, kStart, kStop };

  void OnPrepared(const absl::Status& result) override;
  void OnPulled(int index, const absl::StatusOr<std::string>& digest) override;
  void OnCreated(int index, const absl::StatusOr<std::string>& runtime_id) override;
  void OnStartFailed(int index, const absl::Status& why) override;
  void OnFacts(int index, const ContainerFacts& facts) override;
  void OnReleased() override;
  void OnRemoved() override;
  void NoteRunning(int index, const ContainerFacts& facts);
  void NoteExit(int index, const ContainerFacts& facts);

  bool AwaitsSecrets() const;
  void AdvanceStart();
  void AdvanceContainer(int index, std::optional<int64_t>& next_deadline);
  void StartOnceSaved(int index);
  void NoteMilestones();
  void AdvanceStop();
  void StopContainer(int index);

  void EndContainer(int index, absl::string_view reason);
  void Changed();
  void Save();
  void Wake();

  v1::TaskStatus& status() { return *progress_.mutable_status(); }
  v1::ContainerStatus& status(int index) { return *status().mutable_containers(index); }
  v1::ContainerProgress& run(int index) { return *progress_.mutable_containers(index); }

  const Context& context_;
  const std::shared_ptr<const TaskSpec> spec_;
  v1::TaskProgress progress_;
  std::vector<Call> calls_;
  const std::unique_ptr<Sandbox> sandbox_;
  Timer start_timeout_;
  absl::Status last_save_;
  bool awake_ = false;
  bool unsaved_ = false;
  bool saving_ = false;
  bool news_ = false;
  bool preparing_ = false;
  bool releasing_ = false;
  bool removed_ = false;
};

}  // namespace berth::agent
