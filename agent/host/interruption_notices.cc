#include "agent/host/interruption_notices.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"

namespace berth::agent {
namespace {

constexpr char kFileName[] = "interruption";
constexpr absl::Duration kNoticeTimeout = absl::Seconds(5);
constexpr absl::Duration kCheckInterval = absl::Milliseconds(20);

}  // namespace

absl::Status SendInterruptionNotice(const std::filesystem::path& state_dir, absl::Time time) {
  const absl::Status nobody = absl::UnavailableError(
      absl::StrCat("no agent is running on ", Quote(state_dir.string()),
                   "; give the --state-dir that it was given, as the user that it runs as"));
  if (access((state_dir / "lock").c_str(), F_OK) != 0) return nobody;
  const std::filesystem::path file = state_dir / kFileName;
  RETURN_IF_ERROR(WriteFile(file, absl::FormatTime(time, absl::UTCTimeZone())));
  for (absl::Duration waited; access(file.c_str(), F_OK) == 0; waited += kCheckInterval) {
    if (waited >= kNoticeTimeout && unlink(file.c_str()) == 0) return nobody;
    absl::SleepFor(kCheckInterval);
  }
  return absl::OkStatus();
}

std::optional<absl::Time> TakeInterruptionNotice(const std::filesystem::path& state_dir) {
  const std::filesystem::path file = state_dir / kFileName;
  const absl::StatusOr<std::string> text = ReadFile(file);
  if (!text.ok() || unlink(file.c_str()) != 0) return std::nullopt;
  if (absl::Time time; absl::ParseTime(absl::RFC3339_full, *text, &time, nullptr)) return time;
  Log(LogLevel::kWarning, "ignoring an interruption notice that is not an RFC 3339 time",
      {{"notice", Quote(*text)}});
  return std::nullopt;
}

}  // namespace berth::agent
