#include "agent/core/tail_readers.h"

#include <algorithm>
#include <array>
#include <deque>
#include <iterator>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace berth::agent {
namespace {

// The bytes that a piece takes in a message in addition to its data.
constexpr size_t kPieceOverheadBytes = 10;
// A piece smaller than this is merged with the next. Otherwise the amount that is kept would depend
// on how the output was split when it arrived.
constexpr size_t kSmallPieceBytes = 4096;
constexpr int32_t kFirstLines = 128;
constexpr int32_t kLinesGrowth = 16;
// Docker copies stdout and stderr separately, so a program's last error can be logged before a few
// pipe buffers of output that was written earlier. The reader goes back this far to find it.
constexpr size_t kLookBackBytes = size_t{256} * 1024;
constexpr int32_t kLookBackLines = 32768;
// Docker counts more lines than there are newlines: one for each 16 KiB of a long line, and one for
// the unfinished last line of a run. This is the allowance for those.
constexpr int32_t kMaxUnendedLines = 32;

// Keeps the last pieces of a container's output, within a size. When it is full it trims the larger
// of stdout and stderr, so that a flood on one does not push out the end of the other.
class TailBuffer {
 public:
  explicit TailBuffer(size_t max_bytes) : max_bytes_(max_bytes) {}

  void Add(OutputReader::Chunk chunk) {
    lines_seen_ += std::ranges::count(chunk.data, '\n');
    bytes_seen_ += chunk.data.size();
    Stream& stream = streams_[chunk.is_stderr ? 1 : 0];
    stream.bytes += chunk.data.size();
    if (!stream.pieces.empty() && stream.pieces.back().number == last_number_ &&
        stream.pieces.back().chunk.data.size() < kSmallPieceBytes) {
      stream.pieces.back().chunk.data += chunk.data;
    } else {
      stream.bytes += kPieceOverheadBytes;
      stream.pieces.push_back({++last_number_, std::move(chunk)});
    }
    while (streams_[0].bytes + streams_[1].bytes > max_bytes_) Shrink();
  }

  void MoveTo(v1::ContainerTail& tail) {
    std::vector<Piece> pieces;
    for (Stream& stream : streams_) {
      if (stream.was_cut && !stream.pieces.empty())
        DropBrokenLine(stream.pieces.front().chunk.data);
      std::ranges::move(stream.pieces, std::back_inserter(pieces));
    }
    std::ranges::sort(pieces, {}, &Piece::number);
    tail.clear_pieces();
    for (Piece& piece : pieces) {
      v1::TailPiece& kept = *tail.add_pieces();
      kept.set_is_stderr(piece.chunk.is_stderr);
      kept.set_data(std::move(piece.chunk.data));
    }
  }

  int64_t lines_seen() const { return lines_seen_; }
  size_t bytes_seen() const { return bytes_seen_; }
  bool overflowed() const { return streams_[0].was_cut || streams_[1].was_cut; }

 private:
  struct Piece {
    int64_t number = 0;
    OutputReader::Chunk chunk;
  };
  struct Stream {
    std::deque<Piece> pieces;
    size_t bytes = 0;
    bool was_cut = false;
  };

  void Shrink() {
    Stream& larger = streams_[streams_[1].bytes > streams_[0].bytes ? 1 : 0];
    std::string& oldest = larger.pieces.front().chunk.data;
    const size_t excess = std::min({streams_[0].bytes + streams_[1].bytes - max_bytes_,
                                    larger.bytes - max_bytes_ / 2, oldest.size()});
    oldest.erase(0, excess);
    larger.bytes -= excess;
    larger.was_cut = true;
    if (!oldest.empty()) return;
    larger.pieces.pop_front();
    larger.bytes -= kPieceOverheadBytes;
  }

  // Drops the partial line at the start, unless it is a large share of the buffer.
  void DropBrokenLine(std::string& oldest) const {
    if (const size_t end = oldest.find('\n'); end < max_bytes_ / 8) oldest.erase(0, end + 1);
  }

