#include "server/engine/registry.h"

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "storage/verify.h"
#include "tests/engine/world/world.h"

namespace berth {
namespace {

// The process provides this, and the made-up module writes down in it what happens.
struct HookLog {
  std::vector<std::string> lines;
};
struct NeverProvided {};

class LoggingComponent : public Component {
 public:
  LoggingComponent(HookLog& log, std::string name) : log_(log), name_(std::move(name)) {}
  ~LoggingComponent() override { Note("ends"); }

  absl::Status Start() override {
    Note("starts");
    return absl::OkStatus();
  }
  void BeforeScheduling() override { Note("before"); }
  void AfterCommit() override { Note("committed"); }

 private:
  void Note(const char* what) { log_.lines.push_back(absl::StrCat(name_, " ", what)); }

  HookLog& log_;
  const std::string name_;
};

struct CallCounter final : LoggingComponent {
  CallCounter(HookLog& log, const NeverProvided* absent) : LoggingComponent(log, "counter") {
    EXPECT_EQ(absent, nullptr);
  }
  absl::Time next_due() const override { return due; }

  int calls = 0;
  absl::Time due = absl::InfiniteFuture();
};

class OneCallOnly final : public LoggingComponent, public Interceptor {
 public:
  OneCallOnly(HookLog& log, const CallCounter& counter)
      : LoggingComponent(log, "limit"), counter_(counter) {}

  absl::Status Authorize(const Method& /*method*/, Call& /*call*/,
                         const google::protobuf::Message& /*request*/) override {
    return counter_.calls == 0 ? absl::OkStatus() : absl::PermissionDeniedError("one is enough");
  }
  bool Authorize(const StreamEvent& /*event*/) override { return false; }

 private:
  const CallCounter& counter_;
};

absl::Status CountCall(CallCounter& counter, Call& call, const v1::ListClustersRequest& /*request*/,
                       v1::ListClustersResponse& response) {
  ++counter.calls;
  response.add_cluster_arns(call.state.clusters().begin()->first);
  return absl::OkStatus();
}

// Runs the kernel with one made-up module, and with none of the server's.
class KernelTest : public ::testing::Test {
 protected:
  KernelTest() {
    registry_.AddComponent<CallCounter, HookLog&, const NeverProvided*>();
    registry_.AddComponent<OneCallOnly, HookLog&, const CallCounter&>();
    registry_.AddMethod<CountCall>(rules::kView);
    Components outside;
    outside.Provide(log_);
    engine_ =
        Engine::Open(registry_, std::move(outside), {}, disk_, disk_, Random(1), now_).value();
  }

  void Submit() {
    engine_->BeginTurn(now_);
    engine_->Submit(*registry_.methods().FindMethod("ListClusters"), Wire::kGrpc,
                    v1::ListClustersRequest(), [this](const absl::StatusOr<MessagePtr>& result) {
                      answers_.push_back(result.ok() ? (*result)->ShortDebugString()
                                                     : std::string(result.status().message()));
                    });
    EXPECT_EQ(engine_->EndTurn(), absl::OkStatus());
  }

  const SystemTime now_{absl::FromUnixSeconds(1'800'000'000)};
  Registry registry_;
  HookLog log_;
  MemoryStore disk_;
  std::vector<std::string> answers_;
  std::unique_ptr<Engine> engine_;
};

TEST_F(KernelTest, RunsComponentsInTheirOrderAndDestroysThemInReverse) {
  engine_ = nullptr;
  EXPECT_THAT(log_.lines,
              ElementsAre("counter starts", "limit starts", "counter before", "limit before",
                          "counter committed", "limit committed", "limit ends", "counter ends"));
}

TEST_F(KernelTest, AnswersThroughTheModuleOnlyOnceTheStateIsDurable) {
  Submit();
  Submit();
  EXPECT_THAT(answers_, IsEmpty());
  engine_->OnDurable(disk_.Sync());
  EXPECT_THAT(answers_, ElementsAre("cluster_arns: \"default\"", "one is enough"));
  EXPECT_EQ(engine_->Get<CallCounter>().calls, 1);
}

TEST_F(KernelTest, TakesItsNextTurnWhenAComponentIsDue) {
  EXPECT_GT(engine_->TimeToNextTurn(now_), absl::Milliseconds(1));
  engine_->Get<CallCounter>().due = now_.wall + absl::Milliseconds(1);
  EXPECT_EQ(engine_->TimeToNextTurn(now_), absl::Milliseconds(1));
}

constexpr Table<store::v1::Group> kWidgetTable({.id = 'z', .name = "widget"},
                                               [](const auto& widget) { return widget.name(); });

struct WidgetOwner final : Component {
  void Load(const store::v1::Group& widget) { loaded.push_back(widget.name()); }

  std::vector<std::string> loaded;
};

class ModuleTableTest : public KernelTest {
 protected:
  ModuleTableTest() {
    registry_.AddComponent<WidgetOwner>();
    registry_.AddTable<WidgetOwner>(kWidgetTable, &WidgetOwner::Load);
  }

  absl::Status Restart() {
    disk_.Sync();
    engine_ = nullptr;
    Components outside;
    outside.Provide(log_);
    ASSIGN_OR_RETURN(
        engine_, Engine::Open(registry_, std::move(outside), {}, disk_, disk_, Random(1), now_));
    return absl::OkStatus();
  }
};

TEST_F(ModuleTableTest, IsLoadedInKeyOrderAndVerifiedWithNoOtherCode) {
  ASSERT_EQ(Restart(), absl::OkStatus());
  engine_->BeginTurn(now_);
  Transaction& transaction = engine_->Get<Transaction>();
  store::v1::Group widget;
  for (const char* name : {"b", "a", "erased"}) {
    widget.set_name(name);
    transaction.Put(kWidgetTable, widget);
  }
  transaction.Erase(kWidgetTable, widget);
  ASSERT_EQ(engine_->EndTurn(), absl::OkStatus());

  ASSERT_EQ(Restart(), absl::OkStatus());
  EXPECT_THAT(engine_->Get<WidgetOwner>().loaded, ElementsAre("a", "b"));
  EXPECT_EQ(VerifyStore(disk_, registry_.tables()).value().rows.at(kWidgetTable.id), 2);
}

TEST_F(ModuleTableTest, StopsTheStartAtADamagedRowAndNamesIt) {
  disk_.rows()[kWidgetTable.RowKey("a")] = "\xff";
  const absl::Status status = Restart();
  EXPECT_EQ(status.code(), absl::StatusCode::kDataLoss);
  EXPECT_THAT(status.message(), HasSubstr("in the widget with key 7a61"));
}

TEST_F(KernelTest, TellsSubscribersOfAChangeAtOnceAndInTheirOrder) {
  Transaction& transaction = engine_->Get<Transaction>();
  std::vector<int> heard;
  for (const int subscriber : {1, 2, 3}) {
    transaction.changes().capacity.Connect([&heard, subscriber] { heard.push_back(subscriber); });
  }
  transaction.PutCluster(engine_->state().FindCluster("default")->record);
  EXPECT_THAT(heard, ElementsAre(1, 2, 3));
}

}  // namespace
}  // namespace berth
