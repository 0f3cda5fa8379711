#include "agent/core/log_shipper.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/log.h"

namespace berth::agent {
namespace {

constexpr size_t kFullLogBatchBytes = size_t{1} << 20;
constexpr absl::Duration kRefusedBatchPause = absl::Seconds(1);
// One container's flood is read this many chunks at a time, so that the agent's other work goes on.
constexpr int kChunksPerAdvance = 16;

}  // namespace

LogShipper::LogShipper(Clock& clock, std::function<void()> on_work)
    : clock_(clock), on_work_(std::move(on_work)), gather_timer_(clock), retry_timer_(clock) {}

bool LogShipper::Shipment::is_stored() const {
  return std::ranges::all_of(sources, [](const auto& entry) { return entry.second.is_stored(); });
}

void LogShipper::Follow(Task& task) {
  for (int index = 0; index < task.spec().container_count(); ++index) {
    const int64_t started_at = task.progress().containers(index).started_at();
    if (started_at == 0 || !task.sandbox().HasOutput(index)) continue;
    std::unique_ptr<Shipment>& shipment = shipments_[task.spec().id()];
    if (shipment == nullptr) shipment = std::make_unique<Shipment>(Shipment{task, Timer(clock_)});
    shipment->sources.try_emplace(index, clock_, task, index, started_at > created_at_, on_work_);
  }
}

void LogShipper::Forget(const Task& task) {
  const auto forgotten = shipments_.extract(task.spec().id());
  if (forgotten && server_takes_logs_ && task.IsGone() && !forgotten.mapped()->is_stored()) {
    Log(LogLevel::kWarning, "a task was removed before the log store had all of its output",
        {{"task", task.spec().id()}});
  }
}

bool LogShipper::Advance() {
  size_t buffered_bytes = 0;
  for (const auto& [id, shipment] : shipments_) {
    for (const auto& [index, source] : shipment->sources) buffered_bytes += source.buffered_bytes();
  }
  bool begins_gathering = false;
  bool has_released = false;
  for (const auto& [id, shipment] : shipments_) {
    for (auto& [index, source] : shipment->sources)
      begins_gathering |= server_takes_logs_ && Read(source, buffered_bytes);
    AdvanceWait(*shipment);
    const bool delays = DelaysRemoval(shipment->task);
    has_released |= std::exchange(shipment->delayed_removal, delays) && !delays;
  }
  if (begins_gathering) {
    is_gathering_ = true;
    gather_timer_.Set(kGatherTime, [this] {
      is_gathering_ = false;
      on_work_();
    });
  }
  return has_released;
}

bool LogShipper::Read(OutputSource& source, size_t& buffered_bytes) const {
  for (int chunks = 0; chunks < kChunksPerAdvance; ++chunks) {
    const OutputReader::State state = source.Poll();
    // A container that has nothing waiting may always send, so that another's flood cannot starve
    // it.
    const size_t before = source.buffered_bytes();
    if (state == OutputReader::State::kEmpty ||
        (buffered_bytes >= kMaxBufferedBytes && before > 0) ||
        (state == OutputReader::State::kHasLines && is_gathering_)) {
      return false;
    }
    source.Cut();
    buffered_bytes += source.buffered_bytes() - before;
    if (state == OutputReader::State::kHasLines) return true;
  }
  return false;
}

void LogShipper::AdvanceWait(Shipment& shipment) {
  if (shipment.task.phase() != v1::PHASE_STOPPED || shipment.is_stored()) {
    shipment.wait = Shipment::kNotBegun;
    return shipment.wait_timer.Cancel();
  }
  if (shipment.wait != Shipment::kNotBegun) return;
  shipment.wait = Shipment::kReport;
  shipment.wait_timer.Set(kMaxReportWait, [this, &shipment] {
    shipment.wait = Shipment::kRemoval;
    shipment.wait_timer.Set(kMaxRemovalWait, [this, &shipment] {
      shipment.wait = Shipment::kOver;
      on_work_();
    });
    on_work_();
  });
}

// The waits begin again, since the time without a server was no chance to store anything.
void LogShipper::OnWelcome(const v1::Welcome& welcome) {
  server_takes_logs_ = welcome.takes_logs();
  is_in_flight_ = is_refused_ = false;
  retry_timer_.Cancel();
  for (const auto& [id, shipment] : shipments_) {
    shipment->wait = Shipment::kNotBegun;
    for (auto& [index, source] : shipment->sources) source.Doubt();
  }
}

// Containers take turns, a chunk at a time, and the next batch goes on where a full one has ended.
std::optional<v1::LogBatch> LogShipper::TakeBatch() {
  if (is_in_flight_ || !server_takes_logs_ || shipments_.empty()) return std::nullopt;
  std::vector<OutputSource*> sources;
  for (const auto& [id, shipment] : shipments_) {
    for (auto& [index, source] : shipment->sources) sources.emplace_back(&source)->BeginBatch();
  }
  v1::LogBatch batch;
  size_t bytes = 0;
  for (size_t idle = 0; idle < sources.size() && bytes < kFullLogBatchBytes; ++turn_) {
    v1::LogChunk chunk;
    idle = sources[turn_ % sources.size()]->NextForBatch(chunk) ? 0 : idle + 1;
    if (idle == 0) bytes += (*batch.add_chunks() = std::move(chunk)).ByteSizeLong();
  }
  is_in_flight_ = !batch.chunks().empty();
  return is_in_flight_ ? std::optional(std::move(batch)) : std::nullopt;
}

void LogShipper::OnAck(const v1::LogAck& ack) {
  const bool was_refused = std::exchange(is_refused_, !ack.error().empty());
  is_in_flight_ = is_refused_;
  if (is_refused_) {
    if (!was_refused)
      Log(LogLevel::kWarning, "the log store takes no output; it stays on this host meanwhile",
          {{"error", ack.error()}});
    retry_timer_.Set(kRefusedBatchPause, [this] {
      is_in_flight_ = false;
      on_work_();
    });
  }
  for (const v1::LogPosition& position : ack.positions()) {
    const auto shipment = shipments_.find(position.task_id());
    if (shipment == shipments_.end()) continue;
    for (auto& [index, source] : shipment->second->sources) {
      if (source.container() == position.container()) source.OnPosition(position);
    }
  }
  on_work_();
}

bool LogShipper::DelaysReport(const Task& task) const {
  return !is_refused_ && DelaysRemoval(task) &&
         shipments_.at(task.spec().id())->wait <= Shipment::kReport;
}

bool LogShipper::DelaysRemoval(const Task& task) const {
  const auto shipment = shipments_.find(task.spec().id());
  return server_takes_logs_ && shipment != shipments_.end() && !shipment->second->is_stored() &&
         shipment->second->wait != Shipment::kOver;
}

bool LogShipper::HasUnstoredOutput() const {
  return std::ranges::any_of(shipments_, [this](const auto& entry) {
    const Task& task = entry.second->task;
    return task.phase() == v1::PHASE_STOPPED && DelaysRemoval(task) &&
           (task.progress().acknowledged() || !DelaysReport(task));
  });
}

}  // namespace berth::agent
