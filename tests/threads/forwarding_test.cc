// A follower's way to the leader, with the real router and both ends of a forwarder.

#include "server/ha/forwarder.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>

#include "berth/v1/cluster.pb.h"
#include "berth/v1/streams.pb.h"
#include "protocol/error_cause.h"
#include "server/auth/authenticator.h"
#include "server/ha/forwarding_session.h"
#include "server/ha/request_router.h"
#include "server/ha/worker_queue.h"
#include "server/wires/grpc/grpc_server.h"
#include "tests/support/test_engine.h"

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

struct Tray final : LeaderTarget {
  bool open() const override { return is_open; }
  void Dispatch(RoutedRequest routed) override { requests.Put(std::move(routed)); }
  template <typename Kind>
  Kind Next() {
    return std::get<Kind>(requests.Next());
  }

  std::atomic<bool> is_open = true;
  Mailbox<RoutedRequest> requests;
};

struct FollowersClient final : StreamPeer {
  void Send(const google::protobuf::Message& message) override {
    sent.Put(message.SerializeAsString());
  }
  void Close(const absl::Status& status) override { endings.Put(status); }

  Mailbox<std::string> sent;
  Mailbox<absl::Status> endings;
};

// What the leader sends. Nothing ends it.
struct Downlink final : StreamPeer {
  void Send(const google::protobuf::Message& message) override {
    responses.Put(static_cast<const peer::v1::OpenResponse&>(message));
  }
  void Close(const absl::Status& /*status*/) override { responses.Put(std::nullopt); }

  Mailbox<std::optional<peer::v1::OpenResponse>> responses;
};

class Loopback final : public PeerStream {
 public:
  explicit Loopback(std::shared_ptr<LeaderTarget> leader)
      : far_end_(std::make_unique<ForwardingSession>(AllMethods(), downlink_, std::move(leader))) {}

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
  void Cancel() override { downlink_->Close(absl::CancelledError()); }
  absl::Status Finish() override {
    far_end_ = nullptr;
    return absl::OkStatus();
  }

 private:
  const std::shared_ptr<Downlink> downlink_ = std::make_shared<Downlink>();
  std::unique_ptr<ForwardingSession> far_end_;
};

class Forwarding : public ::testing::Test {
 protected:
  RoutedCall Ask(const std::string& cluster) {
    auto request = std::make_unique<v1::SummarizeClusterRequest>();
    request->set_cluster(cluster);
    return {FindMethod("SummarizeCluster"), caller_, std::move(request),
            [this](absl::StatusOr<MessagePtr> result) { replies_.Put(std::move(result)); }};
  }

  StreamEvent Event(StreamEvent::Type type) const {
    return {FindStream("WatchEvents"), type, client_,
            type == StreamEvent::kMessage ? std::make_unique<v1::WatchEventsRequest>() : nullptr,
            caller_};
  }

  static std::string ClusterOf(const RoutedCall& call) {
    return static_cast<const v1::SummarizeClusterRequest&>(*call.request).cluster();
  }

  std::shared_ptr<Forwarder> Link() {
    return std::make_shared<Forwarder>(std::make_unique<Loopback>(leader_));
  }

  const CallerPtr caller_ = Unverified("Bearer key", "10.0.0.9:1234");
  const std::shared_ptr<FollowersClient> client_ = std::make_shared<FollowersClient>();
  const std::shared_ptr<Tray> leader_ = std::make_shared<Tray>();
  Mailbox<absl::StatusOr<MessagePtr>> replies_;
};

TEST_F(Forwarding, WhatIsHeldGoesToTheNextLeaderInOrder) {
  RequestRouter router(absl::Hours(1));
  router.Dispatch(Ask("first"));
  router.Dispatch(Ask("second"));
  EXPECT_FALSE(router.Check().ok());
  router.Connect(leader_);
  EXPECT_TRUE(router.Check().ok());
  EXPECT_EQ(ClusterOf(leader_->Next<RoutedCall>()), "first");
  EXPECT_EQ(ClusterOf(leader_->Next<RoutedCall>()), "second");
  EXPECT_TRUE(replies_.empty());
}

