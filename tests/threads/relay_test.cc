// A follower's way to the leader, with the real switchboard and both ends of a relay.

#include "server/replication/relay.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>

#include "berth/v1/cluster.pb.h"
#include "berth/v1/streams.pb.h"
#include "server/access/authenticator.h"
#include "server/grpc/grpc_server.h"
#include "server/replication/clerk.h"
#include "server/replication/relay_end.h"
#include "server/replication/switchboard.h"

namespace berth {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

template <typename T>
class Mailbox {
 public:
  void Put(T item) {
    const std::lock_guard lock(mutex_);
    items_.push_back(std::move(item));
    changed_.notify_all();
  }

  T Next() {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, std::chrono::minutes(1), [this] { return !items_.empty(); })) {
      throw std::runtime_error("nothing came");
    }
    T item = std::move(items_.front());
    items_.pop_front();
    return item;
  }

  bool empty() {
    const std::lock_guard lock(mutex_);
    return items_.empty();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<T> items_;
};

struct Tray final : Desk {
  bool open() const override { return is_open; }
  void Take(Errand errand) override { errands.Put(std::move(errand)); }
  template <typename Kind>
  Kind Next() {
    return std::get<Kind>(errands.Next());
  }

  std::atomic<bool> is_open = true;
  Mailbox<Errand> errands;
};

struct FollowersClient final : Peer {
  void Send(const google::protobuf::Message& message) override {
    sent.Put(message.SerializeAsString());
  }
  void Close(const absl::Status& status) override { endings.Put(status); }

  Mailbox<std::string> sent;
  Mailbox<absl::Status> endings;
};

// What the leader sends. Nothing ends it.
struct Downlink final : Peer {
  void Send(const google::protobuf::Message& message) override {
    responses.Put(static_cast<const peer::v1::OpenResponse&>(message));
  }
  void Close(const absl::Status& /*status*/) override { responses.Put(std::nullopt); }

  Mailbox<std::optional<peer::v1::OpenResponse>> responses;
};

class Loopback final : public PeerStream {
 public:
  explicit Loopback(std::shared_ptr<Desk> leader)
      : far_end_(std::make_unique<RelayEnd>(downlink_, std::move(leader))) {}

  bool Read(peer::v1::OpenResponse& response) override {
    const std::optional<peer::v1::OpenResponse> next = downlink_->responses.Next();
    if (next) response = *next;
    return next.has_value();
  }
  bool Write(const peer::v1::OpenRequest& request) override {
    EXPECT_LE(request.ByteSizeLong(), GrpcServer::kMaxRequestBytes);
    peer::v1::OpenRequest copy = request;
    far_end_->OnRequest(copy);
    return true;
  }
  void Cut() override { downlink_->Close(absl::CancelledError()); }
  absl::Status Finish() override {
    far_end_ = nullptr;
    return absl::OkStatus();
  }

 private:
  const std::shared_ptr<Downlink> downlink_ = std::make_shared<Downlink>();
  std::unique_ptr<RelayEnd> far_end_;
};

class Forwarding : public ::testing::Test {
 protected:
  CallErrand Ask(const std::string& cluster) {
    auto request = std::make_unique<v1::SummarizeClusterRequest>();
    request->set_cluster(cluster);
    return {FindMethod("SummarizeCluster"), caller_, std::move(request),
            [this](absl::StatusOr<MessagePtr> result) { replies_.Put(std::move(result)); }};
  }

  StreamEvent Event(StreamEvent::Type type) const {
    return {StreamKind::kWatchEvents, type, client_,
            type == StreamEvent::kMessage ? std::make_unique<v1::WatchEventsRequest>() : nullptr,
            caller_};
  }

  static std::string ClusterOf(const CallErrand& call) {
    return static_cast<const v1::SummarizeClusterRequest&>(*call.request).cluster();
  }

  std::shared_ptr<Relay> Link() {
    return std::make_shared<Relay>(std::make_unique<Loopback>(leader_));
  }

