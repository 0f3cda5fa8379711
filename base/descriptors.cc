#include "base/descriptors.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "base/log.h"
#include "base/waiting.h"

namespace berth {
namespace {

constexpr rlim_t kLargestShare = 1024;
constexpr int64_t kSecondsBetweenWarnings = 60;

}  // namespace

bool MayKeepConnection(int descriptor, ConnectionKind kind) {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return true;
  const rlim_t kept = static_cast<rlim_t>(kind) * std::min(files.rlim_cur / 8, kLargestShare);
  if (static_cast<rlim_t>(descriptor) + kept < files.rlim_cur) return true;

  static std::atomic<int64_t> next_warning_at = 0;
  if (const int64_t now = absl::ToInt64Seconds(SinceBoot()); now >= next_warning_at) {
    next_warning_at = now + kSecondsBetweenWarnings;
    Log(LogLevel::kWarning,
        "new connections are refused, because too few open files are left; raise LimitNOFILE in "
        "the unit, or `ulimit -Hn`",
        {{"limit", files.rlim_cur}});
  }
  return false;
}

}  // namespace berth
