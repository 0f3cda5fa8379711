#include "model/stop_cause.h"

#include "model/job.h"
#include "tests/engine/world/batch.h"
#include "tests/engine/world/services.h"

namespace berth {
namespace {

constexpr char kUnknownOutcome[] =
    "It ended after the backup that the store was restored from, and its outcome is not known";
constexpr char kTimeoutSentence[] = "Timeout: the task reached its run time limit of 5m";

struct StoredStop {
  StopCause::Kind kind;
  int32_t code;
  std::string reason;
};

// Each sentence as Berth 0.1.0 stored it.
std::vector<StoredStop> StoredStops() {
  using enum StopCause::Kind;
  return {
      {kWaitTimeLimit, 1, "TaskFailedToStart: RESOURCE:CPU after waiting 5m. It is full. Wait."},
      {kFailedToStart, 1, "It needs secrets, and the agent on h is too old for that; upgrade it"},
      {kFailedToStart, 1, "CannotPullContainerError: {} not found"},
      {kEssentialContainerExited, 2, "Essential container in task exited"},
      {kUserRequest, 3, "Task stopped by user"},
      {kRunTimeLimit, 3, kTimeoutSentence},
      {kOutcomeUnknown, 4, kUnknownOutcome},
      {kStartedAfterBackup, 4,
       "It was started on h after the backup that the store was restored from, and is left alone "
       "there"},
      {kGpuFailed, 4, "GPU GPU-1 on h failed: Xid 79 on the bus"},
      {kJobInstanceLost, 4, "Its instance was lost for 10m"},
      {kMachineRejoined, 4, "Its machine has come back as a new instance"},
      {kMachineHasOtherInstance, 4, "Its machine has another instance"},
      {kMachineVanished, 4, "Its machine, m-1, has gone: its agent is away"},
      {kHostFailure, 4, "The host rebooted"},
      {kUnhealthy, 5, "Task failed container health checks"},
      {kScaling, 5, "Scaling activity initiated by (deployment ecs-svc/1)"},
      {kInstanceDraining, 5, "Its instance, h, is draining"},
      {kDrainForced, 5, "The drain of h was forced at its deadline"},
      {kConstraintsUnmet, 5, "Its instance, h, no longer matches its constraints"},
      {kMovedForDaemon, 5, "It was moved to make room for daemon logs, metrics"},
      {kLostAndReplaced, 5, "Its instance was lost, and the task was replaced"},
      {kServiceDeleted, 5, "Its service was deleted"},
      {kMachineTerminated, 5, "Its machine, m-1, was terminated: it was idle"},
      {kOtherSchedulerStop, 5, "Its instance, h, is draining, and more"},
      {kNone, 0, ""}};
}

StopCause DecodeOld(int32_t code, const std::string& reason, bool past_run_limit) {
  store::v1::Task record;
  record.set_stop_code(code);
  record.set_stop_reason(reason);
  return StopCause::Decode(record, past_run_limit);
}

void StopWithReason(World& world, const std::string& task, const std::string& reason) {
  world.Call<v1::StopTaskResponse>(absl::StrCat("task: '", task, "', reason: '", reason, "'"));
}

TEST(StopCause, AnOldRecordGetsItsKindAndKeepsItsCodeAndSentence) {
  for (const auto& [kind, code, reason] : StoredStops()) {
    const StopCause cause = DecodeOld(code, reason, /*past_run_limit=*/true);
    EXPECT_EQ(cause.kind, kind) << reason;
    store::v1::Task rewritten;
    cause.Encode(rewritten);
    EXPECT_EQ(rewritten.stop_code(), code);
    EXPECT_EQ(rewritten.stop_reason(), reason);
    const StopCause again = StopCause::Decode(rewritten, /*past_run_limit=*/false);
    EXPECT_EQ(again.kind, kind) << reason;
    EXPECT_EQ(again.Text(), reason);
  }
}

TEST(StopCause, AUsersOldReasonIsNeverTakenForOneOfBerths) {
  for (const StoredStop& stop : StoredStops()) {
    const StopCause cause = DecodeOld(3, stop.reason, /*past_run_limit=*/false);
    EXPECT_EQ(cause.kind, StopCause::kUserRequest) << stop.reason;
    EXPECT_EQ(cause.Text(), stop.reason);
  }
}

TEST(StopCause, AKindFromANewerServerIsReadByItsCodeAndSentence) {
  store::v1::Task record;
  record.set_stop_cause(1000);
  record.set_stop_code(5);
  record.set_stop_reason("It was preempted");
  EXPECT_EQ(StopCause::Decode(record, false).code(), StopCode::kServiceSchedulerInitiated);
  EXPECT_EQ(StopCause::Decode(record, false).Text(), "It was preempted");
}

TEST(StopCause, AnOldJobRunGetsItsCauses) {
  using store::v1::JobAttempt;
  JobArray array{.stop = store::v1::JobStop()};
  array.stop->set_reason("enough");
  JobRun run;
  for (const char* reason : {"Host EC2 (instance h): gone", kUnknownOutcome, "enough", ""}) {
    run.add_attempts()->set_reason(reason);
  }
  ClassifyOldRun(run, &array);
  EXPECT_EQ(run.attempts(0).cause(), JobAttempt::CAUSE_TASK_STOPPED);
  EXPECT_EQ(run.attempts(1).cause(), JobAttempt::CAUSE_OUTCOME_UNKNOWN);
  EXPECT_EQ(run.attempts(2).cause(), JobAttempt::CAUSE_TERMINATED);
  EXPECT_EQ(run.attempts(3).cause(), JobAttempt::CAUSE_UNSPECIFIED);
  EXPECT_EQ(run.cause(), JobRun::CAUSE_UNSPECIFIED);

  run.set_stopped_at(1);
  run.set_reason("enough");
  run.mutable_attempts()->RemoveLast();
  JobRun never_placed = run;
  never_placed.clear_attempts();
  ClassifyOldRun(run, &array);
  ClassifyOldRun(never_placed, &array);
  EXPECT_EQ(run.cause(), JobRun::CAUSE_ATTEMPT);
  EXPECT_EQ(never_placed.cause(), JobRun::CAUSE_STOP_REQUEST);
}

TEST(StopCause, AUsersReasonNeverTripsTheCircuitBreaker) {
  World world;
  world.AddHost();
  const TestService web = TestService::Replicas(
      world, "web", 1, "memory: 64",
      "deploymentConfiguration: {deploymentCircuitBreaker: {enable: true, rollback: true}}");
  for (const StoredStop& stop : StoredStops())
    StopWithReason(world, web.Tasks().at(0), stop.reason);
  EXPECT_EQ(web.Rollout(), "IN_PROGRESS");
  EXPECT_EQ(web.Describe().deployments(0).failed_tasks(), 0);
}

TEST(StopCause, AUsersReasonNeverPreventsARetryEvenAcrossARestart) {
  World world;
  Batches batch(world);
  world.AddHost();
  for (const StoredStop& stop : StoredStops()) {
    const std::string job = batch.Submit(Behaves("STOP=5"), Tries(2));
    StopWithReason(world, batch.TaskOf(job), stop.reason);
    world.Restart();
    world.Advance(absl::Seconds(6));
    ASSERT_EQ(batch.StatusOf(job), "RUNNING") << stop.reason;
    EXPECT_THAT(batch.Describe(job).attempts(), SizeIs(1));
    batch.Exit(job, 0);
  }
}

TEST(StopCause, AJobsOwnRetryRulesStillMatchTheText) {
  World world;
  Batches batch(world);
  world.AddHost();
  const std::string job = batch.Submit("", Tries(3, "{onStatusReason: 'give up*', action: EXIT}"));
  StopWithReason(world, batch.TaskOf(job), "try again");
  StopWithReason(world, batch.TaskOf(job), "give up now");
  EXPECT_EQ(batch.StatusOf(job), "FAILED");
  EXPECT_THAT(batch.Describe(job).attempts(), SizeIs(2));
}

TEST(StopCause, AChildThatFailedByItselfIsNotShownAsCancelledWhateverTheReason) {
  World world;
  Batches batch(world);
  world.AddHost();
  const std::string array = batch.Submit("", ArrayOf(2));
  batch.Exit(array + ":0", 1);
  world.Call<v1::CancelJobResponse>(
      absl::StrCat("jobId: '", array, "', reason: '", batch.ReasonOf(array + ":0"), "'"));
  EXPECT_FALSE(batch.Describe(array + ":0").is_cancelled());
}

}  // namespace
}  // namespace berth
