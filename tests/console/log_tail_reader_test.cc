#include "server/wires/console/log_tail_reader.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace berth {
namespace {

class LogReadsTest : public testing::Test, public StreamEndpoint {
 protected:
  void Deliver(StreamEvent event) override { events_.push_back(std::move(event)); }

  void Start(absl::Duration after = {}, const v1::StreamLogsRequest& request = {}) {
    reads_.Start(nullptr, request, absl::UnixEpoch() + after,
                 [this](auto chunks) { answers_.push_back(std::move(chunks)); });
  }

  void Send(const std::string& data) {
    v1::StreamLogsResponse chunk;
    chunk.set_data(data);
    peer()->Send(chunk);
  }

  StreamPeerPtr peer() const { return events_.front().peer; }
  int64_t Count(StreamEvent::Type type) const {
    return std::ranges::count(events_, type, &StreamEvent::type);
  }

  std::vector<StreamEvent> events_;
  std::vector<absl::StatusOr<LogTailReader::Chunks>> answers_;
  const StreamMethod method_{};
  LogTailReader reads_{method_, *this};
};

TEST_F(LogReadsTest, NeverFollowsAndAsksForABoundedTail) {
  v1::StreamLogsRequest request;
  request.set_follow(true);
  request.set_tail(1'000'000);
  Start({}, request);
  const auto& asked = static_cast<const v1::StreamLogsRequest&>(*events_.front().message);
  EXPECT_FALSE(asked.follow());
  EXPECT_EQ(asked.tail(), LogTailReader::kMaxTailLines);
}

TEST_F(LogReadsTest, KeepsTheEndOfTheOutput) {
  Start();
  for (const char letter : {'a', 'b', 'c'}) Send(std::string(100'000, letter));
  EXPECT_EQ(Count(StreamEvent::kDrained), 3);
  peer()->Close(absl::OkStatus());
  ASSERT_EQ(answers_.size(), 1);
  ASSERT_EQ(answers_[0]->size(), 3);
  EXPECT_EQ(answers_[0]->at(0).notice(), "Earlier output is left out.");
  EXPECT_EQ(answers_[0]->at(1).data()[0], 'b');
  EXPECT_EQ(Count(StreamEvent::kClosed), 1);
}

TEST_F(LogReadsTest, GivesUpOnOutputWithoutEnd) {
  Start();
  for (int chunk = 0; chunk < 100; ++chunk) Send(std::string(100'000, 'x'));
  peer()->Close(absl::CancelledError(""));
  ASSERT_EQ(answers_.size(), 1);
  EXPECT_NE(answers_[0]->back().notice(), "");
  EXPECT_EQ(Count(StreamEvent::kClosed), 1);
}

TEST_F(LogReadsTest, RefusesTooManyUntilSilentOnesHaveExpired) {
  for (size_t read = 0; read <= LogTailReader::kMaxOpenReads; ++read) Start();
  ASSERT_EQ(answers_.size(), 1);
  EXPECT_TRUE(absl::IsResourceExhausted(answers_[0].status()));

  Start(LogTailReader::kTimeout);
  EXPECT_EQ(answers_.size(), 1 + LogTailReader::kMaxOpenReads);
  EXPECT_TRUE(absl::IsUnavailable(answers_.back().status()));
  EXPECT_EQ(events_.back().type, StreamEvent::kMessage);
}

}  // namespace
}  // namespace berth
