#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "absl/time/time.h"
#include "base/mutex.h"
#include "berth/config/v1/config.pb.h"
#include "server/modules/secrets/secret_hook.h"

namespace berth::secrets {

// Fetches secrets by running the programs in the config's secretHooks. Each hook has its own
// threads and queue, so one that hangs does not delay the others. Any thread may use this object.
class ExecHook final : public SecretHook {
 public:
  static constexpr int kMaxRunsPerHook = 8;
  static constexpr size_t kMaxWaitingPerHook = 1000;

  // Receives each result. It may be called on any thread.
  using Deliver = std::function<void(FetchedSecret)>;

  // Destroying the object kills the programs that are still running, and delivers no result for
  // them.
  static absl::StatusOr<std::unique_ptr<ExecHook>> Create(const config::v1::ServerConfig& config,
                                                          Deliver deliver);

  bool Serves(const std::string& cluster) const override { return QueueFor(cluster) != nullptr; }
  void Fetch(SecretQuery query) override;

 private:
  struct HookQueue {
    std::vector<std::string> clusters;
    std::vector<std::string> command;
    absl::Duration timeout;
    std::deque<SecretQuery> waiting;
    std::condition_variable_any changed;
  };

  explicit ExecHook(Deliver deliver) : deliver_(std::move(deliver)) {}
  absl::Status AddHook(const std::string& field, const config::v1::SecretHook& config);
  HookQueue* QueueFor(const std::string& cluster) const;
  void RunWorker(HookQueue& queue, const std::stop_token& stop);

  const Deliver deliver_;
  std::vector<std::unique_ptr<HookQueue>> queues_;
  Mutex mutex_;  // It guards `waiting` in each of the queues.
  std::vector<std::jthread> threads_;
};

}  // namespace berth::secrets
