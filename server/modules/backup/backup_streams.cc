#include "server/modules/backup/backup_streams.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "berth/v1/backup.pb.h"
#include "storage/backup_file.h"

namespace berth::backup {

void BackupStreams::Deliver(StreamEvent event) {
  const MutexLock lock(mutex_);
  if (event.type == StreamEvent::kMessage) return Begin(event.peer);
  const auto backup = std::ranges::find(backups_, event.peer, &Backup::peer);
  if (backup == backups_.end()) return;
  if (event.type == StreamEvent::kDrained) {
    backup->drained = true;
    drained_.notify_all();
  } else {
    backup->thread.request_stop();
  }
}

void BackupStreams::Begin(const StreamPeerPtr& peer) {
  backups_.remove_if([](const Backup& backup) { return backup.finished; });
  if (backups_.size() >= kMaxBackups) {
    return peer->Close(absl::ResourceExhaustedError(
        absl::StrCat(kMaxBackups, " backups are under way already; try again when one has ended")));
  }
  Backup& backup = backups_.emplace_back(Backup{.peer = peer});
  backup.thread = std::jthread([this, &backup, peer](const std::stop_token& stop) {
    const absl::Status status = Send(backup, stop);
    if (!status.ok()) Log(LogLevel::kWarning, "backup failed", {{"error", status.message()}});
    {
      const MutexLock lock(mutex_);
      backup.finished = true;
      // The transport does not stop until every reference to its streams is released.
      backup.peer = nullptr;
    }
    peer->Close(status);
  });
}

absl::Status BackupStreams::Send(Backup& backup, const std::stop_token& stop) {
  ASSIGN_OR_RETURN(const std::unique_ptr<StoreReader> snapshot, store_.Snapshot());
  BackupEncoder encoder(*snapshot, absl::Now());
  v1::StreamBackupResponse response;
  while (!encoder.done()) {
    ASSIGN_OR_RETURN(*response.mutable_data(), encoder.Next());
    MutexLock lock(mutex_);
    const bool ready = drained_.wait_for(lock, stop, absl::ToChronoMilliseconds(max_stall_),
                                         [&] { return backup.drained; });
    if (stop.stop_requested()) return absl::CancelledError("the stream was closed");
    if (!ready) {
      return absl::AbortedError(
          absl::StrCat("the client took none of the backup for ", ShortDuration(max_stall_)));
    }
    backup.drained = false;
    lock.Unlock();
    backup.peer->Send(response);
  }
  return absl::OkStatus();
}

}  // namespace berth::backup
