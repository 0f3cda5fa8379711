#pragma once

#include <grpcpp/completion_queue.h>

#include <functional>
#include <memory>
#include <thread>
#include <vector>
#include "base/mutex.h"

namespace berth {

// The callback that runs when a gRPC operation has ended. Its address is the operation's tag.
using Completion = std::function<void(bool ok)>;

// A server's completion queues, each with a thread that runs its callbacks. Any thread may use this
// object.
//
// Debian's build of gRPC searches all of a queue's open operations each time that one ends. On one
// queue, a message would cost in proportion to the number of agents, so streams overflow to others.
class CompletionQueues {
 public:
  explicit CompletionQueues(std::unique_ptr<grpc::ServerCompletionQueue> main)
      : main_(std::move(main)) {}

  // Call it once the server is built, before any other method.
  void Start();
  // Call it only when every call has ended.
  void Stop();

  // The main queue gets every new call and all operations of unary calls. Only its thread reads the
  // sockets.
  grpc::ServerCompletionQueue* main() const { return main_.get(); }

  // Returns a queue that has room for one more stream. The stream occupies that room for as long as
  // it holds the pointer.
  std::shared_ptr<grpc::CompletionQueue> ForStream();

 private:
  void Serve(std::shared_ptr<grpc::CompletionQueue> queue) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<grpc::ServerCompletionQueue> main_;
  Mutex mutex_;
  std::vector<std::shared_ptr<grpc::CompletionQueue>> queues_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::thread> threads_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace berth
