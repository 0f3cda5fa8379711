#include "agent/runtime/docker/output_reader.h"

#include <absl/time/clock.h>

#include <condition_variable>
#include <variant>

#include "absl/strings/str_cat.h"
#include "agent/runtime/docker/log_cursor.h"
#include "agent/runtime/docker/log_decoder.h"
#include "base/mutex.h"
#include "base/status.h"

namespace berth::agent {
namespace {

// The report of a failed container waits for its last output, so that is read briefly.
constexpr int32_t kLastOutputLines = 20;
constexpr size_t kMaxLastOutputBytes = size_t{1} << 20;
constexpr absl::Duration kLastOutputTimeout = absl::Seconds(2);

// The buffer between the reading thread and the agent's thread. The reading thread waits while it
// is full, and the output then stays in Docker's files.
class OutputBuffer {
 public:
  explicit OutputBuffer(const OutputRequest& request)
      : cursor_(request.cursor), batch_{LogLines(request.last_time)} {}

  int64_t BeginRead() {
    const MutexLock lock(mutex_);
    must_read_again_ = false;
    return cursor_.BeginRead(absl::Now());
  }

  // Waits for room. Returns false if the read must end, at a stop or to begin again.
  bool AwaitRoom(const std::stop_token& stop) {
    MutexLock lock(mutex_);
    return !must_read_again_ &&
           has_room_.wait(lock, stop, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
             return !batch_.lines.full();
           });
  }

  // Returns whether that has changed the state.
  bool Put(const LogRecord& record, absl::Time now) {
    const MutexLock lock(mutex_);
    if (must_read_again_) return false;
    const LogCursor::Verdict verdict = cursor_.Judge(record, now);
    must_read_again_ = verdict == LogCursor::Verdict::kReadAgain;
    if (must_read_again_ || verdict == LogCursor::Verdict::kSkip) return false;
    const OutputReader::State before = StateLocked();
    const int64_t time = record.time / 1000;
    if (verdict == LogCursor::Verdict::kTakeAfterGap) {
      batch_.has_gap = true;
      batch_.lines.Add({LineKind::kNotice, time,
                        "output is missing here: the container engine rotated its log before it "
                        "could be sent\n"});
    }
    batch_.lines.AddText(record.is_stderr ? LineKind::kStderr : LineKind::kStdout, time,
                         record.text);
    return StateLocked() != before;
  }

  // Returns false, and does not end, if the log must be read again.
  bool End(absl::Status result) {
    const MutexLock lock(mutex_);
    if (!must_read_again_) batch_.end = std::move(result);
    return !must_read_again_;
  }

  OutputReader::State state() const {
    const MutexLock lock(mutex_);
    return StateLocked();
  }

  OutputReader::Batch Take() {
    const MutexLock lock(mutex_);
    has_room_.notify_one();
    batch_.cursor = cursor_.Encode();
    return std::exchange(batch_, {LogLines(batch_.lines.last_time())});
  }

 private:
  OutputReader::State StateLocked() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (batch_.end || batch_.lines.full()) return OutputReader::State::kFullOrEnded;
    return batch_.lines.empty() ? OutputReader::State::kEmpty : OutputReader::State::kHasLines;
  }

  mutable Mutex mutex_;
  std::condition_variable_any has_room_;
  LogCursor cursor_ ABSL_GUARDED_BY(mutex_);
  OutputReader::Batch batch_ ABSL_GUARDED_BY(mutex_);
  bool must_read_again_ ABSL_GUARDED_BY(mutex_) = false;
};

// Reads one container's log into a buffer, on a thread of its own.
struct OutputPump {
  void operator()(const std::stop_token& stop,
                  const std::function<void(std::monostate)>& notify) const {
    while (!buffer->End(ReadOnce(stop, notify))) continue;
    notify({});
  }

  absl::Status ReadOnce(const std::stop_token& stop,
                        const std::function<void(std::monostate)>& notify) const {
    // The engine's version is known once it has answered.
    std::optional<LogRecordDecoder> decoder;
    absl::Time now;
    const auto put = [&](const LogRecord& record) {
      if (buffer->Put(record, now)) notify({});
    };
    absl::Status decoding;
    const auto on_bytes = [&](absl::string_view bytes) {
      now = absl::Now();
      if (!decoder) decoder.emplace(has_terminal, engine.drops_long_lines_ends());
      decoding = decoder->Decode(bytes, put);
      return decoding.ok() && buffer->AwaitRoom(stop);
    };
    const absl::Status result = engine.ReadLogs(
        id, {.follow = follow, .timestamps = true, .since = buffer->BeginRead()}, on_bytes, stop);
    RETURN_IF_ERROR(decoding);
    return result.ok() && decoder ? decoder->Finish(put) : result;
  }

  DockerClient& engine;
  std::string id;
  bool has_terminal;
  bool follow;
  std::shared_ptr<OutputBuffer> buffer;
};

class DockerOutputReader final : public OutputReader {
 public:
  DockerOutputReader(WorkerPool& workers, const OutputPump& pump, std::function<void()> on_ready)
      : buffer_(pump.buffer), background_(workers) {
    background_.RunStreaming<std::monostate>(
        pump, [on_ready = std::move(on_ready)](std::monostate) { on_ready(); });
  }

  State state() const override { return buffer_->state(); }
  Batch Take() override { return buffer_->Take(); }

 private:
  const std::shared_ptr<OutputBuffer> buffer_;
  BackgroundWork background_;
};

}  // namespace

std::unique_ptr<OutputReader> ReadContainerOutput(WorkerPool& workers, DockerClient& engine,
                                                  const std::string& id, bool has_terminal,
                                                  const OutputRequest& request,
                                                  std::function<void()> on_ready) {
  const OutputPump pump{engine, id, has_terminal, request.follow,
                        std::make_shared<OutputBuffer>(request)};
  return std::make_unique<DockerOutputReader>(workers, pump, std::move(on_ready));
}

std::string ReadLastOutput(DockerClient& engine, const std::string& id, bool has_terminal,
                           int64_t since, const std::stop_token& stop) {
  LogDecoder decoder(has_terminal);
  std::vector<OutputChunk> chunks;
  size_t size = 0;
  const auto on_bytes = [&](absl::string_view bytes) {
    decoder.Decode(bytes, chunks);
    return (size += bytes.size()) <= kMaxLastOutputBytes;
  };
  const LogsQuery request{.tail_lines = kLastOutputLines, .since = since};
  if (!engine.ReadLogs(id, request, on_bytes, stop, kLastOutputTimeout).ok()) return "";
  // The engine reads the two streams separately, so it can store lines that were printed together
  // in either order. An error is likelier to be on standard error, so that goes last.
  std::string output;
  std::string errors;
  for (const OutputChunk& chunk : chunks) (chunk.is_stderr ? errors : output) += chunk.data;
  return output + "\n" + errors;
}

}  // namespace berth::agent
