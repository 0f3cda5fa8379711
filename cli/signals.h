#pragma once

#include <functional>
#include <stop_token>

namespace berth::cli {

// From the first call on, SIGINT and SIGTERM request a stop of the returned token instead of ending
// the process. The same signal again does end it.
std::stop_token StopOnSignal();

// From this call on, SIGUSR1 does not end the process. Any thread may call the returned function,
// which says whether that signal has come since it was last asked.
std::function<bool()> WatchUserSignal();

// Makes a write to a closed socket an error, rather than the end of the process.
void SurviveBrokenPipes();

}  // namespace berth::cli
