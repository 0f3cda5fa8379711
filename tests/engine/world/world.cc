#include "tests/engine/world/world.h"

#include "base/log.h"
#include "codec/document.h"
#include "tests/support/audit.h"

namespace berth {
namespace {

constexpr int kMaxTurnsWithoutTime = 100'000;

void ParseYaml(const std::string& inside, google::protobuf::Message& message) {
  const absl::Status status = ParseDocument("--- {" + inside + "}", message);
  EXPECT_TRUE(status.ok()) << status << " in " << inside;
}

std::string With(const std::string& first, const std::string& more) {
  return more.empty() ? first : first + ", " + more;
}

}  // namespace

World::World(const std::string& config, uint64_t seed) : seeds_(seed) {
  ConfigureLog(LogLevel::kError, LogFormat::kLogfmt);
  config::v1::ServerConfig parsed;
  ParseYaml(config, parsed);
  settings_ = {Settings::FromConfig(parsed).value()};
  // Most tests do many things at one instant, and expect the hosts to hear of each at once.
  settings_.assignment_delay = absl::ZeroDuration();
  Open();
}

World::~World() {
  always = nullptr;
  disk_syncs = true;
  Settle();
  CheckInvariants();
}

void World::Open() {
  loads_.clear();
  TestSettings settings = settings_;
  settings.history_loader = this;
  engine_ = OpenEngine(settings, disk, disk, cloud, Random(seeds_()), clocks()).value();
  discovery_pages_.emplace(endpoints());
  engine_->OnDurable(disk.Sync());
}

void World::CheckInvariants() {
  EXPECT_EQ(CheckBookings(state()), absl::OkStatus());
  EXPECT_EQ(CheckIndexes(state(), settings_, disk), absl::OkStatus());
}

void World::Load(MissedReads reads, absl::AnyInvocable<void(bool)> then) {
  loads_.emplace_back([this, reads = std::move(reads), then = std::move(then)]() mutable {
    then(LoadIntoCache(disk, reads).ok());
  });
}

void World::Turn() {
  engine_->BeginTurn(clocks());
  for (auto& command : std::exchange(inbox_, {})) command();
  BERTH_CHECK(engine_->EndTurn().ok());
  if (always) always();
}

bool World::RunDueTimers() {
  bool ran = false;
  for (; !timers_.empty() && timers_.begin()->first <= now_; ran = true) {
    timers_.extract(timers_.begin()).mapped()();
  }
  return ran;
}

void World::Settle() {
  for (int turns = 0;; ++turns) {
    BERTH_CHECK(turns < kMaxTurnsWithoutTime);
    if (disk_syncs) engine_->OnDurable(disk.Sync());
    for (Host& host : hosts_) host.Poll();
    if (disk_reads) {
      for (auto& load : std::exchange(loads_, {})) inbox_.push_back(std::move(load));
    }
    RunDueTimers();
    if (inbox_.empty() && engine_->TimeToNextTurn(clocks()) > absl::ZeroDuration()) return;
    Turn();
  }
}

void World::After(absl::Duration delay, std::function<void()> action) {
  timers_.emplace(now_ + delay, std::move(action));
}

void World::Advance(absl::Duration duration) {
  const absl::Time end = now_ + duration;
  for (Settle(); now_ < end; Settle()) {
    now_ = std::min({end, now_ + engine_->TimeToNextTurn(clocks()),
                     timers_.empty() ? end : timers_.begin()->first});
  }
}

void World::StepClock(absl::Duration by) {
  clock_step_ += by;
  Turn();
}

void World::Restart(absl::Duration downtime, bool hosts_return) {
  ++epoch_;
  for (Host& host : hosts_) {
    if (host.connected()) dialling_.push_back(&host);
    host.Disconnect();
  }
  engine_ = nullptr;
  disk.Crash();
  for (const absl::Time end = now_ + downtime; now_ < end; RunDueTimers()) {
    now_ = timers_.empty() ? end : std::min(end, timers_.begin()->first);
  }
  inbox_.clear();
  Open();
  for (Host* host : std::exchange(dialling_, {})) {
    if (hosts_return) host->Connect();
  }
  Settle();
}

void World::Deliver(StreamEvent event) {
  inbox_.emplace_back(
      [this, event = std::move(event)]() mutable { engine_->Deliver(std::move(event)); });
}

void World::DeliverHeartbeat(StreamEvent event) {
  engine_->BeginTurn(clocks());
  engine_->Deliver(std::move(event));
}

void World::Deliver(DriverResult result) {
  inbox_.emplace_back(
      [this, result = std::move(result)] { engine_->Get<Scheduler>().scaler().OnResult(result); });
}

void World::ConnectWhenUp(Host& host) {
  engine_ != nullptr ? host.Connect() : dialling_.push_back(&host);
}

const GroupSpec& World::SpecOf(const std::string& group) const {
  return *std::ranges::find(settings_.groups, group, &GroupSpec::name);
}

std::shared_ptr<World::Answer> World::Submit(const std::string& method, const std::string& request,
                                             Wire wire) {
  const Method* entry = FindMethod(method);
  BERTH_CHECK(entry != nullptr);
  MessagePtr message(entry->request_prototype->New());
  ParseYaml(request, *message);
  auto answer = std::make_shared<Answer>();
  inbox_.emplace_back([this, entry, wire, answer, message = std::move(message)] {
    engine_->Submit(*entry, wire, *message, [answer](absl::StatusOr<MessagePtr> result) {
      EXPECT_FALSE(answer->has_value()) << "answered twice";
      // As on a wire, since a reply may hold fields that are already encoded.
      if (result.ok()) BERTH_CHECK((*result)->ParseFromString((*result)->SerializeAsString()));
      *answer = std::move(result);
    });
  });
  return answer;
}

absl::Status World::Try(const std::string& method, const std::string& request, Wire wire) {
  const std::shared_ptr<Answer> answer = Submit(method, request, wire);
  Settle();
  return *answer ? (*answer)->status() : absl::DeadlineExceededError("no answer");
}

void World::CallInto(const std::string& request, google::protobuf::Message& response) {
  const std::string& type = response.GetDescriptor()->name();
  const std::shared_ptr<Answer> answer = Submit(type.substr(0, type.rfind("Response")), request);
  Settle();
  if (!*answer || !(*answer)->ok()) {
    throw std::runtime_error(request + ": " +
                             (*answer ? (*answer)->status().ToString() : "no answer"));
  }
  response.CopyFrom(*(*answer)->value());
}

Host& World::AddHost(const HostSpec& spec) {
  Host& host = hosts_.emplace_back(*this, spec, static_cast<int>(hosts_.size()) + 1);
  host.Connect();
  Settle();
  return host;
}

Host& World::HostOf(const std::string& task) {
  return hosts_.at(std::stoul(IdIn(Describe(task).container_instance_arn()), nullptr, 16) - 1);
}

std::string World::Define(const std::string& family, const std::string& container,
                          const std::string& task) {
  return IdIn(Call<v1::RegisterTaskDefinitionResponse>(
                  With("family: " + family + ", containerDefinitions: [{" +
                           With("name: app, image: busybox", container) + "}]",
                       task))
                  .task_definition()
                  .task_definition_arn());
}

Ids World::Run(const std::string& definition, const std::string& more) {
  const auto reply = Call<v1::RunTaskResponse>(With("taskDefinition: '" + definition + "'", more));
  return {reply.task_ids().begin(), reply.task_ids().end()};
}

v1::Failure World::Refused(const std::string& definition, const std::string& more) {
  const auto reply = Call<v1::RunTaskResponse>(With("taskDefinition: '" + definition + "'", more));
  EXPECT_EQ(reply.failures_size(), 1) << definition << " " << more;
  return reply.failures().empty() ? v1::Failure() : reply.failures(0);
}

void World::Stop(const std::string& task) { Call<v1::StopTaskResponse>("task: '" + task + "'"); }

v1::Task World::Describe(const std::string& task) {
  const auto reply = Call<v1::DescribeTasksResponse>("include: [TAGS], tasks: ['" + task + "']");
  return reply.tasks().empty() ? v1::Task() : reply.tasks(0);
}

v1::Explanation World::Explain(const std::string& id) {
  return Call<v1::ExplainResponse>("id: '" + id + "'").explanation();
}

v1::ContainerInstance World::Describe(const Host& host) {
  return Call<v1::DescribeContainerInstancesResponse>("cluster: " + host.hello.cluster() +
                                                      ", containerInstances: ['" + host.id() + "']")
      .container_instances()
      .at(0);
}

Ids World::List(const std::string& request) {
  Ids ids;
  std::string token;
  do {
    const auto page = Call<v1::ListTasksResponse>(With("nextToken: '" + token + "'", request));
    for (const std::string& arn : page.task_arns()) ids.push_back(IdIn(arn));
    token = page.next_token();
  } while (!token.empty());
  return ids;
}

}  // namespace berth
