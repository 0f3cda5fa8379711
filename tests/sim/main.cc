// berth_sim [--trace] [--one-server] FIRST [LAST]: runs the seeds from FIRST to LAST.

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <ctime>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "tests/sim/simulation.h"

namespace berth::sim {
namespace {

constexpr int64_t kProgressInterval = 10'000;

// A crash in Berth is a finding too, so the signal handler prints the seed that reproduces it.
std::array<char, 64> crash_message;

void OnFatalSignal(int signal) {
  const absl::string_view words(crash_message.data());
  if (write(STDERR_FILENO, words.data(), words.size()) < 0) _exit(1);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

int Main(std::vector<absl::string_view> arguments) {
  const bool trace = std::erase(arguments, "--trace") > 0;
  const bool one_server = std::erase(arguments, "--one-server") > 0;
  uint64_t first = 0;
  uint64_t last = 0;
  if (arguments.empty() || arguments.size() > 2 || !absl::SimpleAtoi(arguments.front(), &first) ||
      !absl::SimpleAtoi(arguments.back(), &last) || last < first || last == UINT64_MAX) {
    std::fputs("Usage: berth_sim [--trace] [--one-server] FIRST_SEED [LAST_SEED]\n", stderr);
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  for (const int signal : {SIGABRT, SIGSEGV}) std::signal(signal, OnFatalSignal);
  Options options{.one_server = one_server};
  if (trace) options.trace = [](const std::string& line) { std::puts(line.c_str()); };
  Coverage coverage;
  int64_t seeds = 0;
  int64_t failed = 0;
  int64_t seconds = 0;
  for (options.seed = first; options.seed <= last; ++options.seed) {
    const std::string name = absl::StrCat("seed ", options.seed);
    std::snprintf(crash_message.data(), crash_message.size(), "%s: crashed\n", name.c_str());
    const Result result = Simulate(options);
    coverage.Add(result.coverage);
    seconds += result.seconds;
    failed += result.violation.empty() ? 0 : 1;
    if (!result.violation.empty()) std::printf("%s: %s\n", name.c_str(), result.violation.c_str());
    if (++seeds % kProgressInterval == 0) std::fprintf(stderr, "at %s\n", name.c_str());
  }
  if (!trace) {
    std::printf("%s\n%s, %s failed; %s simulated hours in %.1f CPU-seconds\n",
                coverage.Tables().c_str(), Counted(seeds, "seed").c_str(),
                WithCommas(failed).c_str(), WithCommas(seconds / 3600).c_str(),
                1.0 * std::clock() / CLOCKS_PER_SEC);
    if (failed > 0) std::puts("To replay one: berth_sim --trace SEED");
  }
  return failed > 0 ? 1 : 0;
}

}  // namespace
}  // namespace berth::sim

int main(int argc, char** argv) { return berth::sim::Main({argv + 1, argv + argc}); }
