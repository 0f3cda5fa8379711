#include "agent/host/state_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "agent/transport/server_trust.h"
#include "base/crypto.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "protocol/join_token.h"

namespace berth::agent {
namespace {

namespace fs = std::filesystem;

constexpr absl::string_view kFormat = "berth-agent 1";
constexpr size_t kLocalKeyBytes = 32;
constexpr size_t kTaskIdDigits = 32;

absl::Status PathError(const fs::path& path, absl::string_view what) {
  return absl::FailedPreconditionError(absl::StrCat(Printable(path.string()), " ", what));
}

absl::Status MakeFolder(const fs::path& path) {
  std::error_code error;
  if (fs::create_directories(path, error)) fs::permissions(path, fs::perms::owner_all, error);
  if (!error) return absl::OkStatus();
  return PathError(path, absl::StrCat("cannot be created: ", error.message(),
                                      "; give --state-dir a folder that this user may write to"));
}

absl::Status CheckFormat(const fs::path& path) {
  const absl::StatusOr<std::string> format = ReadFile(path);
  if (absl::IsNotFound(format.status())) return WriteFile(path, absl::StrCat(kFormat, "\n"));
  RETURN_IF_ERROR(format.status());
  const absl::string_view found = absl::StripAsciiWhitespace(*format);
  if (found == kFormat) return absl::OkStatus();
  return PathError(path, absl::StrCat("says ", Quote(found), ", and this agent reads only ",
                                      Quote(kFormat), "; run the newer Berth that wrote it"));
}

absl::StatusOr<v1::SavedInstance> LoadInstance(const fs::path& path, bool may_be_missing) {
  const absl::StatusOr<std::string> bytes = ReadFile(path);
  if (!bytes.ok() && !absl::IsNotFound(bytes.status())) return bytes.status();
  v1::SavedInstance instance;
  if (bytes.ok() ? instance.ParseFromString(*bytes) && !instance.instance_id().empty()
                 : may_be_missing) {
    return instance;
  }
  return PathError(path,
                   "is missing or damaged; restore it, or remove the whole state folder, and the "
                   "agent will find its instance and its tasks from their containers");
}

absl::StatusOr<v1::SavedTask> LoadTask(const fs::path& path) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  v1::SavedTask task;
  const bool parsed = task.ParseFromString(bytes);
  const int containers = task.definition().container_definitions_size();
  if (parsed && task.assignment().task_id() == path.filename() &&
      task.progress().status().task_id() == path.filename() &&
      task.progress().containers_size() == containers &&
      task.progress().status().containers_size() == containers) {
    return task;
  }
  return PathError(
      path,
      "is damaged; remove the file, and the agent will rebuild it from the task's containers");
}

// Returns the files that are named for a task's id, whether or not they were finished.
std::vector<fs::path> FilesOfTasks(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, ignored)) {
    const std::string name = file.path().filename();
    const absl::string_view id = absl::StripSuffix(name, kUnfinishedSuffix);
    if (id.size() == kTaskIdDigits && std::ranges::all_of(id, absl::ascii_isxdigit))
      files.push_back(file.path());
  }
  return files;
}

// A failed append is undone, since it would hide the records that follow it.
absl::Status AppendDurably(const fs::path& path, absl::string_view bytes) {
  const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  const off_t size = file.ok() ? lseek(file.number(), 0, SEEK_END) : -1;
  if (size >= 0 && WriteAll(file, bytes) && fdatasync(file.number()) == 0) return absl::OkStatus();
  int cause = errno;
  if (size >= 0 && ftruncate(file.number(), size) != 0) cause = errno;
  return absl::ErrnoToStatus(cause, absl::StrCat("cannot append to ", Printable(path.string())));
}

}  // namespace

