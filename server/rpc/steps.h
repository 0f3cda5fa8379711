#pragma once

#include <absl/functional/any_invocable.h>
#include <absl/functional/function_ref.h>

#include <cstddef>

#include "server/rpc/fair_queue.h"
#include "storage/cold_reads.h"
#include "storage/overlay.h"

namespace berth {

// Reads the history from the disk, off the engine's thread. See storage/cold_reads.h.
class HistoryLoader {
 public:
  virtual ~HistoryLoader() = default;

  // Does not block. `then` runs in a later turn, and is told whether the rows could be read.
  virtual void Load(MissedReads reads, absl::AnyInvocable<void(bool loaded)> then) = 0;
};

// Work that one turn cannot finish, because it is too much or needs history that is not cached. The
// engine takes one step in each turn, and the flows of work take turns.
class Steps {
 public:
  enum Progress { kDone, kMore };
  // A step reads only what is cached. If a read fails with ColdRead, it must change nothing that
  // depends on that read, and return kMore. It is then run again once the rows are loaded.
  using Step = absl::AnyInvocable<Progress()>;

  // Without a loader, every read waits for the disk.
  Steps(Overlay& history, HistoryLoader* loader) : history_(history), loader_(loader) {}

  // The flow of work that no caller has asked for.
  static constexpr size_t kOwnFlow = 0;

  void Add(size_t flow, Step step) { ready_.Push(flow, {flow, std::move(step)}); }
  // For a handler that only reads, and usually needs just one step. It takes the first at once.
  void AddUnlessDone(size_t flow, Step step) {
    if (step() == kMore) Add(flow, std::move(step));
  }
  // Takes a first step at once. Only if that leaves more to do is `rest` asked for the later steps.
  void Start(size_t flow, absl::FunctionRef<Progress()> first, absl::FunctionRef<Step()> rest);
  void Start(size_t flow, Step step) {
    Start(
        flow, [&] { return step(); }, [&] { return std::move(step); });
  }

  void RunNext();
  Overlay& history() { return history_; }
  bool has_ready() const { return !ready_.empty(); }
  bool empty() const { return ready_.empty() && loading_ == 0; }

 private:
  struct Work {
    size_t flow = kOwnFlow;
    Step step;
    int loads = 0;  // In a row.
  };

  Progress Run(absl::FunctionRef<Progress()> step, MissedReads* missed);
  void Continue(Work work, MissedReads missed);

  Overlay& history_;
  HistoryLoader* const loader_;
  FairQueue<Work> ready_;
  size_t loading_ = 0;
};

}  // namespace berth
