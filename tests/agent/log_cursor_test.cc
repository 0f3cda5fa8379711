#include "agent/runtime/docker/log_cursor.h"

#include <gtest/gtest.h>

#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

namespace berth::agent {
namespace {

constexpr int64_t kSecondInNanos = 1'000'000'000;

// Reads `log` as Docker would give it, and returns what is taken. A gap is shown as "<gap>".
std::string ReadFrom(std::string& cursor, std::span<const LogRecord> log) {
  LogCursor reader(cursor);
  const absl::Time now = absl::FromUnixSeconds(1000);
  const int64_t since = reader.BeginRead(now) * 1000;
  std::string taken;
  for (const LogRecord& record : log) {
    if (record.time < since) continue;
    const LogCursor::Verdict verdict = reader.Judge(record, now);
    if (verdict == LogCursor::Verdict::kTakeAfterGap) taken += "<gap>";
    if (verdict != LogCursor::Verdict::kSkip) absl::StrAppend(&taken, record.text);
  }
  cursor = reader.Encode();
  return taken;
}

TEST(LogCursor, GoesOnExactlyWhereverTheLastReadEnded) {
  const int64_t start = 100 * kSecondInNanos;
  // The streams are out of order with each other, some times repeat, and a long line of standard
  // error keeps its first time for a minute.
  const std::vector<LogRecord> log{{false, start + 5, "a\n"},
                                   {true, start + 2, "B\n"},
                                   {false, start + 5, "c\n"},
                                   {true, start + 7, "D"},
                                   {false, start + 60 * kSecondInNanos, "e\n"},
                                   {true, start + 7, "F"},
                                   {true, start + 7, "G\n"},
                                   {false, start + 61 * kSecondInNanos, "h\n"}};
  for (size_t first = 0; first <= log.size(); ++first) {
    for (size_t second = first; second <= log.size(); ++second) {
      std::string cursor;
      std::string taken = ReadFrom(cursor, std::span(log).first(first));
      taken += ReadFrom(cursor, std::span(log).first(second));
      taken += ReadFrom(cursor, log);
      EXPECT_EQ(taken, "a\nB\nc\nDe\nFG\nh\n") << first << " " << second;
    }
  }
}

TEST(LogCursor, SaysSoIfItsLastRecordWasRotatedAway) {
  const std::vector<LogRecord> log{{false, 1, "a\n"}, {false, 2, "b\n"}, {false, 3, "c\n"}};
  std::string cursor;
  ReadFrom(cursor, std::span(log).first(1));
  EXPECT_EQ(ReadFrom(cursor, std::span(log).last(1)), "<gap>c\n");
}

TEST(LogCursor, LosesNothingWhenTheClockStepsBack) {
  const std::vector<LogRecord> log{{false, 50, "a\n"}, {false, 20, "b\n"}};
  std::string cursor;
  ReadFrom(cursor, std::span(log).first(1));
  EXPECT_EQ(ReadFrom(cursor, log), "b\n");
}

TEST(LogCursor, ReadsAgainOnlyAfterAJumpThatItWasTooSlowToSee) {
  const auto verdict_if_read_at = [](int64_t seconds) {
    LogCursor cursor("");
    cursor.BeginRead(absl::FromUnixSeconds(10));
    cursor.Judge({false, 11 * kSecondInNanos, "a\n"}, absl::FromUnixSeconds(seconds));
    return cursor.Judge({false, 20 * kSecondInNanos, "b\n"}, absl::FromUnixSeconds(30));
  };
  EXPECT_EQ(verdict_if_read_at(12), LogCursor::Verdict::kTake);
  EXPECT_EQ(verdict_if_read_at(25), LogCursor::Verdict::kReadAgain);
}

std::string RecordsIn(bool has_terminal, const std::string& stream, size_t piece) {
  LogRecordDecoder decoder(has_terminal);
  std::string records;
  const auto add = [&](const LogRecord& record) {
    absl::StrAppend(&records, record.is_stderr ? "err " : "out ", record.time, " ",
                    record.text.size(), ";");
  };
  for (size_t at = 0; at < stream.size(); at += piece)
    EXPECT_EQ(decoder.Decode(stream.substr(at, piece), add), absl::OkStatus());
  EXPECT_EQ(decoder.Finish(add), absl::OkStatus());
  return records;
}

TEST(LogRecordDecoder, GivesTheSameWhereverTheStreamIsCut) {
  using std::string_literals::operator""s;
  const std::string time = "1970-01-01T00:00:00.000000007Z ";
  for (const size_t piece : {1, 2, 7, 33, 100'000}) {
    EXPECT_EQ(
        RecordsIn(false, "\1\0\0\0\0\0\0\41"s + time + "a\n\2\0\0\0\0\0\0\40"s + time + "b", piece),
        "out 7 2;err 7 1;");
    EXPECT_EQ(RecordsIn(true,
                        absl::StrCat(time, "a b\r\n", time, std::string(16384, 'x'), time, "\n",
                                     time, "end"),
                        piece),
              "out 7 5;out 7 16384;out 7 1;out 7 3;");
  }
}

TEST(LogRecordDecoder, GivesALongLineTheNewlineThatAnOldEngineDrops) {
  using std::string_literals::operator""s;
  const std::string time = "1970-01-01T00:00:00.000000007Z ";
  const std::string full = "\1\0\0\0\0\0\100\37"s + time + std::string(16384, 'x');
  std::string text;
  const auto add = [&](const LogRecord& record) { absl::StrAppend(&text, record.text); };
  EXPECT_EQ(
      LogRecordDecoder(false, /*ends_long_lines=*/true)
          .Decode(full + "\1\0\0\0\0\0\0\37"s + time + "\1\0\0\0\0\0\0\40"s + time + "y", add),
      absl::OkStatus());
  EXPECT_EQ(text, std::string(16384, 'x') + "\ny");
}

TEST(LogRecordDecoder, FailsWithTheEnginesOwnError) {
  using std::string_literals::operator""s;
  EXPECT_EQ(LogRecordDecoder(false).Decode("\3\0\0\0\0\0\0\11Error bad"s, [](const LogRecord&) {}),
            absl::UnknownError("Error bad"));
}

}  // namespace
}  // namespace berth::agent