  const CallerPtr caller_ = Unverified("Bearer key", "10.0.0.9:1234");
  const std::shared_ptr<FollowersClient> client_ = std::make_shared<FollowersClient>();
  const std::shared_ptr<Tray> leader_ = std::make_shared<Tray>();
  Mailbox<absl::StatusOr<MessagePtr>> replies_;
};

TEST_F(Forwarding, WhatIsHeldGoesToTheNextLeaderInOrder) {
  Switchboard switchboard(absl::Hours(1));
  switchboard.Take(Ask("first"));
  switchboard.Take(Ask("second"));
  EXPECT_FALSE(switchboard.Check().ok());
  switchboard.Connect(leader_);
  EXPECT_TRUE(switchboard.Check().ok());
  EXPECT_EQ(ClusterOf(leader_->Next<CallErrand>()), "first");
  EXPECT_EQ(ClusterOf(leader_->Next<CallErrand>()), "second");
  EXPECT_TRUE(replies_.empty());
}

TEST_F(Forwarding, ALongOutageIsExplained) {
  Switchboard switchboard(absl::Milliseconds(20));
  switchboard.Explain("etcd is away");
  switchboard.Take(Ask("any"));
  const absl::Status refusal = replies_.Next().status();
  EXPECT_TRUE(absl::IsUnavailable(refusal));
  EXPECT_THAT(std::string(refusal.message()),
              StartsWith("this server has no leader: etcd is away"));
}

TEST_F(Forwarding, OnlySoMuchIsHeld) {
  Switchboard switchboard(absl::Hours(1));
  for (size_t held = 0; held < Switchboard::kMaxHeld; ++held) switchboard.Take(Ask("any"));
  EXPECT_TRUE(replies_.empty());
  switchboard.Take(Ask("one more"));
  EXPECT_TRUE(absl::IsResourceExhausted(replies_.Next().status()));
  switchboard.Stop();
  EXPECT_THAT(std::string(replies_.Next().status().message()), HasSubstr("it is stopping"));
}

TEST_F(Forwarding, AStreamNeverMovesToAnotherLeader) {
  Switchboard switchboard(absl::Hours(1));
  switchboard.Connect(leader_);
  switchboard.Take(Event(StreamEvent::kMessage));
  leader_->is_open = false;
  const auto next = std::make_shared<Tray>();
  switchboard.Connect(next);
  switchboard.Take(Event(StreamEvent::kMessage));
  switchboard.Take(Event(StreamEvent::kClosed));
  EXPECT_TRUE(next->errands.empty());
  for (const auto type : {StreamEvent::kMessage, StreamEvent::kMessage, StreamEvent::kClosed}) {
    EXPECT_EQ(leader_->Next<StreamEvent>().type, type);
  }
}

TEST_F(Forwarding, TheLeaderIsToldWhoCalledAndItsReplyComesBackWhole) {
  const auto relay = Link();
  relay->Take(Ask("blue"));
  const auto call = leader_->Next<CallErrand>();
  EXPECT_EQ(ClusterOf(call), "blue");
  EXPECT_EQ(call.caller->kind, Caller::kBearer);
  EXPECT_EQ(call.caller->bearer, "Bearer key");
  EXPECT_EQ(call.caller->address, "10.0.0.9:1234");

  v1::SummarizeClusterResponse summary;
  summary.set_cluster_name("blue");
  summary.add_servers()->set_commit(7);
  call.reply(std::make_unique<v1::SummarizeClusterResponse>(summary));
  EXPECT_EQ(replies_.Next().value()->SerializeAsString(), summary.SerializeAsString());
}

TEST_F(Forwarding, ACallOnALinkThatEndsIsNotSaidToHaveDoneNothing) {
  const auto relay = Link();
  relay->Take(Ask("in hand"));
  relay->Take(Event(StreamEvent::kMessage));
  leader_->Next<CallErrand>();
  leader_->Next<StreamEvent>();
  relay->Close();

  EXPECT_THAT(std::string(replies_.Next().status().message()), HasSubstr("may or may not"));
  EXPECT_TRUE(absl::IsUnavailable(client_->endings.Next()));
  EXPECT_EQ(leader_->Next<StreamEvent>().type, StreamEvent::kClosed);
  EXPECT_FALSE(relay->open());
  relay->Take(Ask("too late"));
  EXPECT_THAT(std::string(replies_.Next().status().message()),
              StartsWith("this server has no leader"));
}

