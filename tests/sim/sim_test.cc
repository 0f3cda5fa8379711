#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/match.h"
#include "berth/agent/v1/messages.pb.h"
#include "berth/etcd/v1/etcd.pb.h"
#include "berth/store/v1/records.pb.h"
#include "berth/v1/explanation.pb.h"
#include "berth/v1/job.pb.h"
#include "berth/v1/service.pb.h"
#include "berth/v1/task.pb.h"
#include "model/state.h"
#include "model/state_tables.h"
#include "tests/sim/simulation.h"
#include "tests/support/fake_cloud.h"
#include "tests/support/memory_disk.h"

namespace berth::sim {
namespace {

using google::protobuf::Message;

constexpr uint64_t kSeeds = 500;

TEST(Simulation, KeepsEveryPromiseAndReachesEveryFaultAndState) {
  Coverage coverage;
  for (uint64_t seed = 1; seed <= kSeeds; ++seed) {
    const Result result = Simulate({seed});
    EXPECT_EQ(result.violation, "") << "replay it with berth_sim --trace " << seed;
    coverage.Add(result.coverage);
  }
  for (const Coverage::Row& row : coverage.rows()) {
    EXPECT_TRUE(row.times > 0 || absl::StartsWith(row.name, "limit:")) << "never: " << row.name;
  }
}

TEST(Simulation, ASeedReplaysExactlyWithOrWithoutATrace) {
  std::string previous;
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    std::string one;
    std::string other;
    const Result traced = Simulate({seed, [&](const std::string& line) { one += line + "\n"; }});
    Simulate({seed, [&](const std::string& line) { other += line + "\n"; }});
    EXPECT_TRUE(one == other) << seed;
    EXPECT_TRUE(one != previous) << seed;
    EXPECT_TRUE(traced.coverage.rows() == Simulate({seed}).coverage.rows()) << seed;
    previous = one;
  }
}

// Expects that some seed catches the planted bug. All these seeds pass without it.
void ExpectCaught(Invariant invariant, const PlantedBugs& planted_bugs, const std::string& words) {
  for (uint64_t seed = 1; seed <= kSeeds; ++seed) {
    const std::string violation =
        Simulate({.seed = seed, .only = invariant, .planted_bugs = planted_bugs}).violation;
    if (absl::StrContains(violation, words)) return;
  }
  ADD_FAILURE() << "no seed says: " << words;
}

// Returns a hook that changes the messages of one type.
template <typename Type>
std::function<void(Message&)> Changing(void (*change)(Type&)) {
  return [change](Message& message) {
    if (auto* typed = dynamic_cast<Type*>(&message)) change(*typed);
  };
}

// Returns a link that changes each task's status as an agent reports it.
PlantedBugs Misreporting(void (*change)(agent::v1::TaskStatus&)) {
  return {.link = [change](Message& message) {
    auto* sent = dynamic_cast<agent::v1::AgentMessage*>(&message);
    if (sent == nullptr || !sent->has_report()) return;
    for (agent::v1::TaskStatus& task : *sent->mutable_report()->mutable_tasks()) change(task);
  }};
}

PlantedBugs Retagging(const std::string& key, const std::string& value) {
  return {.request = [=](Message& message) {
    auto* request = dynamic_cast<v1::CreateServiceRequest*>(&message);
    if (request == nullptr || request->scheduling_strategy() != "DAEMON") return;
    v1::Tag* tag = nullptr;
    for (v1::Tag& given : *request->mutable_tags()) tag = given.key() == key ? &given : tag;
    if (tag == nullptr) tag = request->add_tags();
    tag->set_key(key);
    tag->set_value(value);
  }};
}

TEST(Check1, CatchesADiskThatForgetsWhatItSynced) {
  MemoryDisk platter;
  const auto write_back = [&](MemoryDisk& cache) {
    if (cache.sequence() % 32 == 1) platter = cache;
  };
  const auto lose_cache = [&](MemoryDisk& cache) { cache = platter; };
  ExpectCaught(Invariant::kDurability, {.after_sync = write_back, .after_crash = lose_cache},
               "does not bear out the answer to RunTask");
}

TEST(Check1, CatchesAWireThatDropsTheClientToken) {
  ExpectCaught(Invariant::kDurability,
               {.request = Changing<v1::RunTaskRequest>(
                    [](v1::RunTaskRequest& request) { request.clear_client_token(); })},
               "the token of run-");
}

TEST(Check1, CatchesAWireThatDropsAJobsClientToken) {
  ExpectCaught(Invariant::kDurability,
               {.request = Changing<v1::SubmitJobRequest>(
                    [](v1::SubmitJobRequest& request) { request.clear_client_token(); })},
               "the token of job-");
}

// Lets a leader write, and confirm that it leads, whatever has happened in etcd.
void RemoveFence(etcd::v1::TxnRequest& request) {
  if (!request.conditions().empty() && request.conditions(0).creation() != 0)
    request.clear_conditions();
}

TEST(Check1, CatchesALogWithoutAFence) {
  const PlantedBugs unfenced{.etcd = Changing(RemoveFence)};
  ExpectCaught(Invariant::kDurability, unfenced, "a deposed leader answered");
  ExpectCaught(Invariant::kDurability, unfenced,
               "the log in etcd does not go on from this store's");
}

TEST(Check1, CatchesALeaderWhoseEntriesAreNeverCommitted) {
  const auto keep_head = Changing<etcd::v1::TxnRequest>([](etcd::v1::TxnRequest& request) {
    RemoveFence(request);
    if (request.then_size() == 2 && absl::EndsWith(request.then(1).put().key(), "/head"))
      *request.mutable_then(1) = request.then(0);
  });
  ExpectCaught(Invariant::kDurability, {.etcd = keep_head}, "does not bear out the answer to");
}

TEST(Check2, CatchesADiskThatKeepsWhatWasErased) {
  const auto keep = [](Batch& batch) {
    std::erase_if(batch, [](const Write& write) {
      return write.key.front() == kTaskTable.id && !write.value;
    });
  };
  ExpectCaught(Invariant::kBookings, {.write = keep}, "memory and disk differ");
}

TEST(Check2, CatchesALinkThatReportsAStopEarly) {
  const PlantedBugs hasty = Misreporting([](agent::v1::TaskStatus& task) {
    if (task.phase() == agent::v1::PHASE_STOPPING) task.set_phase(agent::v1::PHASE_STOPPED);
  });
  ExpectCaught(Invariant::kBookings, hasty, "whose resources count as free");
}

TEST(Check2, CatchesALinkThatShrinksAHostUnderItsTasks) {
  const auto shrink = Changing<agent::v1::AgentMessage>([](agent::v1::AgentMessage& message) {
    if (message.hello().epoch() > 0) message.mutable_hello()->set_memory_mib(100);
  });
  ExpectCaught(Invariant::kBookings, {.link = shrink}, "memory is overbooked");
}

TEST(Check3, CatchesAWireThatLosesTheMinimumHealth) {
  const auto lower = Changing<v1::CreateServiceRequest>([](v1::CreateServiceRequest& request) {
    request.mutable_deployment_configuration()->set_minimum_healthy_percent(0);
  });
  ExpectCaught(Invariant::kOrder, {.request = lower}, "healthy of");
}

TEST(Check3, CatchesAWireThatChangesTheOrderOfDaemons) {
  ExpectCaught(Invariant::kOrder, Retagging("berth:gate", "false"), "before its daemons");
  ExpectCaught(Invariant::kOrder, Retagging("berth:after", "nobody"), "before logs was up");
  ExpectCaught(Invariant::kOrder, Retagging("berth:drain", "with-tasks"),
               "daemon logs was stopped");
}

TEST(Check3, CatchesALinkThatSaysThatNoTaskAnswers) {
  const PlantedBugs deaf = Misreporting([](agent::v1::TaskStatus& task) {
    for (agent::v1::ContainerStatus& container : *task.mutable_containers()) {
      if (container.probe() == agent::v1::PROBE_STATE_ANSWERING)
        container.set_probe(agent::v1::PROBE_STATE_FAILING);
    }
  });
  ExpectCaught(Invariant::kOrder, deaf, "answers, and was stopped as one that does not");
}

TEST(Check4, CatchesADriverThatTerminatesAnotherMachine) {
  const auto confuse = [](DriverCall& call, FakeCloud& cloud) {
    if (call.verb == DriverCall::kTerminate && !cloud.servers.empty())
      call.machines = {cloud.servers.begin()->first};
  };
  ExpectCaught(Invariant::kMachines, {.driver = confuse}, "was terminated while it ran task");
}

TEST(Check4, CatchesADriverThatLaunchesTwoForOne) {
  const auto twice = [](DriverCall& call, FakeCloud& cloud) {
    if (call.verb == DriverCall::kLaunch) cloud.servers[call.machines[0] + "-twin"] = {call.group};
  };
  ExpectCaught(Invariant::kMachines, {.driver = twice}, "has no record of it");
}

TEST(Check5, CatchesALinkThatSwallowsAssignments) {
  const auto swallow = Changing<agent::v1::ServerMessage>([](agent::v1::ServerMessage& message) {
    if (message.has_assignments()) message.mutable_assignments()->clear_tasks();
  });
  ExpectCaught(Invariant::kConvergence, {.link = swallow}, "stays PENDING");
}

TEST(Check5, CatchesALinkThatKeepsAStoppedTaskInItsSecurityGroup) {
  const auto keep = Changing<agent::v1::ServerMessage>([](agent::v1::ServerMessage& message) {
    if (!message.has_firewall_update()) return;
    for (auto& change : *message.mutable_firewall_update()->mutable_sets()) change.clear_removed();
  });
  ExpectCaught(Invariant::kConvergence, {.link = keep}, "the wrong members");
}

TEST(Check2, CatchesALinkThatHidesAMissingVolume) {
  const auto hide = Changing<agent::v1::AgentMessage>([](agent::v1::AgentMessage& message) {
    if (!message.has_volume_report()) return;
    for (auto& volume : *message.mutable_volume_report()->mutable_volumes()) volume.clear_problem();
  });
  ExpectCaught(Invariant::kBookings, {.link = hide}, "lacks the volume");
}

TEST(Check5, CatchesAChangeThatNoControllerWasMarkedFor) {
  std::set<InstanceId> closed;
  const auto close_gates = [&](const State& state) {
    for (const auto& [id, instance] : state.instances()) {
      if (!instance->gated && closed.insert(id).second) instance->gated = true;
    }
  };
  ExpectCaught(Invariant::kConvergence, {.memory = close_gates}, "marking every key changed");
}

TEST(Check5, CatchesAFalseExplanation) {
  const auto blame_cpu = Changing<v1::Explanation>([](v1::Explanation& why) {
    for (v1::FailedCheck& failed : *why.mutable_failed_checks()) {
      if (failed.check() == "MEMORY") failed.set_check("CPU");
    }
  });
  ExpectCaught(Invariant::kConvergence, {.explanation = blame_cpu}, "the checks that fail are");
  const auto despair =
      Changing<v1::Explanation>([](v1::Explanation& why) { why.set_verdict("NEVER_FITS"); });
  ExpectCaught(Invariant::kConvergence, {.explanation = despair}, "could hold it");
}

TEST(Check5, CatchesWorkThatOnlyARestartFinds) {
  const auto inflate = [](Batch& batch) {
    for (Write& write : batch) {
      store::v1::Service service;
      if (write.key.front() != kServiceTable.id ||
          !service.ParseFromString(write.value.value_or("")) ||
          service.document().desired_count() == 0) {
        continue;
      }
      service.mutable_document()->set_desired_count(service.document().desired_count() + 1);
      write.value = service.SerializeAsString();
    }
  };
  ExpectCaught(Invariant::kConvergence, {.write = inflate}, "a restart changed");
}

TEST(Check6, CatchesALinkThatReportsSuccessAsFailure) {
  const PlantedBugs gloomy = Misreporting([](agent::v1::TaskStatus& task) {
    for (agent::v1::ContainerStatus& container : *task.mutable_containers()) {
      if (container.has_exit_code()) container.set_exit_code(1);
    }
  });
  ExpectCaught(Invariant::kOnce, gloomy, "after it had succeeded");
}

TEST(Check6, CatchesALinkThatReportsARunningJobAsEnded) {
  const PlantedBugs hasty = Misreporting([](agent::v1::TaskStatus& task) {
    if (task.phase() == agent::v1::PHASE_RUNNING) task.set_phase(agent::v1::PHASE_STOPPED);
  });
  ExpectCaught(Invariant::kOnce, hasty, "while it runs");
}

TEST(Check6, CatchesAWireThatGivesAJobMoreAttempts) {
  const auto add_one = Changing<v1::SubmitJobRequest>(
      [](v1::SubmitJobRequest& request) { request.mutable_retry_strategy()->set_attempts(4); });
  ExpectCaught(Invariant::kOnce, {.request = add_one}, "though it has one attempt");
}

TEST(Check6, CatchesAnInventoryThatHidesWhatRanAfterTheBackup) {
  const auto hide = Changing<agent::v1::AgentMessage>([](agent::v1::AgentMessage& message) {
    if (message.has_inventory()) message.mutable_inventory()->clear_tasks();
  });
  ExpectCaught(Invariant::kOnce, {.link = hide}, "was started on");
}

TEST(Check6, CatchesALinkThatMakesACopyLookLikeItsOriginal) {
  const auto disguise = Changing<agent::v1::AgentMessage>([](agent::v1::AgentMessage& message) {
    if (message.has_hello()) message.mutable_hello()->set_seat("the same");
  });
  ExpectCaught(Invariant::kOnce, {.link = disguise}, "took the instance of");
}

TEST(Check7, CatchesALinkThatSaysThatASoundEngineHangs) {
  const auto slander = Changing<agent::v1::AgentMessage>([](agent::v1::AgentMessage& message) {
    if (message.has_report()) message.mutable_report()->set_engine_problem("it hangs");
  });
  ExpectCaught(Invariant::kHosts, {.link = slander}, "is sound, and was set aside");
}

TEST(Check7, CatchesALinkThatBlamesAJobForItsHost) {
  const PlantedBugs unjust = Misreporting([](agent::v1::TaskStatus& task) {
    for (agent::v1::ContainerStatus& container : *task.mutable_containers())
      container.set_cannot_start_anywhere(task.stop_cause() ==
                                          agent::v1::STOP_CAUSE_FAILED_TO_START);
  });
  ExpectCaught(Invariant::kHosts, unjust, "failed on a broken host");
}

TEST(Check7, CatchesALinkThatHidesFailedStarts) {
  const PlantedBugs hopeful = Misreporting([](agent::v1::TaskStatus& task) {
    if (task.stop_cause() == agent::v1::STOP_CAUSE_FAILED_TO_START &&
        !task.containers(0).cannot_start_anywhere()) {
      task.set_phase(agent::v1::PHASE_PENDING);
    }
  });
  ExpectCaught(Invariant::kHosts, hopeful, "though a sound host has room");
}

TEST(Check8, CatchesALinkThatDropsTheProbes) {
  const auto drop = Changing<agent::v1::ServerMessage>([](agent::v1::ServerMessage& message) {
    if (!message.has_assignments()) return;
    for (agent::v1::Assignment& task : *message.mutable_assignments()->mutable_tasks())
      task.clear_probes();
  });
  ExpectCaught(Invariant::kEndpoints, {.link = drop}, "it has never answered");
}

TEST(Check8, CatchesALinkThatHidesFailedProbes) {
  const PlantedBugs hopeful = Misreporting([](agent::v1::TaskStatus& task) {
    for (agent::v1::ContainerStatus& container : *task.mutable_containers()) {
      if (container.probe() == agent::v1::PROBE_STATE_FAILING)
        container.set_probe(agent::v1::PROBE_STATE_ANSWERING);
    }
  });
  ExpectCaught(Invariant::kEndpoints, hopeful, "it has stopped answering");
}

}  // namespace
}  // namespace berth::sim
