#include "cli/output/output_formatter.h"

#include <gtest/gtest.h>

namespace berth::cli {
namespace {

// Fails the test unless the text is the same wherever the bytes are cut.
std::string Shown(bool for_terminal, absl::string_view label, absl::string_view bytes) {
  std::string whole;
  for (size_t cut = 0; cut <= bytes.size(); ++cut) {
    OutputFormatter text(for_terminal, label);
    std::string shown = text.Add(bytes.substr(0, cut));
    shown += text.Add(bytes.substr(cut));
    shown += text.Finish();
    if (cut == 0) whole = shown;
    EXPECT_EQ(shown, whole) << "cut at " << cut;
  }
  return whole;
}

TEST(OutputFormatter, GivesAPipeTheBytesThemselves) {
  const std::string bytes("a\0\xff\x1b]0;title\a\r\n", 15);
  EXPECT_EQ(Shown(false, "", bytes), bytes);
}

TEST(OutputFormatter, GivesATerminalTextProgressBarsAndColours) {
  EXPECT_EQ(Shown(true, "", "größe 世界 😀\t10%\r20%\b\b\x1b[K\n"),
            "größe 世界 😀\t10%\r20%\b\b\x1b[K\n");
  EXPECT_EQ(Shown(true, "", "\x1b[1;31mred\x1b[0m\n"), "\x1b[1;31mred\x1b[0m\n");
}

TEST(OutputFormatter, EndsAColourWithItsLine) {
  EXPECT_EQ(Shown(true, "", "\x1b[8ma\nb\x1b[31m"), "\x1b[8ma\x1b[0m\nb\x1b[31m\x1b[0m");
}

TEST(OutputFormatter, EscapesWhatWouldControlATerminal) {
  EXPECT_EQ(Shown(true, "", "\x1b]52;c;eA==\a"), "\\x1b]52;c;eA==\\x07");
  EXPECT_EQ(Shown(true, "", "\x1b[2A\x1b[6n\x1b[>4;2m"), "\\x1b[2A\\x1b[6n\\x1b[>4;2m");
  EXPECT_EQ(Shown(true, "", std::string("\xc2\x9b\xff\0\xe4\xb8", 6)),
            "\\xc2\\x9b\\xff\\x00\\xe4\\xb8");
  EXPECT_EQ(Shown(true, "", "\x1b[1;"), "\\x1b[1;");
  const std::string digits(100, '1');
  EXPECT_EQ(Shown(true, "", "\x1b[" + digits + "m"), "\\x1b[" + digits + "m");
}

TEST(OutputFormatter, StartsEveryLineWithItsLabel) {
  EXPECT_EQ(Shown(false, "web", "a\r\n\r\n\nb"), "[web] a\n[web] \n[web] \n[web] b\n");
  EXPECT_EQ(Shown(true, "web", "\r10%\r[db] ok\b\r\n"), "[web] 10%\n[web] [db] ok\\x08\n");
}

TEST(OutputFormatter, HoldsBackOnlyAnUnfinishedLineOfBoundedLength) {
  OutputFormatter text(false, "a");
  EXPECT_EQ(text.Add("one\ntw"), "[a] one\n");
  const std::string rest(OutputFormatter::kMaxLineBytes - 2, 'o');
  EXPECT_EQ(text.Add(rest + "!"), "[a] tw" + rest + "\n");
  EXPECT_EQ(text.Finish(), "[a] !\n");
}

}  // namespace
}  // namespace berth::cli
