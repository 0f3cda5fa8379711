#include "cli/client/failover.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>

#include "berth/v1/exec.pb.h"
#include "berth/v1/streams.pb.h"
#include "berth/v1/task.pb.h"
#include "protocol/error_cause.h"
#include "server/rpc/endpoint.h"
#include "tests/support/test_engine.h"

namespace berth::cli {
namespace {

using testing::HasSubstr;

CallAttempt Down() { return {absl::UnavailableError("down"), CallAttempt::kNotSent}; }
CallAttempt Leaderless() {
  return {WithErrorCause(absl::UnavailableError("etcd is away"), kNoLeaderCause),
          CallAttempt::kSent};
}
CallAttempt Lost(CallAttempt::Stage stage = CallAttempt::kSent) {
  return {absl::UnavailableError("Socket closed"), stage};
}
CallAttempt Answered(absl::Status status = absl::OkStatus()) {
  return {status, CallAttempt::kSent};
}

// Servers whose names are single letters, and which of them the calls went to.
struct Servers {
  absl::Status Read(std::deque<CallAttempt> script) { return Call(true, std::move(script)); }
  absl::Status Change(std::deque<CallAttempt> script) { return Call(false, std::move(script)); }

  absl::Status Call(bool is_idempotent, std::deque<CallAttempt> script) {
    return CallWithFailover(ring, is_idempotent, [&] {
      tried += ring.current();
      if (script.empty()) return Answered(absl::InternalError("one attempt too many"));
      CallAttempt attempt = script.front();
      script.pop_front();
      return attempt;
    });
  }

  ServerRing ring{{"a", "b", "c"}};
  std::string tried;
};

TEST(Failover, AChangeGoesOnWhileItHasCertainlyDoneNothing) {
  Servers servers;
  EXPECT_TRUE(servers.Change({Down(), Leaderless(), Answered()}).ok());
  EXPECT_TRUE(servers.Change({Answered()}).ok());
  EXPECT_EQ(servers.tried, "abcc");
}

TEST(Failover, AChangeWhoseOutcomeIsUnknownIsNotRepeated) {
  for (const CallAttempt::Stage stage : {CallAttempt::kSent, CallAttempt::kTimedOut}) {
    Servers servers;
    const absl::Status status = servers.Change({Down(), Lost(stage)});
    EXPECT_THAT(std::string(status.message()),
                HasSubstr("the call to b failed (Socket closed). It may have taken effect"));
    EXPECT_EQ(servers.tried, "ab");
    EXPECT_EQ(servers.ring.current(), "c");
  }
}

TEST(Failover, AMessageAloneNeverProvesThatAChangeDidNothing) {
  Servers servers;
  const absl::Status status =
      servers.Change({Answered(absl::UnavailableError("this server has no leader: etcd is away"))});
  EXPECT_THAT(std::string(status.message()), HasSubstr("It may have taken effect"));
  EXPECT_EQ(servers.tried, "a");
}

TEST(Failover, ALostReadComesBackToItsServerIfNoOtherIsLeft) {
  Servers servers;
  EXPECT_TRUE(servers.Read({Lost(), Down(), Down(), Answered()}).ok());
  EXPECT_EQ(servers.tried, "abca");
}

TEST(Failover, AReadIsNotRepeatedForEver) {
  Servers servers;
  EXPECT_EQ(servers.Read(std::deque<CallAttempt>(100, Lost())), Lost().status);
  EXPECT_EQ(servers.tried, "abca");
  EXPECT_EQ(servers.Read({Lost(CallAttempt::kTimedOut)}), Lost().status);
}

TEST(Failover, AStreamThatHasBegunIsLeftToItsCallerToResumeOnTheNextServer) {
  Servers servers;
  EXPECT_EQ(servers.Read({Lost(CallAttempt::kStreaming)}), Lost().status);
  EXPECT_TRUE(servers.Read({Answered()}).ok());
  EXPECT_EQ(servers.tried, "ab");
}

TEST(Failover, AnyOtherErrorIsTheAnswer) {
  Servers servers;
  EXPECT_TRUE(absl::IsNotFound(servers.Read({Answered(absl::NotFoundError(""))})));
  EXPECT_EQ(servers.ring.current(), "a");
}

TEST(Failover, TheErrorIsAServersOwnIfAnyWasReached) {
  Servers servers;
  EXPECT_EQ(servers.Change({Down(), Leaderless(), Down()}), Leaderless().status);
  EXPECT_EQ(servers.Change({Down(), Down(), Down()}).message(),
            "none of the 3 servers can be reached: down; down; down");
}

TEST(Failover, ALoneServerIsTriedOnceAndItsErrorIsUnchanged) {
  Servers servers{.ring = ServerRing({"a"})};
  EXPECT_EQ(servers.Read({Lost()}), Lost().status);
  EXPECT_EQ(servers.Change({Lost()}), Lost().status);
  EXPECT_EQ(servers.Change({Down()}), Down().status);
}

TEST(Failover, OnlyReadsAndRequestsWithATokenMayBeRepeated) {
  // The server audits every change. The only reads that it audits are those of secrets.
  for (const Method& method : AllMethods().methods()) {
    EXPECT_EQ(IsIdempotent(*method.request_prototype),
              !method.rule.audited || method.rule.role == AccessRole::kViewer ||
                  method.descriptor->name() == "GetWebhookSecret")
        << method.descriptor->name();
  }
  EXPECT_TRUE(IsIdempotent(v1::WatchEventsRequest()));
  EXPECT_TRUE(IsIdempotent(v1::StreamLogsRequest()));
  EXPECT_FALSE(IsIdempotent(v1::ExecRequest()));
  v1::RunTaskRequest run;
  run.set_client_token("once");
  EXPECT_TRUE(IsIdempotent(run));
}

}  // namespace
}  // namespace berth::cli
