#include "server/engine/engine_thread.h"

#include <gmock/gmock.h>

#include <future>
#include <latch>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "berth/agent/v1/messages.pb.h"
#include "berth/v1/cluster.pb.h"
#include "model/state_tables.h"
#include "protocol/agent_features.h"
#include "server/engine/request_queue.h"
#include "server/metrics/metrics.h"
#include "storage/group_commit.h"
#include "tests/storage/test_store.h"
#include "tests/support/test_engine.h"

namespace berth {
namespace {

using agent::v1::AgentMessage;
using agent::v1::ServerMessage;
using Answer = absl::StatusOr<MessagePtr>;

class NoDriver final : public InstanceDriver {
  void Start(DriverCall /*call*/) override { ADD_FAILURE() << "there are no groups"; }
};

class FakeAgent final : public StreamPeer {
 public:
  void Send(const google::protobuf::Message& sent) override {
    const auto& message = static_cast<const ServerMessage&>(sent);
    if (message.has_welcome()) generation.set_value(message.generation());
    if (message.has_heartbeat()) ++echoes;
  }
  void Close(const absl::Status& /*status*/) override {}
  void OnTaken() override { ++taken; }

  std::promise<uint64_t> generation;
  std::atomic<int> echoes = 0;
  std::atomic<int> taken = 0;
};

// The server's real threads and store, without its sockets.
class EngineThreadTest : public testing::Test {
 protected:
  EngineThreadTest() {
    engine_.Start(OpenEngine({}, *store_, log_, driver_, Random(1), SystemTime::Now()).value());
  }
  ~EngineThreadTest() override { engine_.Stop(); }

  // Keeps the engine busy until the promise is let go of, so that commands gather.
  std::promise<void> Hold() {
    std::promise<void> release;
    std::promise<void> held;
    const std::future<void> begun = held.get_future();
    engine_.Post([held = std::move(held), end = release.get_future()](Engine&) mutable {
      held.set_value();
      end.wait();
    });
    begun.wait();
    return release;
  }

  std::future<Answer> Call(absl::string_view name, MessagePtr request = nullptr) {
    const Method& method = *FindMethod(name);
    if (request == nullptr) request.reset(method.request_prototype->New());
    const auto answer = std::make_shared<std::promise<Answer>>();
    std::future<Answer> result = answer->get_future();
    requests_.Submit(method, Wire::kGrpc, nullptr, std::move(request),
                     [answer](Answer given) { answer->set_value(std::move(given)); });
    return result;
  }

  std::future<Answer> CreateCluster(const std::string& name) {
    auto request = std::make_unique<v1::CreateClusterRequest>();
    request->set_cluster_name(name);
    return Call("CreateCluster", std::move(request));
  }

  static int ConnectedIn(std::future<Answer> summary) {
    return static_cast<v1::SummarizeClusterResponse&>(*summary.get().value()).connected_instances();
  }

  std::shared_ptr<FakeAgent> Dial(int number) {
    auto message = std::make_unique<AgentMessage>();
    agent::v1::Hello& hello = *message->mutable_hello();
    hello.set_cluster("default");
    hello.set_instance_id(absl::StrFormat("%032x", number + 1));
    hello.add_features(std::string(kOverridesFeature));
    hello.set_host_id(absl::StrFormat("host-%d", number));
    auto peer = std::make_shared<FakeAgent>();
    requests_.Deliver({FindStream("Connect"), StreamEvent::kMessage, peer, std::move(message)});
    return peer;
  }

  void Beat(const StreamPeerPtr& peer, uint64_t generation) {
    auto message = std::make_unique<AgentMessage>();
    message->set_generation(generation);
    message->mutable_heartbeat();
    requests_.Deliver({FindStream("Connect"), StreamEvent::kMessage, peer, std::move(message)});
  }

  void HangUp(const StreamPeerPtr& peer) {
    requests_.Deliver({FindStream("Connect"), StreamEvent::kClosed, peer});
  }

