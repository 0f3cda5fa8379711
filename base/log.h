#pragma once

#include <initializer_list>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

// Any thread may write structured logs, which go to standard error as one line each. The message is
// a constant. Everything that varies goes in a field, which is escaped.
namespace berth {

enum class LogLevel { kDebug, kInfo, kWarning, kError };
enum class LogFormat { kLogfmt, kJson };

struct LogField {
  LogField(absl::string_view key, const absl::AlphaNum& value) : key(key), value(value.Piece()) {}

  absl::string_view key;
  std::string value;
};

// Call before other threads log. The default is kInfo in logfmt.
void ConfigureLog(LogLevel lowest, LogFormat format);

void Log(LogLevel level, absl::string_view message, std::initializer_list<LogField> fields = {});

}  // namespace berth
