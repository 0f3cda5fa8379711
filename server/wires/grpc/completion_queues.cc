#include "server/wires/grpc/completion_queues.h"

#include <pthread.h>

namespace berth {
namespace {

// gRPC takes about a microsecond to search the operations of this many streams.
constexpr int kStreamsPerQueue = 1024;

class NonPollingQueue final : public grpc::CompletionQueue {
 public:
  NonPollingQueue()
      : CompletionQueue(grpc_completion_queue_attributes{GRPC_CQ_CURRENT_VERSION, GRPC_CQ_NEXT,
                                                         GRPC_CQ_NON_POLLING}) {}
};

void RunCompletions(grpc::CompletionQueue* queue) {
  pthread_setname_np(pthread_self(), "berth-grpc");
  void* tag = nullptr;
  bool ok = false;
  // The completion is copied before it runs, since it may destroy the call that owns it.
  while (queue->Next(&tag, &ok)) Completion (*static_cast<Completion*>(tag))(ok);
}

}  // namespace

void CompletionQueues::Stop() {
  // No call is left, so no thread that is joined here can need the lock.
  const MutexLock lock(mutex_);
  for (const auto& queue : queues_) queue->Shutdown();
  for (std::thread& thread : threads_) thread.join();
}

void CompletionQueues::Start() {
  const MutexLock lock(mutex_);
  Serve(main_);
}

std::shared_ptr<grpc::CompletionQueue> CompletionQueues::ForStream() {
  const MutexLock lock(mutex_);
  for (const auto& queue : queues_) {
    if (queue.use_count() <= kStreamsPerQueue) return queue;
  }
  Serve(std::make_shared<NonPollingQueue>());
  return queues_.back();
}

void CompletionQueues::Serve(std::shared_ptr<grpc::CompletionQueue> queue) {
  threads_.emplace_back(RunCompletions, queue.get());
  queues_.push_back(std::move(queue));
}

}  // namespace berth
