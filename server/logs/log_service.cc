#include "server/logs/log_service.h"

#include <absl/time/clock.h>
#include <pthread.h>

#include <utility>

#include "base/backoff.h"
#include "base/log.h"
#include "base/status.h"
#include "base/waiting.h"
#include "server/logs/tail_import.h"

namespace berth {
namespace {

constexpr int kLogQueryThreads = 4;
constexpr absl::Duration kLogMaintenanceInterval = absl::Milliseconds(500);
constexpr Backoff kLogStoreBackoff{.first = absl::Seconds(1), .longest = absl::Seconds(10)};
// This much is written at once, without waiting for more.
constexpr size_t kLargeJournalBytes = size_t{256} << 10;

agent::v1::LogAck RefusalOfBatch(const absl::Status& why) {
  agent::v1::LogAck ack;
  ack.set_error(std::string(why.message()));
  return ack;
}

}  // namespace

LogService::LogService(const MakeObjects& make_objects, const StoreReader* store)
    : objects_(make_objects(stop_.get_token())),
      tails_(store),
      query_threads_(std::in_place, "berth-log-read", kLogQueryThreads) {}

LogService::~LogService() {
  {
    const MutexLock lock(mutex_);
    stop_.request_stop();
  }
  writer_ = {};
  maintainer_ = {};
  readers_.Stop();
  query_threads_.reset();
}

void LogService::Start() {
  maintainer_ = std::jthread([this] { Maintain(stop_.get_token()); });
  writer_ = std::jthread([this] { Write(stop_.get_token()); });
}

void LogService::SetLimits(LogLimits limits) {
  const MutexLock lock(mutex_);
  policy_.clusters = std::move(limits);
  has_new_policy_ = true;
}

void LogService::SetGroup(const std::string& name, LogPolicy::OfGroup group) {
  const MutexLock lock(mutex_);
  policy_.groups[name] = group;
  has_new_policy_ = true;
}

void LogService::Append(LogDelivery delivery, Answer answer) {
  const size_t bytes = delivery.batch.ByteSizeLong();
  MutexLock lock(mutex_);
  if (tails_ == nullptr || waiting_.bytes >= kMaxWaitingBytes) {
    lock.Unlock();
    return answer(RefusalOfBatch(absl::UnavailableError("the log store takes no output just now")));
  }
  waiting_.bytes += bytes;
  waiting_.deliveries.push_back(std::move(delivery));
  waiting_.answers.push_back(std::move(answer));
  if (waiting_.answers.size() == 1 || waiting_.bytes >= kLargeJournalBytes) changed_.notify_all();
}

void LogService::Query(LogQuery query) {
  query_threads_->Post([this, query = std::move(query)]() mutable { query(AwaitStore()); });
}

bool LogService::is_failing() const {
  const MutexLock lock(mutex_);
  return !opening_.status.ok() || !writing_.status.ok() || !maintaining_.status.ok();
}

absl::StatusOr<LogStore*> LogService::AwaitStore() {
  MutexLock lock(mutex_);
  changed_.wait(lock, stop_.get_token(), [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return store_ != nullptr || !opening_.status.ok();
  });
  if (stop_.stop_requested()) return absl::UnavailableError("the server is stopping");
  if (store_ != nullptr) return store_.get();
  return absl::UnavailableError(
      absl::StrCat("the log store cannot be opened: ", opening_.status.message()));
}

void LogService::Note(Health& health, const absl::Status& status) {
  MutexLock lock(mutex_);
  const bool was_ok = std::exchange(health.status, status).ok();
  if (was_ok == status.ok() || stop_.stop_requested()) return;
  changed_.notify_all();
  lock.Unlock();
  if (status.ok()) return Log(LogLevel::kInfo, "the log store works again");
  Log(LogLevel::kError, health.failure, {{"error", status.message()}});
}

// An import that fails is left to the next term, so that it keeps no other output from being read.
absl::Status LogService::Open(const std::stop_token& stop) {
  ASSIGN_OR_RETURN(std::unique_ptr<LogStore> store,
                   LogStore::Open(*objects_, figures_, absl::Now()));
  if (tails_ != nullptr) {
    if (const absl::Status status = ImportLogTails(*tails_, *objects_, *store, absl::Now(), stop);
        !status.ok()) {
      Log(LogLevel::kWarning, "the output that the last release kept is copied at the next start",
          {{"error", status.message()}});
    }
  }
  const MutexLock lock(mutex_);
  store_ = std::move(store);
  changed_.notify_all();
  return absl::OkStatus();
}

void LogService::Maintain(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "berth-log-seal");
  for (int failures = 0;; ++failures) {
    const absl::Status opened = Open(stop);
    Note(opening_, opened);
    if (opened.ok()) break;
    if (!Sleep(kLogStoreBackoff.Delay(failures), stop)) return;
  }
  const absl::StatusOr<LogStore*> store = AwaitStore();
  LogPolicy policy;
  for (int failures = 0;
       store.ok() && tails_ != nullptr &&
       Sleep(failures == 0 ? kLogMaintenanceInterval : kLogStoreBackoff.Delay(failures - 1),
             stop);) {
    MutexLock lock(mutex_);
    if (std::exchange(has_new_policy_, false)) policy = policy_;
    lock.Unlock();
    const absl::Status status = (*store)->Maintain(policy, absl::Now());
    Note(maintaining_, status);
    failures = status.ok() ? 0 : failures + 1;
  }
}

void LogService::Write(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "berth-log-write");
  std::chrono::steady_clock::time_point next_write;
  while (true) {
    MutexLock lock(mutex_);
    changed_.wait(lock, stop, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return !waiting_.answers.empty();
    });
    changed_.wait_until(lock, stop, next_write, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return waiting_.bytes >= kLargeJournalBytes;
    });
    if (stop.stop_requested()) return;
    Waiting batches = std::exchange(waiting_, {});
    lock.Unlock();
    // A batch that only asks for positions writes nothing, and so need not delay the next.
    const bool has_output =
        std::ranges::any_of(batches.deliveries, [](const LogDelivery& delivery) {
          return std::ranges::any_of(delivery.batch.chunks(), IsWorthStoring);
        });
    if (has_output)
      next_write =
          std::chrono::steady_clock::now() + absl::ToChronoMilliseconds(objects_->write_interval());
    const absl::Status status = Write(std::move(batches));
    if (has_output) Note(writing_, status);
  }
}

absl::Status LogService::Write(Waiting batches) {
  const absl::StatusOr<LogStore*> store = AwaitStore();
  absl::StatusOr<std::vector<agent::v1::LogAck>> acks =
      store.ok() ? (*store)->Append(batches.deliveries, absl::Now()) : store.status();
  for (size_t index = 0; index < batches.answers.size(); ++index) {
    batches.answers[index](acks.ok() ? std::move((*acks)[index]) : RefusalOfBatch(acks.status()));
    for (const agent::v1::LogChunk& chunk : batches.deliveries[index].batch.chunks())
      readers_.OnAppended(chunk.task_id());
  }
  return acks.status();
}

}  // namespace berth
