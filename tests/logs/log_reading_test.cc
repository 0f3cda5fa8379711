
#include <random>

#include "server/logs/group_reader.h"
#include "server/rpc/timestamps.h"
#include "tests/logs/test_log_store.h"

namespace berth {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Messages = std::vector<std::string>;

class LogReading : public LogStoreTest {
 protected:
  // Writes the lines 0 to 9, a second apart, of which the first five are sealed.
  void WriteDigits() {
    for (int digit = 0; digit < 10; ++digit) {
      Write(task, absl::StrCat(digit, "\n"));
      if (digit != 4) continue;
      ASSERT_EQ(store->Maintain(policy, now + LogStore::kSealInterval), absl::OkStatus());
    }
  }

  GroupReader Reader(const CallerPtr& caller = Caller::Anyone()) const {
    return {"group", "arn", 0, caller, now + absl::Minutes(1)};
  }

  // Returns the page as "MESSAGES FORWARD_TOKEN BACKWARD_TOKEN".
  std::string Get(logs::v1::GetLogEventsRequest request, const std::string& token = "") const {
    request.set_log_stream_name(task.name());
    request.set_next_token(token);
    logs::v1::GetLogEventsResponse response;
    EXPECT_EQ(Reader().GetLogEvents(*store, request, response), absl::OkStatus());
    std::string page;
    for (const auto& event : response.events()) page += event.message();
    return absl::StrCat(page, " ", response.next_forward_token(), " ",
                        response.next_backward_token());
  }

  Messages Filter(logs::v1::FilterLogEventsRequest request, const GroupReader& reader) const {
    Messages messages;
    do {
      logs::v1::FilterLogEventsResponse response;
      EXPECT_EQ(reader.FilterLogEvents(*store, request, response), absl::OkStatus());
      for (const auto& event : response.events()) messages.push_back(event.message());
      request.set_next_token(response.next_token());
    } while (!request.next_token().empty());
    return messages;
  }

  Messages Filter(const std::string& pattern) const {
    logs::v1::FilterLogEventsRequest request;
    request.set_filter_pattern(pattern);
    return Filter(request, Reader());
  }

  std::string Grep(const std::string& pattern, std::optional<int> tail = {}) {
    v1::StreamLogsRequest request;
    request.set_grep(pattern);
    if (tail) request.set_tail(*tail);
    return Read(task, request);
  }

