#pragma once

#include <absl/functional/any_invocable.h>

#include <condition_variable>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "base/mutex.h"
#include "base/worker.h"
#include "server/logs/log_store.h"
#include "server/logs/output_readers.h"
#include "storage/store.h"

namespace berth {

// Runs the log store for one term, on threads of its own: one writes journals, one opens the store
// and then seals and trims it, and a few read. Any thread may use this object, and no call waits
// for the disk or the bucket. So a log store that is slow, full or away holds up nothing but
// output.
class LogService {
 public:
  // Batches are refused while this much waits to be written.
  static constexpr size_t kMaxWaitingBytes = size_t{64} << 20;

  using MakeObjects = std::function<std::unique_ptr<ObjectStore>(std::stop_token)>;
  using Answer = absl::AnyInvocable<void(agent::v1::LogAck)>;

  // `store` has the tails to import. Without it the log store is only read.
  LogService(const MakeObjects& make_objects, const StoreReader* store);
  ~LogService();

  // Opens the store, and tries again for as long as that fails. Set the whole policy first.
  void Start();

  void SetLimits(LogLimits limits);
  void SetGroup(const std::string& name, LogPolicy::OfGroup group);

  // `answer` runs once, on any thread, unless the service is destroyed first.
  void Append(LogDelivery delivery, Answer answer);
  // The query waits for the first attempt to open the store. The caller limits how many do.
  void Query(LogQuery query);
  OutputReaders& readers() { return readers_; }

  const LogStore::Figures& figures() const { return figures_; }
  bool is_failing() const;

 private:
  // The latest outcome of one kind of work. Only a change is logged.
  struct Health {
    const char* failure;
    absl::Status status;
  };

  struct Waiting {
    std::vector<LogDelivery> deliveries;
    std::vector<Answer> answers;
    size_t bytes = 0;
  };

  absl::Status Open(const std::stop_token& stop);
  void Maintain(const std::stop_token& stop);
  void Write(const std::stop_token& stop);
  absl::Status Write(Waiting batches);
  // Waits for the first attempt to open the store.
  absl::StatusOr<LogStore*> AwaitStore();
  void Note(Health& health, const absl::Status& status);

  std::stop_source stop_;
  const std::unique_ptr<ObjectStore> objects_;
  const StoreReader* const tails_;
  LogStore::Figures figures_;

  mutable Mutex mutex_;
  std::condition_variable_any changed_;
  std::unique_ptr<LogStore> store_ ABSL_GUARDED_BY(mutex_);
  LogPolicy policy_ ABSL_GUARDED_BY(mutex_);
  bool has_new_policy_ ABSL_GUARDED_BY(mutex_) = true;
  Waiting waiting_ ABSL_GUARDED_BY(mutex_);
  // The mutex guards these too.
  Health opening_{"the log store cannot be opened; hosts keep their output meanwhile"};
  Health writing_{"the log store cannot be written; hosts keep their output meanwhile"};
  Health maintaining_{"the log store cannot be sealed or trimmed"};

  OutputReaders readers_{[this](LogQuery query) { Query(std::move(query)); }};
  std::optional<Worker> query_threads_;
  std::jthread writer_;
  std::jthread maintainer_;
};

}  // namespace berth
