#pragma once

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "agent/core/store.h"
#include "base/files.h"
#include "base/mutex.h"

namespace berth::agent {

// The agent's state on disk:
//
//   lock        held for as long as an agent uses the folder
//   format      the version of this layout
//   instance    a SavedInstance, with the host's key and credential
//   server-ca.pem  see server_trust.h
//   tasks/ID    a SavedTask
//   outcomes    the OutcomeLedger
//   networks/   the task network's own records
//   firelens/ID the files of a task's log router; see router_folder.h
//   images      a SavedImages
//   local-key   random bytes that never leave the host
//   interruption  a notice on its way in; see interruption_notices.h
//
// A thread of its own does the writing, so that a busy disk does not hold up the agent.
class StateFolder final : public Store {
 public:
  // Hands a callback to the agent's thread.
  using Poster = std::function<void(std::function<void()>)>;

  // Creates the folder if need be, and takes its lock.
  static absl::StatusOr<std::unique_ptr<StateFolder>> Open(const std::filesystem::path& path,
                                                           Poster post);
  // Finishes the writes that are waiting.
  ~StateFolder() override;

  // Reads the instance without the lock, and changes nothing. It is empty if there is none yet.
  static absl::StatusOr<v1::SavedInstance> PeekAtInstance(const std::filesystem::path& path);

  // Whether an agent has ever used the folder at `path`.
  static bool IsAt(const std::filesystem::path& path);
  static std::vector<std::string> TaskIdsIn(const std::filesystem::path& path);

  // Whether an agent runs on the folder at `path`.
  static bool IsInUse(const std::filesystem::path& path);

  // A folder that has no instance is given `new_instance_id` and a host key, durably.
  absl::StatusOr<SavedState> Load(const std::string& new_instance_id);
  std::filesystem::path NetworksPath() const { return path_ / "networks"; }
  std::filesystem::path ImagesPath() const { return path_ / "images"; }
  // This one is absolute, because the engine is given paths below it.
  std::filesystem::path RoutersPath() const;
  // Returns the host's local secret key. The first call creates it durably.
  absl::StatusOr<std::string> LocalKey() const;

  void SaveInstance(const v1::SavedInstance& instance) override;
  void SaveTask(const TaskSpec& spec, const v1::TaskProgress& progress,
                std::function<void(const absl::Status&)> done) override;
  void EraseTask(const std::string& task_id) override;
  void RetireTask(const std::string& task_id, const std::string& outcome) override;
  void ReplaceLedger(const std::string& bytes) override;
  void EraseInstance() override;
  // Deletes the files above, and then the folder unless it has others. Nothing may be saved after.
  absl::Status Delete() const;

  // Waits for the writes so far, and returns the first failure since the last call.
  absl::Status Flush();
  // `callback` is posted whenever a write fails because the folder has been deleted.
  void OnDeleted(std::function<void()> callback);

 private:
  struct Write {
    std::filesystem::path path;
    std::optional<std::string> contents;  // Absent to remove the file.
    std::string outcome;                  // This is appended to the ledger first.
    std::function<void(const absl::Status&)> done;
  };

  StateFolder(std::filesystem::path path, FileDescriptor lock, Poster post);
  void Enqueue(Write write);
  void WriteUntilClosed();
  absl::Status Perform(const Write& write) const;

  const std::filesystem::path path_;
  const FileDescriptor lock_;
  const Poster post_;
  Mutex mutex_;
  std::condition_variable changed_;
  std::deque<Write> writes_
      ABSL_GUARDED_BY(mutex_);  // Each task has at most one write in the queue.
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_writing_ ABSL_GUARDED_BY(mutex_) = false;
  std::function<void()> on_deleted_ ABSL_GUARDED_BY(mutex_);
  absl::Status first_failure_ ABSL_GUARDED_BY(mutex_);
  std::thread writer_;
};

}  // namespace berth::agent
