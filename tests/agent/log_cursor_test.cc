#include "agent/runtime/docker/log_cursor.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <deque>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

namespace berth::agent {
namespace {

// Reads `log` as Docker would give it, until `most` records are taken, and returns those. A gap is
// shown as "<gap>". It adds the number of records that it was given to `cost`.
std::string ReadFrom(LogCursor& cursor, std::span<const LogRecord> log, size_t most = SIZE_MAX,
                     size_t* cost = nullptr) {
  std::string taken;
  do {
    const size_t window = std::min<size_t>(cursor.BeginRead().value_or(INT32_MAX), log.size());
    for (const LogRecord& record : log.last(window)) {
      if (cost != nullptr) ++*cost;
      const LogCursor::Verdict verdict = cursor.Judge(record);
      if (verdict == LogCursor::Verdict::kGiveUp) break;
      if (verdict == LogCursor::Verdict::kSkip) continue;
      absl::StrAppend(&taken, verdict == LogCursor::Verdict::kTake ? "" : "<gap>", record.text);
      if (--most == 0) return taken;
    }
  } while (!cursor.EndRead());
  return taken;
}

// The streams are out of order with each other, a long line's pieces share their time and have the
// other stream's records among them, and the clock steps back.
TEST(LogCursor, TakesEachRecordOnceWhereverReadsEndAndRestart) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::deque<std::string> texts;
    std::vector<LogRecord> log;
    std::array<std::optional<int64_t>, 2> long_line_time;
    std::string written;
    std::string taken;
    LogCursor cursor("");
    for (int round = 0; round < 30; ++round) {
      for (size_t count = random() % (round % 5 == 0 ? 200 : 12); count > 0; --count) {
        const size_t stream = random() % 4 == 0 ? 1 : 0;
        const int64_t now = (round < 15 ? 90'000 : 10'000) + 2 * std::ssize(log) + stream * 7;
        const int64_t time = long_line_time[stream].value_or(now);
        const bool goes_on = random() % 10 < (long_line_time[stream] ? 8 : 1);
        long_line_time[stream] = goes_on ? std::optional(time) : std::nullopt;
        written += texts.emplace_back(absl::StrCat(log.size(), goes_on ? "," : "\n"));
        log.push_back({stream == 1, time, texts.back()});
      }
      const bool restarts = random() % 3 == 0;
      taken += ReadFrom(cursor, log, restarts ? 1 + random() % 20 : SIZE_MAX);
      if (restarts) cursor = LogCursor(cursor.Encode());
    }
    ASSERT_EQ(taken + ReadFrom(cursor, log), written) << "seed " << seed;
  }
}

TEST(LogCursor, AReadCostsWhatIsNewAndNotWhatTheLogHas) {
  std::vector<LogRecord> log;
  for (int64_t time = 1; time <= 100'100; ++time) log.push_back({false, time, "\n"});
  LogCursor first("");
  ReadFrom(first, std::span(log).first(100'000));
  LogCursor cursor(first.Encode());
  size_t cost = 0;
  EXPECT_EQ(ReadFrom(cursor, log, SIZE_MAX, &cost), std::string(100, '\n'));
  EXPECT_LT(cost, 400);
}

TEST(LogCursor, SaysSoIfItsLastRecordWasRotatedAway) {
  const std::vector<LogRecord> log{{false, 1, "a\n"}, {false, 2, "b\n"}, {false, 3, "c\n"}};
  LogCursor cursor("");
  ReadFrom(cursor, std::span(log).first(1));
  EXPECT_EQ(ReadFrom(cursor, {}), "");
  EXPECT_EQ(ReadFrom(cursor, std::span(log).first(1)), "");
  EXPECT_EQ(ReadFrom(cursor, std::span(log).last(1)), "<gap>c\n");
  const std::vector<LogRecord> after_a_step_back{{false, 2, "d\n"}};
  EXPECT_EQ(ReadFrom(cursor, after_a_step_back), "<gap>d\n");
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