TEST_F(Forwarding, ALongOutageIsExplained) {
  RequestRouter router(absl::Milliseconds(20));
  router.SetUnavailableReason("etcd is away");
  router.Dispatch(Ask("any"));
  const absl::Status refusal = replies_.Next().status();
  EXPECT_TRUE(absl::IsUnavailable(refusal));
  EXPECT_THAT(std::string(refusal.message()),
              StartsWith("this server has no leader: etcd is away"));
}

TEST_F(Forwarding, OnlySoMuchIsHeld) {
  RequestRouter router(absl::Hours(1));
  for (size_t held = 0; held < RequestRouter::kMaxQueued; ++held) router.Dispatch(Ask("any"));
  EXPECT_TRUE(replies_.empty());
  router.Dispatch(Ask("one more"));
  EXPECT_TRUE(absl::IsResourceExhausted(replies_.Next().status()));
  router.Stop();
  EXPECT_THAT(std::string(replies_.Next().status().message()), HasSubstr("it is stopping"));
}

TEST_F(Forwarding, AStreamNeverMovesToAnotherLeader) {
  RequestRouter router(absl::Hours(1));
  router.Connect(leader_);
  router.Dispatch(Event(StreamEvent::kMessage));
  leader_->is_open = false;
  const auto next = std::make_shared<Tray>();
  router.Connect(next);
  router.Dispatch(Event(StreamEvent::kMessage));
  router.Dispatch(Event(StreamEvent::kClosed));
  EXPECT_TRUE(next->requests.empty());
  for (const auto type : {StreamEvent::kMessage, StreamEvent::kMessage, StreamEvent::kClosed}) {
    EXPECT_EQ(leader_->Next<StreamEvent>().type, type);
  }
}

TEST_F(Forwarding, TheLeaderIsToldWhoCalledAndItsReplyComesBackWhole) {
  const auto forwarder = Link();
  forwarder->Dispatch(Ask("blue"));
  const auto call = leader_->Next<RoutedCall>();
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
  const auto forwarder = Link();
  forwarder->Dispatch(Ask("in hand"));
  forwarder->Dispatch(Event(StreamEvent::kMessage));
  leader_->Next<RoutedCall>();
  leader_->Next<StreamEvent>();
  forwarder->Close();

  const absl::Status lost = replies_.Next().status();
  EXPECT_THAT(std::string(lost.message()), HasSubstr("may or may not"));
  EXPECT_EQ(ErrorCauseName(lost), "");
  EXPECT_TRUE(absl::IsUnavailable(client_->endings.Next()));
  EXPECT_EQ(leader_->Next<StreamEvent>().type, StreamEvent::kClosed);
  EXPECT_FALSE(forwarder->open());
  forwarder->Dispatch(Ask("too late"));
  EXPECT_THAT(std::string(replies_.Next().status().message()),
              StartsWith("this server has no leader"));
}

TEST_F(Forwarding, TheCauseOfTheLeadersErrorReachesTheFollowersClient) {
  const auto forwarder = Link();
  forwarder->Dispatch(Ask("any"));
  leader_->Next<RoutedCall>().reply(NoLeader("the leader has stepped down"));
  EXPECT_TRUE(HasErrorCause(replies_.Next().status(), kNoLeaderCause));
}

TEST_F(Forwarding, ALeaderThatStepsDownGetsNoMoreAndStillAnswers) {
  const auto forwarder = Link();
  forwarder->Dispatch(Ask("in hand"));
  const auto call = leader_->Next<RoutedCall>();
  leader_->is_open = false;
  while (forwarder->open()) std::this_thread::yield();

  call.reply(std::make_unique<v1::SummarizeClusterResponse>());
  forwarder->AwaitAnswers(absl::Minutes(1));
  EXPECT_TRUE(replies_.Next().ok());
  EXPECT_FALSE(forwarder->ended());
}