absl::StatusOr<std::unique_ptr<StateFolder>> StateFolder::Open(const fs::path& path, Poster post) {
  RETURN_IF_ERROR(MakeFolder(path));
  FileDescriptor lock(open((path / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock.ok() || flock(lock.number(), LOCK_EX | LOCK_NB) != 0) {
    const std::error_code error(errno, std::generic_category());
    return PathError(path,
                     error.value() == EWOULDBLOCK
                         ? "is in use by another agent; stop that one, or use another --state-dir"
                         : absl::StrCat("cannot be locked: ", error.message()));
  }
  RETURN_IF_ERROR(CheckFormat(path / "format"));
  RETURN_IF_ERROR(MakeFolder(path / "tasks"));
  std::unique_ptr<StateFolder> folder(new StateFolder(path, std::move(lock), std::move(post)));
  RETURN_IF_ERROR(MakeFolder(folder->NetworksPath()));
  return folder;
}

StateFolder::StateFolder(fs::path path, FileDescriptor lock, Poster post)
    : path_(std::move(path)),
      lock_(std::move(lock)),
      post_(std::move(post)),
      writer_([this] { WriteUntilClosed(); }) {}

StateFolder::~StateFolder() {
  {
    const MutexLock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  writer_.join();
}

absl::StatusOr<v1::SavedInstance> StateFolder::PeekAtInstance(const fs::path& path) {
  std::error_code error;
  const bool has_tasks = !fs::is_empty(path / "tasks", error) && !error;
  return LoadInstance(path / "instance", /*may_be_missing=*/!has_tasks);
}

bool StateFolder::IsAt(const fs::path& path) {
  return absl::StartsWith(ReadFile(path / "format").value_or(""), "berth-agent ");
}

std::vector<std::string> StateFolder::TaskIdsIn(const fs::path& path) {
  std::vector<std::string> ids;
  for (const fs::path& file : FilesOfTasks(path / "tasks")) ids.push_back(file.stem());
  return ids;
}

fs::path StateFolder::RoutersPath() const {
  std::error_code ignored;  // Only a working folder that is gone could fail this.
  return fs::absolute(path_ / "firelens", ignored).lexically_normal();
}

absl::Status StateFolder::Delete() const {
  for (const fs::path& folder : {path_ / "tasks", NetworksPath()}) {
    for (const fs::path& file : FilesOfTasks(folder)) RETURN_IF_ERROR(RemoveFile(file));
    rmdir(folder.c_str());
  }
  for (const std::string name : {"instance", "server-ca.pem", "outcomes", "images", "local-key",
                                 "interruption", "lock", "format"}) {
    for (const fs::path& file : {path_ / name, path_ / absl::StrCat(name, kUnfinishedSuffix)}) {
      if (std::error_code ignored; fs::is_regular_file(file, ignored))
        RETURN_IF_ERROR(RemoveFile(file));
    }
  }
  rmdir(RoutersPath().c_str());
  rmdir(path_.c_str());
  return absl::OkStatus();
}

bool StateFolder::IsInUse(const fs::path& path) {
  const FileDescriptor lock(open((path / "lock").c_str(), O_RDONLY | O_CLOEXEC));
  return lock.ok() && flock(lock.number(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

absl::StatusOr<SavedState> StateFolder::Load(const std::string& new_instance_id) {
  SavedState state;
  std::error_code error;
  for (fs::directory_iterator entry(path_ / "tasks", error), end; !error && entry != end;
       entry.increment(error)) {
    if (absl::EndsWith(entry->path().string(), kUnfinishedSuffix)) {
      RETURN_IF_ERROR(RemoveFile(entry->path()));
    } else {
      ASSIGN_OR_RETURN(state.tasks.emplace_back(), LoadTask(entry->path()));
    }
  }
  if (error) return PathError(path_ / "tasks", absl::StrCat("cannot be read: ", error.message()));

  absl::StatusOr<std::string> ledger = ReadFile(path_ / "outcomes");
  if (!ledger.ok() && !absl::IsNotFound(ledger.status())) return ledger.status();
  state.ledger = std::move(ledger).value_or("");

  const fs::path file = path_ / "instance";
  ASSIGN_OR_RETURN(state.instance, LoadInstance(file, /*may_be_missing=*/state.tasks.empty()));
  if (state.instance.instance_id().empty()) state.instance.set_instance_id(new_instance_id);
  if (state.instance.host_key().empty()) {
    state.instance.set_host_key(RandomBytes(kHostKeyBytes));
    RETURN_IF_ERROR(WriteFile(file, state.instance.SerializeAsString()));
  }
  return state;
}

absl::StatusOr<std::string> StateFolder::LocalKey() const {
  const fs::path file = path_ / "local-key";
  const absl::StatusOr<std::string> key = ReadFile(file);
  if (absl::IsNotFound(key.status())) {
    std::string made = RandomBytes(kLocalKeyBytes);
    RETURN_IF_ERROR(WriteFile(file, made));
    return made;
  }
  RETURN_IF_ERROR(key.status());
  if (key->size() == kLocalKeyBytes) return *key;
  return PathError(
      file,
      "is damaged; remove the file, and the containers that run now will lose their task metadata");
}

void StateFolder::SaveInstance(const v1::SavedInstance& instance) {
  Enqueue({.path = path_ / "instance", .contents = instance.SerializeAsString()});
}

void StateFolder::SaveTask(const TaskSpec& spec, const v1::TaskProgress& progress,
                           std::function<void(const absl::Status&)> done) {
  v1::SavedTask task;
  *task.mutable_assignment() = spec.assignment;
  *task.mutable_definition() = *spec.definition;
  *task.mutable_progress() = progress;
  Enqueue({.path = path_ / "tasks" / spec.id(),
           .contents = task.SerializeAsString(),
           .done = std::move(done)});
}

void StateFolder::EraseTask(const std::string& task_id) {
  Enqueue({.path = path_ / "tasks" / task_id});
}

void StateFolder::RetireTask(const std::string& task_id, const std::string& outcome) {
  Enqueue({.path = path_ / "tasks" / task_id, .outcome = outcome});
}

void StateFolder::ReplaceLedger(const std::string& bytes) {
  Enqueue({.path = path_ / "outcomes", .contents = bytes});
}

absl::Status StateFolder::Flush() {
  MutexLock lock(mutex_);
  changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return writes_.empty() && !is_writing_;
  });
  return std::exchange(first_failure_, absl::OkStatus());
}

void StateFolder::OnDeleted(std::function<void()> callback) {
  const MutexLock lock(mutex_);
  on_deleted_ = std::move(callback);
}

void StateFolder::EraseInstance() {
  Enqueue({.path = path_ / "instance"});
  Enqueue({.path = ServerCaPath(path_)});
}

void StateFolder::Enqueue(Write write) {
  const MutexLock lock(mutex_);
  writes_.push_back(std::move(write));
  changed_.notify_all();
}

void StateFolder::WriteUntilClosed() {
  while (true) {
    Write write;
    {
      MutexLock lock(mutex_);
      changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
        return closing_ || !writes_.empty();
      });
      if (writes_.empty()) return;
      write = std::move(writes_.front());
      writes_.pop_front();
      is_writing_ = true;
    }
    const absl::Status result = Perform(write);
    if (!result.ok()) {
      Log(LogLevel::kError, "cannot save the agent's state", {{"error", result.message()}});
    }
    std::error_code ignored;
    const bool is_deleted = !result.ok() && !fs::exists(path_ / "tasks", ignored) && !ignored;
    const MutexLock lock(mutex_);
    if (is_deleted && on_deleted_) post_(on_deleted_);
    if (write.done) post_([done = std::move(write.done), result] { done(result); });
    is_writing_ = false;
    first_failure_.Update(result);
    changed_.notify_all();
  }
}

absl::Status StateFolder::Perform(const Write& write) const {
  if (!write.outcome.empty()) RETURN_IF_ERROR(AppendDurably(path_ / "outcomes", write.outcome));
  return write.contents ? WriteFile(write.path, *write.contents) : RemoveFile(write.path);
}

}  // namespace berth::agent
