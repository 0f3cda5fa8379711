#include "server/wires/console/log_tail_reader.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/mutex.h"

namespace berth {

class LogTailReader::Reader final : public StreamPeer, public std::enable_shared_from_this<Reader> {
 public:
  Reader(const StreamMethod& method, StreamEndpoint& streams, CallerPtr caller, absl::Time deadline,
         Done done)
      : method_(method),
        streams_(streams),
        caller_(std::move(caller)),
        deadline_(deadline),
        done_(std::move(done)) {}

  absl::Time deadline() const { return deadline_; }

  bool ended() const {
    const MutexLock lock(mutex_);
    return done_ == nullptr;
  }

  void Deliver(StreamEvent::Type type, MessagePtr message = nullptr) {
    streams_.Deliver({&method_, type, shared_from_this(), std::move(message), caller_});
  }

  void Send(const google::protobuf::Message& message) override {
    const MutexLock lock(mutex_);
    if (done_ == nullptr) return;
    Keep(static_cast<const v1::StreamLogsResponse&>(message));
    if (read_bytes_ <= kMaxReadBytes) return Deliver(StreamEvent::kDrained);
    chunks_.emplace_back().set_notice("Its lines are too long to show the rest; use `berth logs`.");
    End(absl::OkStatus());
  }

  void Close(const absl::Status& status) override {
    const MutexLock lock(mutex_);
    if (done_ != nullptr) End(status);
  }

 private:
  void Keep(const v1::StreamLogsResponse& chunk) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    chunks_.push_back(chunk);
    read_bytes_ += chunk.ByteSizeLong();
    kept_bytes_ += chunk.ByteSizeLong();
    for (; kept_bytes_ > kMaxKeptBytes && chunks_.size() > 1; chunks_.pop_front()) {
      kept_bytes_ -= chunks_.front().ByteSizeLong();
    }
  }

  void End(const absl::Status& status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    Deliver(StreamEvent::kClosed);
    if (kept_bytes_ < read_bytes_)
      chunks_.emplace_front().set_notice("Earlier output is left out.");
    if (status.ok()) return std::exchange(done_, nullptr)(std::move(chunks_));
    std::exchange(done_, nullptr)(status);
  }

  const StreamMethod& method_;
  StreamEndpoint& streams_;
  const CallerPtr caller_;
  const absl::Time deadline_;
  mutable Mutex mutex_;
  Done done_ ABSL_GUARDED_BY(mutex_);
  Chunks chunks_ ABSL_GUARDED_BY(mutex_);
  size_t read_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t kept_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

LogTailReader::~LogTailReader() {
  for (const std::shared_ptr<Reader>& reader : open_) {
    reader->Close(absl::UnavailableError("the server has stopped, or no longer leads; try again"));
  }
}

void LogTailReader::Start(CallerPtr caller, v1::StreamLogsRequest request, absl::Time now,
                          Done done) {
  for (const std::shared_ptr<Reader>& reader : open_) {
    if (reader->deadline() > now) continue;
    reader->Close(absl::UnavailableError("the task's agent did not send its output in time"));
  }
  std::erase_if(open_, [](const std::shared_ptr<Reader>& reader) { return reader->ended(); });
  if (open_.size() >= kMaxOpenReads) {
    return done(absl::ResourceExhaustedError(absl::StrCat(
        "consoles are already reading ", kMaxOpenReads, " tasks' output; try again shortly")));
  }
  request.set_follow(false);
  request.set_tail(request.has_tail() ? std::min(request.tail(), kMaxTailLines) : kMaxTailLines);
  open_.push_back(std::make_shared<Reader>(method_, streams_, std::move(caller), now + kTimeout,
                                           std::move(done)));
  open_.back()->Deliver(StreamEvent::kMessage,
                        std::make_unique<v1::StreamLogsRequest>(std::move(request)));
}

}  // namespace berth
