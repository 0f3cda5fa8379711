#include "agent/core/tail_readers.h"

#include <algorithm>
#include <deque>

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace berth::agent {
namespace {

constexpr size_t kMaxErrorBytes = 500;
// What a piece costs in a message besides its bytes.
constexpr size_t kPieceOverheadBytes = 10;
// One this small takes in the next, or how much is kept would depend on how it arrived.
constexpr size_t kSmallPieceBytes = 4096;
constexpr int32_t kFirstLines = 128;
constexpr int32_t kLinesGrowth = 16;
// Docker also counts as a line each 16 KiB of a long one, and what a run left unfinished.
constexpr int32_t kMaxUnendedLines = 32;

// The last pieces of some output, within a size.
class Window {
 public:
  explicit Window(size_t max_bytes) : max_bytes_(max_bytes) {}

  void Add(OutputReader::Chunk chunk) {
    lines_ += std::ranges::count(chunk.data, '\n');
    bytes_ += chunk.data.size();
    if (!chunks_.empty() && chunks_.back().is_stderr == chunk.is_stderr &&
        chunks_.back().data.size() < kSmallPieceBytes) {
      chunks_.back().data += chunk.data;
    } else {
      bytes_ += kPieceOverheadBytes;
      chunks_.push_back(std::move(chunk));
    }
    while (bytes_ > max_bytes_) {
      overflowed_ = true;
      std::string& oldest = chunks_.front().data;
      const size_t excess = std::min(bytes_ - max_bytes_, oldest.size());
      oldest.erase(0, excess);
      bytes_ -= excess;
      if (!oldest.empty()) continue;
      chunks_.pop_front();
      bytes_ -= kPieceOverheadBytes;
    }
  }

  void MoveTo(v1::ContainerTail& tail) {
    if (overflowed_) DropBrokenLine();
    tail.clear_pieces();
    for (OutputReader::Chunk& chunk : chunks_) {
      v1::TailPiece& piece = *tail.add_pieces();
      piece.set_is_stderr(chunk.is_stderr);
      piece.set_data(std::move(chunk.data));
    }
  }

  int64_t lines() const { return lines_; }
  bool overflowed() const { return overflowed_; }

 private:
  // Unless the line is so long that it is much of what there is.
  void DropBrokenLine() {
    if (chunks_.empty()) return;
    std::string& oldest = chunks_.front().data;
    if (const size_t end = oldest.find('\n'); end < max_bytes_ / 8) oldest.erase(0, end + 1);
  }

  size_t max_bytes_;
  std::deque<OutputReader::Chunk> chunks_;
  size_t bytes_ = 0;
  int64_t lines_ = 0;
  bool overflowed_ = false;
};

// A runtime counts from the end in lines, which can be of any length. So this asks for a few, and
// for more until they fill the window. Each pass leaves a true tail, should time run out.
class ContainerReading {
 public:
  ContainerReading(Task& task, int index, size_t max_bytes, const std::function<void()>& on_ready)
      : task_(task), index_(index), max_bytes_(max_bytes), on_ready_(on_ready), window_(max_bytes) {
    tail_.set_name(task.spec().container(index).name());
    tail_.set_error(absl::StrCat("the container engine did not give it within ",
                                 ShortDuration(TailReaders::kMaxWait)));
    BeginPass();
  }

  // Returns whether it has finished.
  bool Advance() {
    while (reader_ != nullptr) {
      OutputReader::Batch batch = reader_->Take();
      for (OutputReader::Chunk& chunk : batch.chunks) window_.Add(std::move(chunk));
      if (!batch.end) return false;
      reader_ = nullptr;
      EndPass(*batch.end);
    }
    return true;
  }

  v1::ContainerTail& tail() { return tail_; }

 private:
  void BeginPass() {
    window_ = Window(max_bytes_);
    const std::string& id = task_.progress().status().containers(index_).runtime_id();
    reader_ = task_.sandbox().ReadOutput(index_, id, {.tail_lines = lines_}, on_ready_);
  }

  void EndPass(const absl::Status& result) {
    if (!result.ok()) {
      if (tail_.pieces().empty()) tail_.set_error(Excerpt(result.message(), kMaxErrorBytes));
      return;
    }
    tail_.clear_error();
    tail_.set_cut(window_.overflowed() || window_.lines() + kMaxUnendedLines >= lines_);
    window_.MoveTo(tail_);
    if (!tail_.cut() || window_.overflowed()) return;
    lines_ *= kLinesGrowth;
    BeginPass();
  }

  Task& task_;
  const int index_;
  const size_t max_bytes_;
  const std::function<void()>& on_ready_;
  int32_t lines_ = kFirstLines;
  Window window_;
  std::unique_ptr<OutputReader> reader_;
  v1::ContainerTail tail_;
};

}  // namespace

struct TailReaders::Reading {
  explicit Reading(Clock& clock) : deadline(clock) {}

  std::deque<ContainerReading> containers;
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
  for (ContainerReading& container : reading->containers) finished &= container.Advance();
  if (!finished && !reading->is_late) return std::nullopt;

  v1::TaskTail tail;
  tail.set_task_id(task.spec().id());
  for (ContainerReading& container : reading->containers) {
    if (container.tail().pieces().empty() && container.tail().error().empty()) continue;
    *tail.add_containers() = std::move(container.tail());
  }
  Forget(task);
  return tail;
}

void TailReaders::Forget(const Task& task) { readings_.erase(&task); }

}  // namespace berth::agent
