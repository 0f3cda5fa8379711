#pragma once

#include <functional>
#include <stop_token>

namespace berth::cli {

// After the first call, SIGINT and SIGTERM stop the returned token and do not end the process. A
// second signal of the same kind does end it.
std::stop_token StopOnSignal();

// From this call on, SIGUSR1 does not end the process. Any thread may call the returned function,
// which says whether that signal has come since it was last asked.
std::function<bool()> WatchUserSignal();

// Makes a write to a closed socket an error, rather than the end of the process.
void SurviveBrokenPipes();

}  // namespace berth::cli