  const LogOrigin task = Origin("a");
  const absl::Time start = now;
};

TEST_F(LogReading, TailCountsLinesAcrossBlocksAndAfterTheFilter) {
  WriteDigits();
  EXPECT_EQ(Grep("", 0), "");
  EXPECT_EQ(Grep("", 7), "3\n4\n5\n6\n7\n8\n9\n");
  EXPECT_EQ(Grep("", 70).size(), 20);
  EXPECT_EQ(Grep("[0268]", 3), "2\n6\n8\n");
}

TEST_F(LogReading, SinceIncludesItsTimeAndUntilDoesNot) {
  WriteDigits();
  v1::StreamLogsRequest request;
  SetTime(start + absl::Seconds(3), *request.mutable_since());
  SetTime(start + absl::Seconds(6), *request.mutable_until());
  EXPECT_EQ(Read(task, request), "3\n4\n5\n");
  request.set_tail(1);
  request.set_timestamps(true);
  EXPECT_EQ(Read(task, request), "1970-01-12T13:46:45.000000Z 5\n");
}

TEST_F(LogReading, ResumesAtTheNextLineWhateverTheTail) {
  WriteDigits();
  v1::StreamLogsRequest request;
  request.set_tail(1);
  (*request.mutable_resume())["main"] = "7";
  EXPECT_EQ(Read(task, request), "7\n8\n9\n");
}

TEST_F(LogReading, ContainersAreMergedByTime) {
  const LogOrigin sidecar = Origin("a", "default", "web", "agent");
  for (int digit = 0; digit < 6; ++digit)
    Write(digit % 2 == 0 ? task : sidecar, absl::StrCat(digit, "\n"));
  Seal();
  EXPECT_EQ(Read(task), "0\n1\n2\n3\n4\n5\n");
  EXPECT_EQ(Read(Origin("a", "other")), "");
}

TEST_F(LogReading, APatternSeesEachLineByItself) {
  Write(task, "error one\nan error\nfine\n\nerror\n");
  Write(task, "unended error");
  Write(task, "error on stderr\n", LineKind::kStderr);
  Seal();
  EXPECT_EQ(Grep("^error"), "error one\nerror\nerror on stderr\n");
  EXPECT_EQ(Grep("error$"), "an error\nerror\nunended error\n");
  Write(task, "x\nfine\n\nFINE\n");
  EXPECT_EQ(Grep("\\Afine\\z"), "fine\nfine\n");
  EXPECT_EQ(Grep("(?i)^fine"), "fine\nfine\nFINE\n");
  EXPECT_EQ(Grep("^$"), "\n\n");
  EXPECT_EQ(Grep("x[^y]fine"), "");
  EXPECT_THAT(LineFilter::FromRegex("grep", "a(").status().message(),
              HasSubstr("\"a(\" is not a regular"));
}

TEST_F(LogReading, HugeAndBinaryLinesAreSplitOrEscapedAndNeverLost) {
  const std::string huge = std::string(kMaxLogLineBytes + 5, 'x') + "\n";
  const std::string binary("\xff\0\t\xc3\xa9\n", 6);
  Write(task, huge + binary);
  EXPECT_EQ(Read(task), huge + binary);
  EXPECT_THAT(Filter(""), ElementsAre(std::string(kMaxLogLineBytes, 'x'), "xxxxx",
                                      std::string("\\xff\0\t\xc3\xa9", 8)));
}

TEST_F(LogReading, SaysWhatTheStoreLacksOfAStoppedTask) {
  Write(task, "one\n");
  const TaskOutlook stopped{.is_known = true, .started = {"main"}};
  EXPECT_THAT(Read(task, {}, stopped), HasSubstr("one\n<the host has not sent the end"));
  ASSERT_TRUE(Send(task, 1, {}, /*end=*/true).ok());
  EXPECT_EQ(Read(task, {}, stopped), "one\n");
}

TEST_F(LogReading, GetLogEventsPagesBothWaysAndEndsWithTheSameToken) {
  WriteDigits();
  logs::v1::GetLogEventsRequest request;
  request.set_limit(4);
  EXPECT_EQ(Get(request), "6789 f/10 b/6");
  EXPECT_EQ(Get(request, "b/6"), "2345 f/6 b/2");
  EXPECT_EQ(Get(request, "b/2"), "01 f/2 b/0");
  EXPECT_EQ(Get(request, "b/0"), " f/0 b/0");
  request.set_start_from_head(true);
  EXPECT_EQ(Get(request), "0123 f/4 b/0");
  EXPECT_EQ(Get(request, "f/8"), "89 f/10 b/8");
  EXPECT_EQ(Get(request, "f/10"), " f/10 b/10");
  request.set_start_time(absl::ToUnixMillis(start + absl::Seconds(4)));
  request.set_end_time(absl::ToUnixMillis(start + absl::Seconds(6)));
  EXPECT_EQ(Get(request), "45 f/6 b/4");
  EXPECT_EQ(Get(request, "f/6"), " f/6 b/6");
}

TEST_F(LogReading, APageHoldsAMebibyteAtMost) {
  for (int line = 0; line < 12; ++line) Write(task, std::string(99'999, 'x') + "\n");
  logs::v1::GetLogEventsRequest request;
  request.set_start_from_head(true);
  EXPECT_THAT(Get(request), testing::EndsWith(" f/10 b/0"));
  EXPECT_EQ(Filter("").size(), 12);
}

TEST_F(LogReading, FilterPatternsAreCloudWatchs) {
  Write(task, "ERROR disk full\nWARN disk slow\nERROR 404 (a.b)\nok\n");
  EXPECT_THAT(Filter("ERROR disk"), ElementsAre("ERROR disk full"));
  EXPECT_THAT(Filter("?WARN ?ok"), ElementsAre("WARN disk slow", "ok"));
  EXPECT_THAT(Filter("ERROR -full"), ElementsAre("ERROR 404 (a.b)"));
  EXPECT_THAT(Filter("\"404 (a.b)\""), ElementsAre("ERROR 404 (a.b)"));
  EXPECT_THAT(Filter("%^[A-Z]{4} %"), ElementsAre("WARN disk slow"));
  EXPECT_THAT(Filter("error"), ElementsAre());
  for (const char* pattern : {"{ $.level = 1 }", "[ip, user]", "\"open", "%(%", "a -"})
    EXPECT_FALSE(LineFilter::FromTerms("filterPattern", pattern).ok()) << pattern;
}

TEST_F(LogReading, ASearchGivesEveryStreamsLinesOnceInOrderWithAnyPageSize) {
  std::minstd_rand random(1);
  std::vector<std::tuple<absl::Time, std::string, int>> written;
  for (int chunk = 0; chunk < 120; ++chunk) {
    const LogOrigin origin = Origin(absl::StrCat("t", random() % 4));
    const int line = 3 * chunk;
    for (int each = 0; each < 3; ++each) written.emplace_back(now, origin.task_id(), line + each);
    Write(origin, absl::StrCat(line, "\n", line + 1, "\n", line + 2, "\n"));
    if (random() % 2 == 0) now -= absl::Seconds(1);
    if (chunk % 50 == 49) Seal();
  }
  std::ranges::sort(written);
  Messages expected;
  for (const auto& [time, task_id, line] : written) expected.push_back(absl::StrCat(line));
  for (const int limit : {1, 2, 7, 10'000}) {
    logs::v1::FilterLogEventsRequest request;
    request.set_limit(limit);
    EXPECT_EQ(Filter(request, Reader()), expected) << limit;
  }
}

TEST_F(LogReading, ASearchOfSeveralLiveStreamsHoldsBackTheLastSecond) {
  Write(task, "settled\n");
  Write(Origin("b"), "fresh\n");
  GroupReader reader = Reader();
  reader.now = now - absl::Milliseconds(500);
  EXPECT_THAT(Filter({}, reader), ElementsAre("settled"));
  reader.now = now;
  EXPECT_THAT(Filter({}, reader), ElementsAre("settled", "fresh"));
}

TEST_F(LogReading, AConfinedKeySeesOnlyItsClustersStreams) {
  Write(task, "theirs\n");
  Write(Origin("b", "ours"), "ours\n");
  const GroupReader reader = Reader(std::make_shared<Caller>(Caller{.clusters = {"ours"}}));
  EXPECT_THAT(Filter({}, reader), ElementsAre("ours"));
  logs::v1::GetLogEventsRequest request;
  request.set_log_stream_name(task.name());
  logs::v1::GetLogEventsResponse events;
  EXPECT_TRUE(absl::IsNotFound(reader.GetLogEvents(*store, request, events)));
  logs::v1::DescribeLogStreamsResponse streams;
  ASSERT_EQ(reader.DescribeLogStreams(*store, {}, streams), absl::OkStatus());
  ASSERT_EQ(streams.log_streams_size(), 1);
  EXPECT_EQ(streams.log_streams(0).log_stream_name(), "web/main/b");
}

TEST_F(LogReading, StreamsArePagedByNameOrByTheirLastEvent) {
  for (const char* name : {"b", "c", "a"}) Write(Origin(name), "x\n");
  const auto list = [&](const std::string& order, bool descending) {
    logs::v1::DescribeLogStreamsRequest request;
    request.set_order_by(order);
    request.set_descending(descending);
    request.set_limit(2);
    std::string names;
    do {
      logs::v1::DescribeLogStreamsResponse response;
      EXPECT_EQ(Reader().DescribeLogStreams(*store, request, response), absl::OkStatus());
      for (const auto& stream : response.log_streams()) names += stream.log_stream_name().back();
      request.set_next_token(response.next_token());
    } while (!request.next_token().empty());
    return names;
  };
  EXPECT_EQ(list("", false), "abc");
  EXPECT_EQ(list("LogStreamName", true), "cba");
  EXPECT_EQ(list("LastEventTime", false), "bca");
  EXPECT_EQ(list("LastEventTime", true), "acb");
}

}  // namespace
}  // namespace berth
