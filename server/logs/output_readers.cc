#include "server/logs/output_readers.h"

namespace berth {

void OutputReaders::Stop() {
  MutexLock lock(mutex_);
  const auto readers = std::exchange(readers_, {});
  by_task_.clear();
  lock.Unlock();
  for (const auto& [peer, reader] : readers)
    reader->peer->Close(absl::UnavailableError("the server is stopping"));
}

void OutputReaders::Open(const StreamPeerPtr& peer, TaskOutput output, TaskOutlook outlook) {
  const MutexLock lock(mutex_);
  by_task_.emplace(output.task_id(), peer.get());
  readers_[peer.get()] =
      std::make_shared<Reader>(Reader{peer, std::move(output), std::move(outlook)});
  Change(peer.get(), [](Reader&) {});
}

void OutputReaders::Update(const StreamPeer& peer, TaskOutlook outlook) {
  const MutexLock lock(mutex_);
  Change(&peer, [&](Reader& reader) {
    reader.outlook = std::move(outlook);
    reader.has_news = true;
  });
}

void OutputReaders::OnDrained(const StreamPeer& peer) {
  const MutexLock lock(mutex_);
  Change(&peer, [](Reader& reader) { reader.is_drained = true; });
}

void OutputReaders::OnClosed(const StreamPeer& peer) {
  const MutexLock lock(mutex_);
  if (const auto closed = readers_.extract(&peer))
    by_task_.erase({closed.mapped()->output.task_id(), &peer});
}

void OutputReaders::OnAppended(const std::string& task_id) {
  const MutexLock lock(mutex_);
  for (auto next = by_task_.lower_bound({task_id, nullptr});
       next != by_task_.end() && next->first == task_id; ++next)
    Change(next->second, [](Reader& reader) { reader.has_news = true; });
}

void OutputReaders::Change(const StreamPeer* peer, absl::FunctionRef<void(Reader&)> change) {
  const auto found = readers_.find(peer);
  if (found == readers_.end()) return;
  Reader& reader = *found->second;
  change(reader);
  if (reader.is_running || !reader.has_news || !reader.is_drained) return;
  reader.is_running = true;
  post_([this, reader = found->second](const auto& store) { Serve(*reader, store); });
}

void OutputReaders::Serve(Reader& reader, const absl::StatusOr<const LogStore*>& store) {
  MutexLock lock(mutex_);
  // The outlook is taken first, so that the read sees all that was stored before the task was over.
  const TaskOutlook outlook = reader.outlook;
  reader.has_news = false;
  lock.Unlock();
  absl::StatusOr<TaskOutput::Part> part = store.ok() ? reader.output.Read(**store) : store.status();
  const bool is_last =
      part.ok() && part->is_caught_up && (outlook.is_over || !reader.output.follows());
  if (part.ok()) {
    lock.Lock();
    reader.has_news |= !part->is_caught_up;
    reader.is_drained = part->responses.empty();
    lock.Unlock();
    for (const v1::StreamLogsResponse& response : part->responses) reader.peer->Send(response);
  }
  if (is_last && (part = reader.output.Finish(outlook)).ok()) {
    for (const v1::StreamLogsResponse& response : part->responses) reader.peer->Send(response);
  }
  if (is_last || !part.ok()) {
    OnClosed(*reader.peer);
    return reader.peer->Close(part.status());
  }
  lock.Lock();
  Change(reader.peer.get(), [](Reader& served) { served.is_running = false; });
}

}  // namespace berth
