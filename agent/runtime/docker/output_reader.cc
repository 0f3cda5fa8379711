#include "agent/runtime/docker/output_reader.h"

#include <absl/time/clock.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <optional>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "agent/runtime/docker/log_cursor.h"
#include "agent/runtime/docker/log_decoder.h"
#include "base/mutex.h"
#include "base/status.h"
#include "base/waiting.h"

namespace berth::agent {
namespace {

// The report of a failed container waits for its last output, so that is read briefly.
constexpr int32_t kLastOutputLines = 20;
constexpr size_t kMaxLastOutputBytes = size_t{1} << 20;
constexpr absl::Duration kLastOutputTimeout = absl::Seconds(2);

// The least and the most time between two reads of a container that keeps writing.
constexpr absl::Duration kLeastReadPause = absl::Milliseconds(200);
constexpr absl::Duration kLongestReadPause = absl::Seconds(2);
// After a read of this much, the next follows at once, so that it stays ahead of the rotation.
constexpr size_t kFloodBytes = size_t{1} << 20;
// A quiet container's log is read this often, in case the engine has failed to announce a record.
constexpr absl::Duration kQuietReadInterval = absl::Minutes(1);
// The records of standard output and standard error can be this far out of order.
constexpr absl::Duration kStreamSkew = absl::Seconds(2);
// The first pieces of a long line wait this long for the rest.
constexpr absl::Duration kLongLineWait = absl::Seconds(2);

// The buffer between the reading thread and the agent's thread. The reading thread waits while it
// is full, and the output then stays in Docker's files.
class OutputBuffer {
 public:
  explicit OutputBuffer(const OutputRequest& request)
      : cursor_(request.cursor), batch_{LogLines(request.last_time)} {}

  template <typename Use>
  auto WithCursor(Use use) {
    const MutexLock lock(mutex_);
    return std::invoke(use, cursor_);
  }

  // Waits for room, and adds the record if it is new. A stop gives the read up.
  LogCursor::Verdict Put(const LogRecord& record, const std::stop_token& stop,
                         absl::FunctionRef<void()> on_change) {
    MutexLock lock(mutex_);
    const auto has_room = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return StateLocked() != OutputReader::State::kFullOrEnded;
    };
    if (!has_room() && !has_room_.wait(lock, stop, has_room)) return LogCursor::Verdict::kGiveUp;
    const LogCursor::Verdict verdict = cursor_.Judge(record);
    if (verdict == LogCursor::Verdict::kSkip || verdict == LogCursor::Verdict::kGiveUp)
      return verdict;
    const OutputReader::State before = StateLocked();
    const int64_t time = record.time / 1000;
    if (verdict == LogCursor::Verdict::kTakeAfterGap) {
      batch_.has_gap = true;
      batch_.lines.Add({LineKind::kNotice, time,
                        "output is missing here: the container engine rotated its log before it "
                        "could be sent\n"});
    }
    LogLines& lines = batch_.lines;
    lines.AddText(record.is_stderr ? LineKind::kStderr : LineKind::kStdout, time, record.text);
    is_mid_line_ = record.goes_on && lines.text().size() < LogLines::kFullBytes + kMaxLogLineBytes;
    if (is_mid_line_ && !first_held_at_) first_held_at_ = absl::Now();
    const bool has_changed = StateLocked() != before;
    lock.Unlock();
    if (has_changed) on_change();
    return verdict;
  }

  // Returns whether the batch is held back for the rest of a long line. It ends an overdue wait.
  bool AwaitsRestOfLine() {
    const MutexLock lock(mutex_);
    return is_mid_line_ = is_mid_line_ && absl::Now() < *first_held_at_ + kLongLineWait;
  }

  void End(absl::Status result) {
    const MutexLock lock(mutex_);
    batch_.end = std::move(result);
    is_mid_line_ = false;
  }

  OutputReader::State state() const {
    const MutexLock lock(mutex_);
    return StateLocked();
  }

  OutputReader::Batch Take() {
    const MutexLock lock(mutex_);
    if (is_mid_line_) return {};
    first_held_at_.reset();
    has_room_.notify_one();
    batch_.cursor = cursor_.Encode();
    return std::exchange(batch_, {LogLines(batch_.lines.last_time())});
  }

 private:
  OutputReader::State StateLocked() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (is_mid_line_) return OutputReader::State::kEmpty;
    if (batch_.end || batch_.lines.full()) return OutputReader::State::kFullOrEnded;
    return batch_.lines.empty() ? OutputReader::State::kEmpty : OutputReader::State::kHasLines;
  }

  mutable Mutex mutex_;
  std::condition_variable_any has_room_;
  LogCursor cursor_ ABSL_GUARDED_BY(mutex_);
  OutputReader::Batch batch_ ABSL_GUARDED_BY(mutex_);
  bool is_mid_line_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<absl::Time> first_held_at_ ABSL_GUARDED_BY(mutex_);
};

// The start of a read, by both clocks.
struct ReadStart {
  absl::Duration Elapsed() const {
    return absl::FromChrono(std::chrono::steady_clock::now() - steady);
  }
  bool HasClockSteppedBack() const { return absl::Now() < wall + Elapsed() - absl::Seconds(1); }

  absl::Time wall = absl::Now();
  std::chrono::steady_clock::time_point steady = std::chrono::steady_clock::now();
};

// Reads one container's log into a buffer, on a thread of its own. LogCursor says why it polls.
struct OutputPump {
  using Notify = std::function<void(std::monostate)>;

  void operator()(const std::stop_token& stop, const Notify& notify) const {
    const std::stop_callback on_stop(stop,
                                     [source = following]() mutable { source.request_stop(); });
    buffer->End(Pump(stop, [&] { notify({}); }));
    notify({});
  }

