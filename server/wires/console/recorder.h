#pragma once

#include <functional>
#include <memory>
#include <thread>

namespace berth {

struct Call;
class ChartHistory;

// Runs a function on the engine's thread, or drops it if the engine has stopped. Does not block.
using EngineExecutor = std::function<void(std::function<void(Call&)>)>;

// Starts a thread that samples the state into `history` once in each period, until the thread is
// destroyed.
std::jthread RecordHistory(std::shared_ptr<ChartHistory> history, EngineExecutor visit);

}  // namespace berth
