#include "server/ha/worker_queue.h"

#include "server/engine/request_queue.h"

namespace berth {

void WorkerQueue::Dispatch(RoutedRequest routed) {
  if (waiting_ >= kMaxWaiting || waiting_bytes_ >= kMaxWaitingBytes)
    return Refuse(std::move(routed), Overloaded());
  ++waiting_;
  waiting_bytes_ += BytesOf(routed);
  worker_.Post([this, routed = std::move(routed)]() mutable {
    --waiting_;
    waiting_bytes_ -= BytesOf(routed);
    serve_(std::move(routed));
  });
}

}  // namespace berth