  size_t max_bytes_;
  std::array<Stream, 2> streams_;
  int64_t last_number_ = 0;
  int64_t lines_seen_ = 0;
  size_t bytes_seen_ = 0;
};

// Reads the last bytes of one container's output. A runtime can only count back in lines, which can
// have any length, so this asks for a few lines and then for more until they fill the buffer. Each
// pass leaves a valid tail, in case time runs out before the next ends.
class ContainerTailReader {
 public:
  ContainerTailReader(Task& task, int index, size_t max_bytes,
                      const std::function<void()>& on_ready)
      : task_(task), index_(index), max_bytes_(max_bytes), on_ready_(on_ready), buffer_(max_bytes) {
    tail_.set_name(task.spec().container(index).name());
    tail_.set_error(absl::StrCat("the container engine did not give it within ",
                                 ShortDuration(TailReaders::kMaxWait)));
    BeginPass();
  }

  // Returns whether it has finished.
  bool Advance() {
    while (reader_ != nullptr) {
      OutputReader::Batch batch = reader_->Take();
      for (OutputReader::Chunk& chunk : batch.chunks) buffer_.Add(std::move(chunk));
      if (!batch.end) return false;
      reader_ = nullptr;
      EndPass(*batch.end);
    }
    return true;
  }

  v1::ContainerTail& tail() { return tail_; }

 private:
  void BeginPass() {
    buffer_ = TailBuffer(max_bytes_);
    const std::string& id = task_.progress().status().containers(index_).runtime_id();
    reader_ = task_.sandbox().ReadOutput(index_, id, {.tail_lines = lines_}, on_ready_);
  }

  void EndPass(const absl::Status& result) {
    if (!result.ok()) {
      if (tail_.pieces().empty()) tail_.set_error(Excerpt(result.message(), kMaxRuntimeErrorBytes));
      return;
    }
    tail_.clear_error();
    const bool may_be_more = buffer_.lines_seen() + kMaxUnendedLines >= lines_;
    const bool is_far_enough = buffer_.bytes_seen() >= kLookBackBytes || lines_ >= kLookBackLines;
    tail_.set_cut(buffer_.overflowed() || may_be_more);
    buffer_.MoveTo(tail_);
    if (!may_be_more || (buffer_.overflowed() && is_far_enough)) return;
    lines_ *= kLinesGrowth;
    BeginPass();
  }

  Task& task_;
  const int index_;
  const size_t max_bytes_;
  const std::function<void()>& on_ready_;
  int32_t lines_ = kFirstLines;
  TailBuffer buffer_;
  std::unique_ptr<OutputReader> reader_;
  v1::ContainerTail tail_;
};

}  // namespace

struct TailReaders::Reading {
  explicit Reading(Clock& clock) : deadline(clock) {}

  std::deque<ContainerTailReader> containers;
  Timer deadline;
  bool is_late = false;
};

TailReaders::TailReaders(Clock& clock, size_t bytes_per_container, std::function<void()> on_ready)
    : clock_(clock), bytes_per_container_(bytes_per_container), on_ready_(std::move(on_ready)) {}

TailReaders::~TailReaders() = default;

std::optional<v1::TaskTail> TailReaders::Take(Task& task) {
  std::unique_ptr<Reading>& reading = readings_[&task];
  if (reading == nullptr) {
    reading = std::make_unique<Reading>(clock_);
    const int count = task.spec().container_count();
    for (int index = 0; index < count; ++index) {
      if (task.progress().containers(index).started_at() == 0) continue;
      reading->containers.emplace_back(
          task, index, std::min(bytes_per_container_, kMaxTaskBytes / count), on_ready_);
    }
    reading->deadline.Set(kMaxWait, [this, &is_late = reading->is_late] {
      is_late = true;
      on_ready_();
    });
  }
  bool finished = true;
  for (ContainerTailReader& container : reading->containers) finished &= container.Advance();
  if (!finished && !reading->is_late) return std::nullopt;

  v1::TaskTail tail;
  tail.set_task_id(task.spec().id());
  for (ContainerTailReader& container : reading->containers) {
    if (container.tail().pieces().empty() && container.tail().error().empty()) continue;
    *tail.add_containers() = std::move(container.tail());
  }
  Forget(task);
  return tail;
}

void TailReaders::Forget(const Task& task) { readings_.erase(&task); }

}  // namespace berth::agent
