#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace berth {
namespace {

spdlog::level::level_enum ToSpdlog(LogLevel level) {
  switch (level) {
    case LogLevel::kDebug:
      return spdlog::level::debug;
    case LogLevel::kInfo:
      return spdlog::level::info;
    case LogLevel::kWarning:
      return spdlog::level::warn;
    case LogLevel::kError:
      break;
  }
  return spdlog::level::err;
}

struct Output {
  Output() { Use(LogFormat::kLogfmt); }

  void Use(LogFormat new_format) {
    format = new_format;
    logger.set_pattern(format == LogFormat::kJson
                           ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})"
                           : "time=%Y-%m-%dT%H:%M:%S.%eZ level=%l %v",
                       spdlog::pattern_time_type::utc);
  }

  spdlog::logger logger{"berth", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  LogFormat format = LogFormat::kLogfmt;
};

// The output is never destroyed, because threads may log while the process exits.
Output& GlobalOutput() {
  static auto* output = new Output;
  return *output;
}

void AppendField(LogFormat format, absl::string_view key, absl::string_view value,
                 std::string& line) {
  const std::string text = absl::StrReplaceAll(Printable(value), {{"\\", "\\\\"}, {"\"", "\\\""}});
  if (format == LogFormat::kJson) {
    absl::StrAppend(&line, line.empty() ? "" : ",", "\"", key, "\":\"", text, "\"");
    return;
  }
  const char* quote = text.empty() || text.find_first_of(" =\\") != std::string::npos ? "\"" : "";
  absl::StrAppend(&line, line.empty() ? "" : " ", key, "=", quote, text, quote);
}

}  // namespace

void ConfigureLog(LogLevel lowest, LogFormat format) {
  GlobalOutput().logger.set_level(ToSpdlog(lowest));
  GlobalOutput().Use(format);
}

void Log(LogLevel level, absl::string_view message, std::initializer_list<LogField> fields) {
  Output& output = GlobalOutput();
  if (!output.logger.should_log(ToSpdlog(level))) return;
  std::string line;
  AppendField(output.format, "msg", message, line);
  for (const LogField& field : fields) AppendField(output.format, field.key, field.value, line);
  output.logger.log(ToSpdlog(level), spdlog::string_view_t(line));
}

}  // namespace berth
