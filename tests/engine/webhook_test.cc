// Webhooks, on the fake clock and with a fake sender.

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "codec/document.h"
#include "codec/tree.h"
#include "server/modules/webhooks/dispatcher.h"
#include "tests/engine/world/batch.h"
#include "tests/engine/world/scaling.h"

namespace berth {
namespace {

using webhooks::DeliveryQueue;

constexpr const char* kOnlyDeployments = "detail-type: [ECS Deployment State Change]";
constexpr const char* kOnlyTasks = "detail-type: [ECS Task State Change]";
constexpr const char* kBegun = "SERVICE_DEPLOYMENT_IN_PROGRESS";
constexpr const char* kCompleted = "SERVICE_DEPLOYMENT_COMPLETED";

std::string WebhookOf(const std::string& name, const std::string& pattern,
                      const std::string& more = "") {
  return absl::StrCat("{name: ", name, ", url: 'http://", name, "', pattern: {", pattern, "}, ",
                      more, "}");
}

// Returns the value at a path such as "detail.containers.0.name" in a request's body.
std::string ValueIn(const webhooks::Request& request, absl::string_view path) {
  Node root = ParseJson(request.body, JsonComments::kRefused).value();
  Node* node = &root;
  for (const absl::string_view key : absl::StrSplit(path, '.')) {
    node = key == "0" ? &node->children.at(0) : node->Find(key);
    if (node == nullptr) return "absent";
  }
  return node->text;
}

// Stands for every receiver. It is a base of WebhookWorld so that it outlives the engine.
struct FakeReceivers : webhooks::Sender {
  // Decides each answer. A request that gets none hangs for ever.
  std::function<std::optional<absl::StatusOr<int>>(const webhooks::Request&)> answer =
      [](const webhooks::Request&) { return 200; };
  std::vector<webhooks::Request> sent;
  std::vector<absl::Time> sent_at;
  std::vector<webhooks::Request> accepted;
};

class WebhookWorld final : public FakeReceivers, public World {
 public:
  explicit WebhookWorld(const std::string& webhooks, const std::string& more = "")
      : World(absl::StrCat("webhooks: [", webhooks, "], ", more)) {
    settings().webhook_sender = this;
    settings().security = std::make_shared<SecurityContext>();
    Restart();
  }
  // A world settles once more as it ends, when this one could no longer send.
  ~WebhookWorld() override { Reload(""); }

  void Send(webhooks::Request request) override {
    sent.push_back(request);
    sent_at.push_back(now());
    const std::optional<absl::StatusOr<int>> status = answer(request);
    if (!status) return;
    if (status->value_or(0) == 200) accepted.push_back(request);
    After(absl::ZeroDuration(),
          [this, sent_in = epoch(),
           attempt = webhooks::Attempt{request.webhook, request.event_number, *status}] {
            if (sent_in != epoch()) return;
            engine().BeginTurn(clocks());
            engine().Get<webhooks::Dispatcher>().OnAttempt(attempt);
            Turn();
            if (disk_syncs) engine().OnDurable(disk.Sync());
          });
  }

  void AnswerAll(const absl::StatusOr<int>& status) {
    answer = [status](const webhooks::Request&) { return status; };
  }

  // Gives this status to the first event of the service "bad", and accepts the others.
  void RefuseOne(int status) {
    answer = [status](const webhooks::Request& request) {
      return absl::StrContains(request.body, "/bad") && absl::StrContains(request.body, kBegun)
                 ? status
                 : 200;
    };
  }

  void Reload(const std::string& webhooks) {
    config::v1::ServerConfig config;
    ASSERT_EQ(ParseDocument("webhooks: [" + webhooks + "]", config), absl::OkStatus());
    settings().webhooks = WebhooksFromConfig(config).value();
    engine().BeginTurn(clocks());
    engine().Reconfigure(settings());
    Turn();
    Settle();
  }

  // Causes the events kBegun and kCompleted.
  void Deploy(const std::string& service) { TestService::Replicas(*this, service, 0); }

  // Starts tasks that wait, each of which has one event.
  void QueueTasks(int count) {
    const std::string definition = Define("bulk", "memory: 64");
    for (int made = 0; made < count; made += 100) Run(definition, "count: 100, wait: {}");
  }

