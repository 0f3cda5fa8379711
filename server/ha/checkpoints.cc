#include "server/ha/checkpoints.h"

#include <fcntl.h>

#include <cstring>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"
#include "storage/data_folder.h"

namespace berth {
namespace {

namespace fs = std::filesystem;

constexpr size_t kFilePartBytes = size_t{1} << 20;

void Discard(const fs::path& folder) {
  std::error_code ignored;
  fs::remove_all(folder, ignored);
}

absl::Status FileFault(absl::string_view action, const fs::path& file) {
  return absl::UnavailableError(
      absl::StrCat("cannot ", action, " ", Printable(file.string()), ": ", std::strerror(errno)));
}

// Writes and syncs the files of a checkpoint.
absl::Status Receive(PeerStream& stream, const fs::path& folder) {
  RETURN_IF_ERROR(MakePrivateFolder(folder));
  fs::path path;
  std::optional<FileDescriptor> file;
  const auto sync = [&] {
    return !file || fsync(file->number()) == 0 ? absl::OkStatus() : FileFault("sync", path);
  };
  for (peer::v1::OpenResponse response; stream.Read(response);) {
    const peer::v1::FilePart& part = response.file_part();
    if (part.name().find('/') != std::string::npos)
      return absl::DataLossError(Quote(part.name()) + " is no file's name");
    if (path != folder / part.name()) {
      RETURN_IF_ERROR(sync());
      path = folder / part.name();
      file.emplace(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    }
    if (!file->ok() || !WriteAll(*file, part.data())) return FileFault("write", path);
  }
  RETURN_IF_ERROR(stream.Finish());
  RETURN_IF_ERROR(sync());
  return SyncFolderOf(folder / "CURRENT");
}

}  // namespace

Checkpoints::Checkpoints(RocksStore& store, fs::path scratch)
    : store_(store), scratch_(std::move(scratch)) {
  Discard(scratch_);
}

absl::Status Checkpoints::Fetch(const PeerDialInfo& source, Replica& replica,
                                const std::stop_token& stop) {
  const fs::path folder = scratch_ / "incoming";
  const absl::Cleanup discard = [&folder] { Discard(folder); };
  const auto failed = [](const absl::Status& why) {
    return absl::UnavailableError(absl::StrCat("cannot copy a checkpoint: ", why.message()));
  };
  if (const absl::Status copied = Receive(*PeerStream::Dial(source, kMaxStall, stop), folder);
      !copied.ok())
    return failed(copied);
  const MutexLock lock(store_mutex_);
  const absl::Status exchanged = store_.ReplaceWithCheckpoint(folder);
  if (absl::IsFailedPrecondition(exchanged) && !DataFolder::IsFolderError(exchanged))
    return failed(exchanged);
  RETURN_IF_ERROR(exchanged);
  RETURN_IF_ERROR(replica.Load());
  // The copied store's replica mark still names the other server, so it is written again.
  return replica.Apply({}, replica.position());
}

void Checkpoints::Send(const StreamPeerPtr& peer) {
  const MutexLock lock(mutex_);
  transfers_.remove_if([](const Transfer& transfer) { return transfer.peer == nullptr; });
  if (transfers_.size() >= kMaxSent)
    return peer->Close(absl::UnavailableError("it is busy sending other checkpoints"));
  Transfer& transfer = transfers_.emplace_back(Transfer{peer});
  transfer.thread =
      std::jthread([this, &transfer,
                    folder = scratch_ / absl::StrCat(++last_number_)](const std::stop_token& stop) {
        const absl::Status sent = SendFolder(folder, transfer, stop);
        Discard(folder);
        transfer.peer->Close(sent);
        const MutexLock ending(mutex_);
        transfer.peer = nullptr;
      });
}

void Checkpoints::Deliver(const StreamEvent& event) {
  const MutexLock lock(mutex_);
  for (Transfer& transfer : transfers_) {
    if (transfer.peer != event.peer) continue;
    if (event.type == StreamEvent::kDrained) transfer.drained = true;
    if (event.type == StreamEvent::kClosed) transfer.thread.request_stop();
    drained_.notify_all();
  }
}

absl::Status Checkpoints::SendFolder(const fs::path& folder, Transfer& transfer,
                                     const std::stop_token& stop) {
  RETURN_IF_ERROR(MakePrivateFolder(scratch_));
  {
    const MutexLock lock(store_mutex_);
    RETURN_IF_ERROR(store_.Checkpoint(folder));
  }
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    RETURN_IF_ERROR(SendFile(file->path(), transfer, stop));
  }
  return error ? absl::UnavailableError(error.message()) : absl::OkStatus();
}

absl::Status Checkpoints::SendFile(const fs::path& file, Transfer& transfer,
                                   const std::stop_token& stop) {
  const FileDescriptor source(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  peer::v1::OpenResponse response;
  response.mutable_file_part()->set_name(file.filename());
  std::string& data = *response.mutable_file_part()->mutable_data();
  do {
    data.resize(kFilePartBytes);
    const ssize_t size = source.ok() ? read(source.number(), data.data(), data.size()) : -1;
    if (size < 0) return FileFault("read", file);
    data.resize(size);
    MutexLock lock(mutex_);
    if (!drained_.wait_for(lock, stop, absl::ToChronoSeconds(kMaxStall),
                           [&] { return transfer.drained; })) {
      return absl::UnavailableError("the checkpoint was not taken in time");
    }
    transfer.drained = false;
    lock.Unlock();
    transfer.peer->Send(response);
  } while (!data.empty());
  return absl::OkStatus();
}

}  // namespace berth
