#include "server/rpc/steps.h"

#include <algorithm>
#include <utility>

namespace berth {
namespace {

// After this many loads in a row, or one that fails, a step reads from the disk by itself. So it
// ends even if the cache keeps losing its rows, and it meets a damaged file's own error.
constexpr int kMaxLoads = 32;

// A scan is first read ahead by a few rows, and by twice as many each time that they are too few.
constexpr size_t kFirstRowsAhead = 128;
constexpr int kMaxDoublings = 4;

}  // namespace

Steps::Progress Steps::Run(absl::FunctionRef<Progress()> step, MissedReads* missed) {
  history_.ReadOnlyCached(loader_ == nullptr ? nullptr : missed);
  const Progress progress = step();
  history_.ReadOnlyCached(nullptr);
  return progress;
}

void Steps::Start(size_t flow, absl::FunctionRef<Progress()> first,
                  absl::FunctionRef<Step()> rest) {
  MissedReads missed;
  if (Run(first, &missed) == kMore) Continue({flow, rest()}, std::move(missed));
}

void Steps::RunNext() {
  if (ready_.empty()) return;
  Work work = ready_.Pop();
  MissedReads missed;
  if (Run([&] { return work.step(); }, work.loads < kMaxLoads ? &missed : nullptr) == kMore)
    Continue(std::move(work), std::move(missed));
}

void Steps::Continue(Work work, MissedReads missed) {
  if (missed.empty()) return Add(work.flow, std::move(work.step));
  for (MissedRead& read : missed)
    read.rows = kFirstRowsAhead << std::min(work.loads, kMaxDoublings);
  ++loading_;
  loader_->Load(std::move(missed), [this, work = std::move(work)](bool loaded) mutable {
    --loading_;
    work.loads = loaded ? work.loads + 1 : kMaxLoads;
    const size_t flow = work.flow;
    ready_.Push(flow, std::move(work));
  });
}

}  // namespace berth