  // Returns a value from each accepted event whose body has the text `about`.
  Ids Accepted(absl::string_view path, absl::string_view about = "") const {
    Ids values;
    for (const webhooks::Request& request : accepted) {
      if (absl::StrContains(request.body, about)) values.push_back(ValueIn(request, path));
    }
    return values;
  }
  Ids Told(const std::string& service) const { return Accepted("detail.eventName", "/" + service); }
  v1::Webhook Figures() { return Call<v1::ListWebhooksResponse>().webhooks(0); }
};

TEST(Webhooks, TellOfTasksInstancesAndServicesInEcsShapes) {
  WebhookWorld world(WebhookOf("pager", "source: [aws.ecs]"));
  const Host& host = world.AddHost();
  const std::string task = world.Run(world.Define("job", "memory: 9, " + Behaves("RUN=5")))[0];
  world.Advance(absl::Seconds(5));
  EXPECT_THAT(world.Accepted("detail.lastStatus", task),
              ElementsAre("PENDING", "RUNNING", "STOPPED"));
  const webhooks::Request stopped = world.accepted.back();
  EXPECT_EQ(ValueIn(stopped, "id"), stopped.event_id);
  EXPECT_EQ(ValueIn(stopped, "time"), "2027-01-15T08:00:05Z");
  EXPECT_EQ(ValueIn(stopped, "resources.0"), world.Describe(task).task_arn());
  EXPECT_EQ(ValueIn(stopped, "detail.stoppedAt"), "2027-01-15T08:00:05.000Z");
  EXPECT_THAT(stopped.body, HasSubstr(R"("exitCode":0)"));

  const webhooks::Request joined = world.accepted.front();
  EXPECT_EQ(ValueIn(joined, "detail-type"), "ECS Container Instance State Change");
  EXPECT_EQ(ValueIn(joined, "resources.0"), world.Describe(host).container_instance_arn());
  EXPECT_EQ(ValueIn(joined, "detail.clusterArn"), world.Describe(task).cluster_arn());
  EXPECT_EQ(ValueIn(joined, "detail.runningTasksCount"), "absent");

  world.Deploy("web");
  EXPECT_THAT(world.Told("web"), ElementsAre(kBegun, kCompleted, "SERVICE_STEADY_STATE"));
}

TEST(Webhooks, TellOfAFailedJobInBatchsShape) {
  WebhookWorld world(WebhookOf("pager", "source: [aws.batch], detail: {status: [FAILED]}"));
  Batches batch(world);
  world.AddHost();
  const std::string job = batch.Submit();
  batch.Exit(job, 3);
  batch.Exit(batch.Submit(), 0);
  EXPECT_THAT(world.Accepted("resources.0"), ElementsAre(batch.Describe(job).job_arn()));
  EXPECT_THAT(world.Accepted("detail.container.exitCode"), ElementsAre("3"));
}

TEST(Webhooks, TellOfMachinesInAutoScalingsShape) {
  WebhookWorld world(WebhookOf("pager", "detail-type: [{prefix: EC2}]"),
                     Groups({ExecGroup("pool", absl::StrCat("max: 1, ", kShapeS))}));
  Provide(world, "pool");
  world.cloud.admit = [&](const DriverCall& call) {
    const bool refused = call.verb == DriverCall::kLaunch && world.accepted.empty();
    return refused ? absl::UnavailableError("no capacity") : absl::OkStatus();
  };
  world.Run(world.Define("job", "memory: 64, " + Behaves("RUN=5")));
  world.Advance(absl::Minutes(20));
  ASSERT_THAT(world.Accepted("detail-type"),
              ElementsAre("EC2 Instance Launch Unsuccessful", "EC2 Instance Launch Successful",
                          "EC2 Instance Terminate Successful"));
  EXPECT_THAT(world.Accepted("source"), Each("aws.autoscaling"));
  EXPECT_THAT(world.Accepted("detail.AutoScalingGroupName"), Each("pool"));
  EXPECT_THAT(ValueIn(world.accepted[0], "detail.StatusMessage"), HasSubstr("no capacity"));
  EXPECT_EQ(ValueIn(world.accepted[2], "detail.EC2InstanceId"),
            world.cloud.Calls(DriverCall::kLaunch).back().machines.at(0));
}

TEST(Webhooks, SendNothingThatACrashCouldUndo) {
  WebhookWorld world(WebhookOf("pager", kOnlyDeployments));
  world.Define("web");
  world.disk_syncs = false;
  world.Submit("CreateService", "serviceName: web, taskDefinition: web, desiredCount: 0");
  world.Advance(absl::Minutes(1));
  EXPECT_THAT(world.sent, IsEmpty());
  world.disk_syncs = true;
  world.Settle();
  EXPECT_THAT(world.Told("web"), ElementsAre(kBegun, kCompleted));
}

TEST(Webhooks, BackOffFromADeadReceiverAndThenCatchUpInOrder) {
  WebhookWorld world(WebhookOf("pager", kOnlyDeployments));
  world.AnswerAll(absl::UnavailableError("connection refused"));
  const absl::Time start = world.now();
  for (const char* service : {"web", "api", "db"}) world.Deploy(service);
  world.Advance(absl::Minutes(2));
  std::vector<int64_t> seconds;
  for (const absl::Time at : world.sent_at) seconds.push_back(absl::ToInt64Seconds(at - start));
  EXPECT_THAT(seconds, ElementsAre(0, 1, 3, 7, 15, 31, 61, 91));
  EXPECT_EQ(world.Figures().failure(), "connection refused");
  EXPECT_EQ(world.Figures().oldest_event_seconds(), 120);

  world.Advance(absl::Hours(12));
  world.AnswerAll(200);
  world.Advance(absl::Seconds(30));
  for (const char* service : {"web", "api", "db"})
    EXPECT_THAT(world.Told(service), ElementsAre(kBegun, kCompleted));
  EXPECT_EQ(world.Figures().failure(), "");
}

TEST(Webhooks, OneThatHangsHoldsUpNoOther) {
  WebhookWorld world(WebhookOf("hung", kOnlyTasks) + ", " + WebhookOf("pager", kOnlyTasks));
  world.answer = [](const webhooks::Request& request) {
    return request.webhook == "hung" ? std::nullopt : std::optional(200);
  };
  world.QueueTasks(1100);
  EXPECT_THAT(world.accepted, SizeIs(1100));
  EXPECT_THAT(world.sent, SizeIs(1100 + DeliveryQueue::kMaxInFlight));
  EXPECT_EQ(world.Figures().pending_events(), DeliveryQueue::kMaxPendingEvents);
}

TEST(Webhooks, AbandonAnEventThatIsRejectedAndGoOnWithItsSubject) {
  WebhookWorld world(WebhookOf("pager", kOnlyDeployments));
  world.RefuseOne(400);
  world.Deploy("bad");
  world.Deploy("web");
  EXPECT_THAT(world.Told("web"), ElementsAre(kBegun, kCompleted));
  EXPECT_THAT(world.Told("bad"), IsEmpty());
  world.Advance(absl::Seconds(3));
  EXPECT_THAT(world.Told("bad"), ElementsAre(kCompleted));
  EXPECT_EQ(world.Figures().failed_attempts(), DeliveryQueue::kMaxRejections);
  EXPECT_EQ(world.Figures().abandoned_events(), 1);
}

TEST(Webhooks, AbandonAnEventThatKeepsFailingWhileOthersSucceed) {
  WebhookWorld world(WebhookOf("pager", kOnlyDeployments));
  world.RefuseOne(500);
  world.Deploy("bad");
  for (int round = 0; round <= DeliveryQueue::kMaxFailuresAmidSuccesses; ++round) {
    world.Deploy(absl::StrCat("web", round));
    world.Advance(absl::Minutes(1));
    EXPECT_THAT(world.Told(absl::StrCat("web", round)), SizeIs(2));
  }
  EXPECT_THAT(world.Told("bad"), ElementsAre(kCompleted));
}

TEST(Webhooks, TryAnEventForADayIfNothingShowsThatItIsAtFault) {
  WebhookWorld world(WebhookOf("pager", kOnlyDeployments));
  world.RefuseOne(500);
  world.Deploy("bad");
  world.Advance(DeliveryQueue::kMaxRetryTime - absl::Minutes(1));
  EXPECT_THAT(world.Told("bad"), IsEmpty());
  world.Advance(absl::Minutes(2));
  EXPECT_THAT(world.Told("bad"), ElementsAre(kCompleted));
}

TEST(Webhooks, ResumeAfterACrashWithTheSameIdsAndOnlyWhatWasNotDelivered) {
  WebhookWorld world(WebhookOf("pager", kOnlyDeployments));
  world.RefuseOne(503);
  world.Deploy("bad");
  world.Deploy("web");
  world.Advance(absl::Seconds(5));
  world.AnswerAll(200);
  world.Restart();
  world.Restart();
  EXPECT_THAT(world.Told("web"), ElementsAre(kBegun, kCompleted));
  ASSERT_THAT(world.Told("bad"), ElementsAre(kBegun, kCompleted));
  EXPECT_EQ(world.accepted[2].event_id, world.sent[0].event_id);
  EXPECT_EQ(world.accepted[2].body, world.sent[0].body);
  const Ids ids = world.Accepted("id");
  EXPECT_THAT(std::set(ids.begin(), ids.end()), SizeIs(4));
}

TEST(Webhooks, WaitForHistoryThatIsNotCachedWithoutHoldingUpCalls) {
  WebhookWorld world(WebhookOf("pager", kOnlyDeployments));
  world.AnswerAll(503);
  world.Deploy("web");
  world.Deploy("api");  // A start reads the newest events, and so brings them into the cache.
  world.AnswerAll(200);
  world.disk.TakeRowsRead();
  world.disk_reads = false;
  world.Restart();
  EXPECT_EQ(world.Figures().delivered_events(), 0);
  world.disk_reads = true;
  world.Settle();
  EXPECT_THAT(world.Told("web"), ElementsAre(kBegun, kCompleted));
}

TEST(Webhooks, CountTheEventsThatExpireUnread) {
  WebhookWorld world(WebhookOf("pager", kOnlyTasks));
  world.settings().archive.max_event_bytes = 20'000;
  world.Restart();
  world.AnswerAll(503);
  world.QueueTasks(2000);
  const int64_t expired = world.Figures().expired_events();
  EXPECT_GT(expired, 0);
  world.AnswerAll(200);
  world.Advance(absl::Minutes(1));
  EXPECT_EQ(std::ssize(world.accepted) + expired, 2000);
}

TEST(Webhooks, OneForDeploymentsNeitherReadsNorMissesTheEventsOfTasks) {
  const auto turns_of_bulk_work = [](WebhookWorld& world) {
    world.settings().archive.max_event_bytes = 20'000;
    world.Restart();
    int turns = 0;
    world.always = [&] { ++turns; };
    world.QueueTasks(1000);
    world.always = nullptr;
    return turns;
  };
  WebhookWorld plain("");
  WebhookWorld world(WebhookOf("pager", kOnlyDeployments));
  EXPECT_EQ(turns_of_bulk_work(world), turns_of_bulk_work(plain));
  world.Advance(absl::Seconds(2));
  world.Restart();
  world.Deploy("web");
  EXPECT_THAT(world.Told("web"), ElementsAre(kBegun, kCompleted));
  EXPECT_EQ(world.Figures().expired_events(), 0);
}

TEST(Webhooks, AReloadSendsWhatWaitsAtOnceToTheNewUrlInTheNewFormat) {
  WebhookWorld world(WebhookOf("pager", kOnlyDeployments));
  world.AnswerAll(404);
  world.Deploy("web");
  world.Advance(absl::Minutes(10));
  world.AnswerAll(200);
  world.Reload("{name: pager, url: 'http://chat', format: text}");
  ASSERT_THAT(world.accepted, SizeIs(2));
  EXPECT_EQ(world.accepted[0].target.url, "http://chat");
  EXPECT_THAT(
      ValueIn(world.accepted[0], "text"),
      testing::StartsWith("Service `web` in cluster `default`: SERVICE_DEPLOYMENT_IN_PROGRESS: `"));
}

TEST(Webhooks, OneThatIsRemovedAndAddedAgainBeginsWithNewEvents) {
  WebhookWorld world(WebhookOf("pager", kOnlyDeployments));
  world.AnswerAll(503);
  world.Deploy("old");
  world.Reload("");
  world.AnswerAll(200);
  world.Restart();
  world.Reload(WebhookOf("pager", kOnlyDeployments));
  world.Deploy("web");
  EXPECT_THAT(world.Accepted("detail.eventName"), ElementsAre(kBegun, kCompleted));
}

TEST(Webhooks, EachHasASecretOfItsOwnUnlessItHasAFile) {
  WebhookWorld world(WebhookOf("a", kOnlyTasks) + ", " + WebhookOf("b", kOnlyTasks) + ", " +
                     WebhookOf("c", kOnlyTasks, "secretFile: /etc/c"));
  const std::string secret = world.Call<v1::GetWebhookSecretResponse>("name: a").secret();
  EXPECT_NE(world.Call<v1::GetWebhookSecretResponse>("name: b").secret(), secret);
  EXPECT_TRUE(absl::IsFailedPrecondition(world.Try("GetWebhookSecret", "name: c")));
  world.Restart();
  EXPECT_EQ(world.Call<v1::GetWebhookSecretResponse>("name: a").secret(), secret);
}

}  // namespace
}  // namespace berth