  TestStore store_;
  NoDriver driver_;
  const std::unique_ptr<Metrics> metrics_ = Metrics::Create(AllMethods());
  EngineThread engine_{[](const absl::Status& status) { ADD_FAILURE() << status; }};
  GroupCommit log_{
      *store_,
      {.on_durable = [this](uint64_t sequence, absl::Duration) { engine_.OnDurable(sequence); },
       .on_failure = [this](const absl::Status& status) { engine_.Fail(status); }}};
  RequestQueue requests_{engine_, *metrics_};
};

TEST_F(EngineThreadTest, ACallIsNotKeptBehindAFleetsHellos) {
  std::promise<void> held = Hold();
  for (int number = 0; number < 1000; ++number) Dial(number);
  std::future<Answer> summary = Call("SummarizeCluster");
  held.set_value();
  EXPECT_THAT(ConnectedIn(std::move(summary)), testing::AllOf(testing::Gt(0), testing::Le(256)));
}

TEST_F(EngineThreadTest, NeitherAHeartbeatNorAHelloIsKeptBehindCalls) {
  const std::shared_ptr<FakeAgent> old = Dial(0);
  const uint64_t generation = old->generation.get_future().get();
  std::promise<void> held = Hold();
  for (int call = 0; call < 1000; ++call) Call("ListClusters");
  std::promise<std::pair<int, int>> seen;
  std::shared_ptr<FakeAgent> fresh;
  // It is in the flow of those calls, and so behind them all.
  engine_.Post(
      [&](Engine&) {
        seen.set_value({old->echoes, fresh->taken});
      },
      EngineThread::kCalls, absl::HashOf(FindMethod("ListClusters")));
  Beat(old, generation);
  fresh = Dial(1);
  held.set_value();
  EXPECT_EQ(seen.get_future().get(), std::pair(1, 1));
}

TEST_F(EngineThreadTest, ACommandIsNotKeptBehindThoseOfAnotherFlow) {
  std::promise<void> held = Hold();
  int flood = 0;
  for (int call = 0; call < 1000; ++call)
    engine_.Post([&](Engine&) { ++flood; }, EngineThread::kCalls, 1);
  std::promise<int> ahead;
  std::promise<void> done;
  engine_.Post([&](Engine&) { done.set_value(); }, EngineThread::kCalls, 1);
  engine_.Post([&](Engine&) { ahead.set_value(flood); }, EngineThread::kCalls, 2);
  held.set_value();
  EXPECT_EQ(ahead.get_future().get(), 1);
  done.get_future().wait();
}

TEST_F(EngineThreadTest, AnAgentThatHangsUpWhileItsHelloWaitsIsNeverConnected) {
  std::promise<void> held = Hold();
  HangUp(Dial(0));
  const std::shared_ptr<FakeAgent> patient = Dial(1);
  held.set_value();
  patient->generation.get_future().wait();
  EXPECT_EQ(ConnectedIn(Call("SummarizeCluster")), 1);
}

TEST_F(EngineThreadTest, CallsPastTheLimitAreRefusedUntilOthersAreAnswered) {
  std::promise<void> held = Hold();
  std::future<Answer> last;
  for (size_t call = 0; call < RequestQueue::kMaxOpenCalls; ++call) last = Call("ListClusters");
  EXPECT_EQ(Call("ListClusters").get().status().code(), absl::StatusCode::kResourceExhausted);
  // One of these may share its count with the flood by chance.
  std::array others{Call("ListTasks"), Call("ListTaskDefinitions")};
  held.set_value();
  EXPECT_TRUE(std::ranges::any_of(others, [](auto& other) { return other.get().ok(); }));
  EXPECT_EQ(last.get().status(), absl::OkStatus());
  EXPECT_EQ(Call("ListClusters").get().status(), absl::OkStatus());
}

TEST_F(EngineThreadTest, AStopAmongCallersAndAgentsAnswersEveryCallAndKeepsEverySuccess) {
  constexpr int kThreads = 4;
  constexpr int kRoundsBeforeTheStop = 25;
  std::latch warmed(kThreads);
  std::atomic<size_t> created = 0;
  const auto work = [&](int thread) {
    for (int round = 0;; ++round) {
      if (round == kRoundsBeforeTheStop) warmed.count_down();
      const std::shared_ptr<FakeAgent> agent = Dial(round * kThreads + thread);
      engine_.Post(
          [this](Engine& engine) {
            Gauges gauges;
            while (gauges.TakeNext(engine.call(), 0)) {
            }
            metrics_->Render(gauges);
          },
          EngineThread::kMonitoring);
      const Answer answer = CreateCluster(absl::StrFormat("c-%d-%d", thread, round)).get();
      Beat(agent, round);
      HangUp(agent);
      if (!answer.ok()) return answer.status();
      ++created;
    }
  };
  std::vector<std::future<absl::Status>> workers;
  for (int thread = 0; thread < kThreads; ++thread) {
    workers.push_back(std::async(std::launch::async, work, thread));
  }
  warmed.wait();
  engine_.Stop();
  for (auto& worker : workers) EXPECT_EQ(worker.get().code(), absl::StatusCode::kUnavailable);
  EXPECT_EQ(ScanOf(*store_, kClusterTable.RowKey()).size(), created + 1);
}

}  // namespace
}  // namespace berth