  absl::Status Pump(const std::stop_token& stop, absl::FunctionRef<void()> on_change) const {
    bool has_awaited = false;
    for (std::optional<ReadStart> previous;;) {
      const ReadStart start;
      const bool is_last = following.stop_requested();
      size_t new_bytes = 0;
      do {
        RETURN_IF_ERROR(ReadOnce(SinceAfter(previous), stop, on_change, new_bytes));
      } while (!buffer->WithCursor(&LogCursor::EndRead));
      previous = start;
      if (is_last) return absl::OkStatus();
      if (new_bytes >= kFloodBytes) continue;
      const bool awaits_rest = buffer->AwaitsRestOfLine();
      if (buffer->state() != OutputReader::State::kEmpty) on_change();
      // An engine that is slow to answer is asked less often.
      const absl::Duration pause =
          std::clamp(start.Elapsed() * 4, kLeastReadPause, kLongestReadPause);
      // A pause follows each wait for a record, so that false news cannot make this spin.
      has_awaited = new_bytes == 0 && !awaits_rest && !has_awaited;
      const bool goes_on = has_awaited ? AwaitRecord(start) : Sleep(pause, following.get_token());
      if (!goes_on && !awaits_rest) return absl::OkStatus();
    }
  }

  // Without a time, the engine also unpacks a log's compressed files for each read. Returns one,
  // in microseconds, that can hide no record which was written after the start of `read`, or 0.
  int64_t SinceAfter(const std::optional<ReadStart>& read) const {
    if (!read || read->HasClockSteppedBack()) return 0;
    const absl::Time needed = absl::FromUnixNanos(buffer->WithCursor(&LogCursor::OldestNeeded));
    return std::max<int64_t>(absl::ToUnixMicros(std::min(needed, read->wall) - kStreamSkew), 0);
  }

  // Gives each record to `on_record`, until that returns false.
  absl::Status Read(const LogsQuery& query, const std::stop_token& stop, absl::Duration timeout,
                    absl::FunctionRef<bool(const LogRecord&)> on_record) const {
    // The engine's version is known once it has answered.
    std::optional<LogRecordDecoder> decoder;
    bool goes_on = true;
    const auto pass = [&](const LogRecord& record) { goes_on = goes_on && on_record(record); };
    absl::Status decoding;
    const auto on_bytes = [&](absl::string_view bytes) {
      if (!decoder) decoder.emplace(has_terminal, engine.drops_long_lines_ends());
      decoding = decoder->Decode(bytes, pass);
      return decoding.ok() && goes_on;
    };
    const absl::Status result = engine.ReadLogs(id, query, on_bytes, stop, timeout);
    if (stop.stop_requested()) return absl::CancelledError();
    if (!goes_on) return absl::OkStatus();
    RETURN_IF_ERROR(decoding);
    return result.ok() && decoder ? decoder->Finish(pass) : result;
  }

  absl::Status ReadOnce(int64_t since, const std::stop_token& stop,
                        absl::FunctionRef<void()> on_change, size_t& new_bytes) const {
    const std::optional<int32_t> window = buffer->WithCursor(&LogCursor::BeginRead);
    const LogsQuery query{.timestamps = true, .tail_lines = window, .since = since};
    return Read(query, stop, absl::InfiniteDuration(), [&](const LogRecord& record) {
      constexpr size_t kBytesBesideRecord = 32;
      const LogCursor::Verdict verdict = buffer->Put(record, stop, on_change);
      if (verdict == LogCursor::Verdict::kGiveUp) return false;
      if (verdict != LogCursor::Verdict::kSkip)
        new_bytes += record.text.size() + kBytesBesideRecord;
      return true;
    });
  }

  // Follows the log until there is reason to read it. Returns false if the following has ended.
  bool AwaitRecord(const ReadStart& last_read) const {
    bool is_first = true;
    bool has_news = false;
    Read({.follow = true, .timestamps = true, .tail_lines = 1, .since = SinceAfter(last_read)},
         following.get_token(), kQuietReadInterval,
         [&](const LogRecord& record) {
           has_news =
               !std::exchange(is_first, false) ||
               !buffer->WithCursor([&](const auto& cursor) { return cursor.IsAnchor(record); });
           return !has_news;
         })
        .IgnoreError();
    return has_news || last_read.Elapsed() >= kQuietReadInterval / 2;
  }

  DockerClient& engine;
  std::string id;
  bool has_terminal;
  std::shared_ptr<OutputBuffer> buffer;
  std::stop_source following;  // A stop ends the pump after one more read at most.
};

class DockerOutputReader final : public OutputReader {
 public:
  DockerOutputReader(WorkerPool& workers, const OutputPump& pump, std::function<void()> on_ready)
      : buffer_(pump.buffer), following_(pump.following), background_(workers) {
    background_.RunStreaming<std::monostate>(
        pump, [on_ready = std::move(on_ready)](std::monostate) { on_ready(); });
  }

  State state() const override { return buffer_->state(); }
  Batch Take() override { return buffer_->Take(); }
  void StopFollowing() override { following_.request_stop(); }

 private:
  const std::shared_ptr<OutputBuffer> buffer_;
  std::stop_source following_;
  BackgroundWork background_;
};

}  // namespace

std::unique_ptr<OutputReader> ReadContainerOutput(WorkerPool& workers, DockerClient& engine,
                                                  const std::string& id, bool has_terminal,
                                                  const OutputRequest& request,
                                                  std::function<void()> on_ready) {
  OutputPump pump{engine, id, has_terminal, std::make_shared<OutputBuffer>(request)};
  if (!request.follow) pump.following.request_stop();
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
