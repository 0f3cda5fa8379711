// A start whose request has timed out counts as failed only once the engine says so.

#include <gtest/gtest.h>

#include <cstddef>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "agent/runtime/docker/start_failures.h"

namespace berth::agent {
namespace {

absl::Status NoAnswer() { return absl::DeadlineExceededError("the engine said nothing"); }

// Returns the verdict on an engine that gives these answers, and expects that it takes them all.
bool VerdictOnStart(const std::vector<absl::StatusOr<bool>>& answers) {
  size_t taken = 0;
  const bool verdict =
      DidStartAfterAll([&] { return answers.at(taken++); }, absl::ZeroDuration(), {});
  EXPECT_EQ(taken, answers.size());
  return verdict;
}

TEST(TimedOutStart, HasNotFailedIfTheContainerRanWhileTheEngineHung) {
  EXPECT_TRUE(VerdictOnStart({NoAnswer(), NoAnswer(), true}));
}

TEST(TimedOutStart, HasNotFailedIfTheEngineCarriesItOutOnItsReturn) {
  EXPECT_TRUE(VerdictOnStart({NoAnswer(), false, true}));
}

TEST(TimedOutStart, HasFailedOnceTheEngineSaysSoTwiceInARow) {
  EXPECT_FALSE(VerdictOnStart({false, NoAnswer(), false, false}));
}

}  // namespace
}  // namespace berth::agent
