#include "server/audit/audit_files.h"

#include <pthread.h>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "base/waiting.h"
#include "codec/json.h"
#include "server/rpc/refusals.h"

namespace berth {
namespace {

using absl::StrAppend;

// Refusals are written this often, and a failed write is tried again.
constexpr std::chrono::milliseconds kWritePeriod{20};
constexpr absl::Duration kRefusalSyncPeriod = absl::Seconds(1);
constexpr size_t kMaxUnwrittenRefusals = 10'000;
constexpr size_t kMaxTextBytes = size_t{64} << 10;

bool MayHaveTakenEffect(const absl::Status& outcome) {
  return outcome.ok() || absl::IsUnavailable(outcome);
}

void AddMember(absl::string_view name, absl::string_view text, std::string& line) {
  if (text.empty()) return;
  StrAppend(&line, line.back() == '{' ? "\"" : ",\"", name,
            "\":", JsonString(text.substr(0, kMaxTextBytes)));
}

void AddLine(absl::Time at, const AuditEntry& entry, std::string& lines) {
  lines += '{';
  AddMember("time", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", at, absl::UTCTimeZone()), lines);
  AddMember("action", entry.action, lines);
  AddMember("outcome", absl::StatusCodeToString(entry.outcome.code()), lines);
  if (entry.caller != nullptr) {
    AddMember("key", entry.caller->key_id, lines);
    AddMember("keyName", entry.caller->key_name, lines);
    AddMember("address", entry.caller->address, lines);
  }
  // Other errors quote the value that was wrong, which may be anything.
  if (IsRefusal(entry.outcome)) AddMember("reason", entry.outcome.message(), lines);
  lines += ",\"about\":{";
  for (const auto& [name, value] : entry.subjects) AddMember(name, value, lines);
  lines += "}}\n";
}

}  // namespace

AuditFiles::AuditFiles(const std::filesystem::path& folder, int64_t max_bytes)
    : changes_{.file = {folder / "changes", max_bytes / 4 * 3}},
      refusals_{.file = {folder / "refusals", max_bytes / 4}} {}

absl::Status AuditFiles::Start() {
  RETURN_IF_ERROR(changes_.file.Open());
  RETURN_IF_ERROR(refusals_.file.Open());
  is_running_ = true;
  writer_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
  return absl::OkStatus();
}

void AuditFiles::Record(AuditEntry entry) { Enqueue(std::move(entry), nullptr); }

void AuditFiles::RecordThen(AuditEntry entry, Done done) {
  if (MayHaveTakenEffect(entry.outcome) && is_running_)
    return Enqueue(std::move(entry), std::move(done));
  AuditLog::RecordThen(std::move(entry), std::move(done));
}

void AuditFiles::Await(uint64_t change) {
  if (last_settled_ >= change || !is_running_) return;
  MutexLock lock(mutex_);
  settled_.wait(lock, [&] { return last_settled_ >= change; });
}

void AuditFiles::Enqueue(AuditEntry entry, Done done) {
  const absl::Time now = absl::Now();
  const bool is_change = MayHaveTakenEffect(entry.outcome);
  Journal& journal = is_change ? changes_ : refusals_;
  const MutexLock lock(mutex_);
  // API calls are refused at half of this limit, so an entry is lost only if the server makes that
  // many changes by itself.
  const bool has_room =
      is_change ? journal.unwritten < 2 * kMaxUnwrittenChanges
                : journal.unwritten < kMaxUnwrittenRefusals && IsWithinRateLimit(now, entry);
  if (has_room) {
    ++journal.unwritten;
    journal.queue.push_back({now, std::move(entry)});
  } else {
    ++journal.dropped;
  }
  if (!is_change) return;
  if (last_change_++ == last_settled_) has_changes_.notify_one();
  if (done) {
    waiting_.push_back(std::move(done));
  } else {
    last_recorded_ = last_change_.load();
  }
}

bool AuditFiles::IsWithinRateLimit(absl::Time now, const AuditEntry& refusal) {
  const int64_t second = absl::ToUnixSeconds(now);
  if (std::exchange(second_, second) != second) refusals_this_second_ = {};
  const bool has_key = refusal.caller != nullptr && refusal.caller->kind == Caller::kKey;
  return ++refusals_this_second_[has_key ? 1 : 0] <= kMaxRefusalsPerSecond;
}

void AuditFiles::Run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "berth-audit");
  absl::Status last;
  bool stopping = false;
  absl::Time next_refusal_sync = absl::Now();
  while (!stopping) {
    MutexLock lock(mutex_);
    has_changes_.wait_for(lock, stop, kWritePeriod,
                          [this] { return last_change_ > last_settled_; });
    lock.Unlock();
    stopping = stop.stop_requested();
    absl::Status status = WriteChanges();
    status.Update(WriteQueued(refusals_));
    if (const absl::Time now = absl::Now(); stopping || now >= next_refusal_sync) {
      status.Update(refusals_.file.Sync());
      next_refusal_sync = now + kRefusalSyncPeriod;
    }
    if (!status.ok() && (last.ok() || stopping)) {
      Log(LogLevel::kError, "cannot write the audit log; no change is accepted that it cannot hold",
          {{"error", status.message()}, {"waiting", changes_.unwritten.load()}});
    } else if (status.ok() && !last.ok()) {
      Log(LogLevel::kInfo, "the audit log is being written again");
    }
    last = status;
  }
}

absl::Status AuditFiles::WriteChanges() {
  MutexLock lock(mutex_);
  const uint64_t last = last_change_;
  const std::vector<Done> waiting = std::exchange(waiting_, {});
  lock.Unlock();
  absl::Status status = WriteQueued(changes_);
  if (status.ok()) status = changes_.file.Sync();
  is_failing_ = !status.ok();
  for (const Done& done : waiting) done(status);
  const MutexLock settling(mutex_);
  last_settled_ = last;
  settled_.notify_all();
  return status;
}

absl::Status AuditFiles::WriteQueued(Journal& journal) {
  // Lines that an earlier failure left unwritten go first.
  RETURN_IF_ERROR(journal.file.Append(journal.lines));
  journal.unwritten -= std::exchange(journal.entries_in_lines, 0);
  MutexLock lock(mutex_);
  const std::vector<TimedEntry> entries = std::exchange(journal.queue, {});
  const size_t dropped = std::exchange(journal.dropped, 0);
  lock.Unlock();
  for (const TimedEntry& timed : entries) AddLine(timed.at, timed.entry, journal.lines);
  if (dropped > 0) {
    AddLine(absl::Now(), {.action = "DropEntries", .subjects = {{"count", absl::StrCat(dropped)}}},
            journal.lines);
  }
  journal.entries_in_lines = entries.size();
  RETURN_IF_ERROR(journal.file.Append(journal.lines));
  journal.unwritten -= std::exchange(journal.entries_in_lines, 0);
  return absl::OkStatus();
}

}  // namespace berth
