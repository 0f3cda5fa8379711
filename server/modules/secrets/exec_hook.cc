#include "server/modules/secrets/exec_hook.h"

#include <algorithm>

#include "base/status.h"
#include "base/text.h"
#include "server/drivers/program.h"
#include "server/lookup/audience.h"
#include "server/modules/secrets/task_secrets.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth::secrets {
namespace {

constexpr int kMaxHooks = 16;
// This exceeds the limit on a value, so that a value that is too long gets the clearer error.
constexpr size_t kMaxOutputBytes = 128 << 10;
constexpr int32_t kDefaultTimeoutSeconds = 10;
constexpr int32_t kMaxTimeoutSeconds = 300;

std::vector<std::string> EnvironmentFor(const SecretQuery& query) {
  return {"BERTH_CLUSTER=" + query.cluster,
          "BERTH_SECRET_NAME=" + query.name,
          "BERTH_SECRET_SUFFIXED_NAME=" + query.suffixed_name,
          "BERTH_SECRET_VERSION_STAGE=" + query.version_stage,
          "BERTH_SECRET_VERSION_ID=" + query.version_id,
          "BERTH_SECRET_ARN=" + query.arn};
}

}  // namespace

absl::StatusOr<std::unique_ptr<ExecHook>> ExecHook::Create(const config::v1::ServerConfig& config,
                                                           Deliver deliver) {
  RETURN_IF_ERROR(CheckCount("secretHooks", config.secret_hooks_size(), 0, kMaxHooks));
  std::unique_ptr<ExecHook> hook(new ExecHook(std::move(deliver)));
  RETURN_IF_ERROR(CheckEach("secretHooks", config.secret_hooks(),
                            std::bind_front(&ExecHook::AddHook, hook.get())));
  return hook;
}

absl::Status ExecHook::AddHook(const std::string& field, const config::v1::SecretHook& config) {
  if (config.clusters().empty()) {
    return InvalidParameter(field + ".clusters",
                            "is required, since whoever can run a task there can read what the ",
                            R"(hook serves; name the clusters, or give "*" for all)");
  }
  for (const std::string& cluster : config.clusters()) {
    if (cluster != kEveryCluster) RETURN_IF_ERROR(CheckName(field + ".clusters", cluster));
  }
  const int32_t seconds =
      config.has_timeout_seconds() ? config.timeout_seconds() : kDefaultTimeoutSeconds;
  RETURN_IF_ERROR(CheckRange(field + ".timeoutSeconds", seconds, 1, kMaxTimeoutSeconds));
  HookQueue& queue = *queues_.emplace_back(std::make_unique<HookQueue>());
  queue.clusters.assign(config.clusters().begin(), config.clusters().end());
  queue.timeout = absl::Seconds(seconds);
  ASSIGN_OR_RETURN(queue.command, CheckedCommand(field + ".command", {config.command().begin(),
                                                                      config.command().end()}));
  for (int run = 0; run < kMaxRunsPerHook; ++run) {
    threads_.emplace_back([this, &queue](const std::stop_token& stop) { RunWorker(queue, stop); });
  }
  return absl::OkStatus();
}

ExecHook::HookQueue* ExecHook::QueueFor(const std::string& cluster) const {
  const auto serves = [&](const std::string& name) {
    return name == cluster || name == kEveryCluster;
  };
  for (const std::unique_ptr<HookQueue>& queue : queues_) {
    if (std::ranges::any_of(queue->clusters, serves)) return queue.get();
  }
  return nullptr;
}

void ExecHook::Fetch(SecretQuery query) {
  HookQueue& queue = *QueueFor(query.cluster);
  MutexLock lock(mutex_);
  if (queue.waiting.size() < kMaxWaitingPerHook) {
    queue.waiting.push_back(std::move(query));
    return queue.changed.notify_one();
  }
  lock.Unlock();
  deliver_({std::move(query), absl::ResourceExhaustedError(absl::StrCat(
                                  "has ", Counted(kMaxWaitingPerHook, "request"), " waiting"))});
}

void ExecHook::RunWorker(HookQueue& queue, const std::stop_token& stop) {
  MutexLock lock(mutex_);
  while (queue.changed.wait(lock, stop, [&] { return !queue.waiting.empty(); }) &&
         !stop.stop_requested()) {
    FetchedSecret fetched;
    fetched.query = std::move(queue.waiting.front());
    queue.waiting.pop_front();
    lock.Unlock();
    fetched.value = RunProgram({.arguments = queue.command,
                                .environment = EnvironmentFor(fetched.query),
                                .is_query = true,
                                .is_secret = true,
                                .max_output_bytes = kMaxOutputBytes},
                               CallDeadline(queue.timeout, stop));
    if (fetched.value.ok()) *fetched.value = WithoutLoneLineEnd(*fetched.value);
    if (!stop.stop_requested()) deliver_(std::move(fetched));
    lock.Lock();
  }
}

}  // namespace berth::secrets