TEST_F(Forwarding, ALinkCarriesMoreThanItCanHoldAndInMessagesThatFit) {
  const auto forwarder = Link();
  const std::string large(size_t{3} << 20, 'x');
  for (size_t sent = 0; sent <= Forwarder::kMaxUnsentBytes; sent += 4 * large.size()) {
    for (int call = 0; call < 4; ++call) forwarder->Dispatch(Ask(large));
    ASSERT_TRUE(replies_.empty());
    for (int call = 0; call < 4; ++call) leader_->Next<RoutedCall>();
  }
}

TEST_F(Forwarding, DnsQueriesLeaveRoomForCalls) {
  RequestRouter router(absl::Hours(1));
  size_t dropped = 0;
  for (size_t query = 0; query < RequestRouter::kMaxQueued; ++query) {
    router.Dispatch(RoutedDns{"", DnsTransport::kUdp, [&](const std::string&) { ++dropped; }});
  }
  EXPECT_EQ(dropped, RequestRouter::kMaxQueued - RequestRouter::kMaxQueuedForDns);
  router.Dispatch(Ask("any"));
  EXPECT_TRUE(replies_.empty());
}

TEST_F(Forwarding, ABusyWorkerHoldsUpNobodyAndRefusesWhatItHasNoRoomFor) {
  std::promise<void> go_on;
  std::optional<WorkerQueue> worker;
  worker.emplace("worker", [this, gate = go_on.get_future().share()](RoutedRequest routed) {
    leader_->Dispatch(std::move(routed));
    gate.wait();
  });
  worker->Dispatch(Ask("slow"));
  leader_->Next<RoutedCall>();
  for (size_t call = 0; call <= WorkerQueue::kMaxWaiting; ++call) worker->Dispatch(Ask("any"));
  EXPECT_TRUE(absl::IsResourceExhausted(replies_.Next().status()));
  go_on.set_value();
  worker.reset();
  for (size_t call = 0; call < WorkerQueue::kMaxWaiting; ++call) leader_->Next<RoutedCall>();
  EXPECT_TRUE(replies_.empty());
}

TEST_F(Forwarding, ARequestThatWouldBreakTheLinkIsRefusedAlone) {
  const auto forwarder = Link();
  forwarder->Dispatch(Ask(std::string(size_t{4} << 20, 'x')));
  EXPECT_TRUE(absl::IsInvalidArgument(replies_.Next().status()));
  forwarder->Dispatch(Ask("small"));
  EXPECT_EQ(ClusterOf(leader_->Next<RoutedCall>()), "small");
}

TEST_F(Forwarding, AClientHasDrainedOnlyOnceItHasAllThatTheLeaderSent) {
  const auto forwarder = Link();
  forwarder->Dispatch(Event(StreamEvent::kMessage));
  const StreamPeerPtr watcher = leader_->Next<StreamEvent>().peer;
  forwarder->Dispatch(Event(StreamEvent::kDrained));
  forwarder->Dispatch(Ask("after an early report"));
  leader_->Next<RoutedCall>();

  for (int message = 0; message < 2; ++message) watcher->Send(v1::WatchEventsResponse());
  for (int message = 0; message < 2; ++message) client_->sent.Next();
  for (int report = 0; report < 2; ++report) forwarder->Dispatch(Event(StreamEvent::kDrained));
  forwarder->Dispatch(Event(StreamEvent::kClosed));
  EXPECT_EQ(leader_->Next<StreamEvent>().type, StreamEvent::kDrained);
  EXPECT_EQ(leader_->Next<StreamEvent>().type, StreamEvent::kClosed);
}

}  // namespace
}  // namespace berth