TEST_F(Forwarding, ALeaderThatStepsDownGetsNoMoreAndStillAnswers) {
  const auto relay = Link();
  relay->Take(Ask("in hand"));
  const auto call = leader_->Next<CallErrand>();
  leader_->is_open = false;
  while (relay->open()) std::this_thread::yield();

  call.reply(std::make_unique<v1::SummarizeClusterResponse>());
  relay->AwaitAnswers(absl::Minutes(1));
  EXPECT_TRUE(replies_.Next().ok());
  EXPECT_FALSE(relay->ended());
}

TEST_F(Forwarding, ALinkCarriesMoreThanItCanHoldAndInMessagesThatFit) {
  const auto relay = Link();
  const std::string large(size_t{3} << 20, 'x');
  for (size_t sent = 0; sent <= Relay::kMaxUnsentBytes; sent += 4 * large.size()) {
    for (int call = 0; call < 4; ++call) relay->Take(Ask(large));
    ASSERT_TRUE(replies_.empty());
    for (int call = 0; call < 4; ++call) leader_->Next<CallErrand>();
  }
}

TEST_F(Forwarding, DnsQueriesLeaveRoomForCalls) {
  Switchboard switchboard(absl::Hours(1));
  size_t dropped = 0;
  for (size_t query = 0; query < Switchboard::kMaxHeld; ++query) {
    switchboard.Take(DnsErrand{"", DnsTransport::kUdp, [&](const std::string&) { ++dropped; }});
  }
  EXPECT_EQ(dropped, Switchboard::kMaxHeld - Switchboard::kMaxHeldForDns);
  switchboard.Take(Ask("any"));
  EXPECT_TRUE(replies_.empty());
}

TEST_F(Forwarding, ABusyClerkHoldsUpNobodyAndRefusesWhatItHasNoRoomFor) {
  std::promise<void> go_on;
  std::optional<Clerk> clerk;
  clerk.emplace("clerk", [this, gate = go_on.get_future().share()](Errand errand) {
    leader_->Take(std::move(errand));
    gate.wait();
  });
  clerk->Take(Ask("slow"));
  leader_->Next<CallErrand>();
  for (size_t call = 0; call <= Clerk::kMaxWaiting; ++call) clerk->Take(Ask("any"));
  EXPECT_TRUE(absl::IsResourceExhausted(replies_.Next().status()));
  go_on.set_value();
  clerk.reset();
  for (size_t call = 0; call < Clerk::kMaxWaiting; ++call) leader_->Next<CallErrand>();
  EXPECT_TRUE(replies_.empty());
}

TEST_F(Forwarding, ARequestThatWouldBreakTheLinkIsRefusedAlone) {
  const auto relay = Link();
  relay->Take(Ask(std::string(size_t{4} << 20, 'x')));
  EXPECT_TRUE(absl::IsInvalidArgument(replies_.Next().status()));
  relay->Take(Ask("small"));
  EXPECT_EQ(ClusterOf(leader_->Next<CallErrand>()), "small");
}

TEST_F(Forwarding, AClientHasDrainedOnlyOnceItHasAllThatTheLeaderSent) {
  const auto relay = Link();
  relay->Take(Event(StreamEvent::kMessage));
  const PeerPtr watcher = leader_->Next<StreamEvent>().peer;
  relay->Take(Event(StreamEvent::kDrained));
  relay->Take(Ask("after an early report"));
  leader_->Next<CallErrand>();

  for (int message = 0; message < 2; ++message) watcher->Send(v1::WatchEventsResponse());
  for (int message = 0; message < 2; ++message) client_->sent.Next();
  for (int report = 0; report < 2; ++report) relay->Take(Event(StreamEvent::kDrained));
  relay->Take(Event(StreamEvent::kClosed));
  EXPECT_EQ(leader_->Next<StreamEvent>().type, StreamEvent::kDrained);
  EXPECT_EQ(leader_->Next<StreamEvent>().type, StreamEvent::kClosed);
}

}  // namespace
}  // namespace berth
