#include "tests/sim/cloud.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "tests/sim/host.h"
#include "tests/sim/server.h"

namespace berth::sim {
namespace {

constexpr absl::Duration kLongestCall = absl::Seconds(2);
constexpr absl::Duration kDriverTimeout = absl::Seconds(40);
constexpr absl::Duration kLongestBoot = absl::Seconds(15);

std::string DescribeCall(const DriverCall& call) {
  constexpr std::array kVerbs{"list", "launch", "terminate", "resize", "protect"};
  return absl::StrCat(kVerbs[call.verb], " ", call.group, call.machines.empty() ? "" : " ",
                      absl::StrJoin(call.machines, " "),
                      call.verb == DriverCall::kResize ? absl::StrCat(" to ", call.size) : "");
}

}  // namespace

Cloud::Cloud(Stage& stage, sim::Server& server, Fleet& fleet)
    : stage_(stage), server_(server), fleet_(fleet), odds_(stage.dice.OneOf({2, 4, 10})) {
  own_size.max = 3;
}

void Cloud::Later(absl::Duration delay, std::function<void()> action) {
  ++under_way_;
  stage_.After(delay, [this, action = std::move(action)] {
    --under_way_;
    action();
  });
}

void Cloud::Start(DriverCall call) {
  const int life = server_.calling_life();
  if (stage_.Strikes(Fault::kDriverHangs, call.group, 2 * odds_)) {
    // The driver is killed at its timeout, but what it asked of the cloud may still happen.
    if (stage_.dice.OneIn(2))
      Later(stage_.dice.UpTo(2 * kDriverTimeout), [this, call] { Act(call); });
    return Later(kDriverTimeout, [this, call, life] {
      Answer(call, life, {.status = absl::DeadlineExceededError("it timed out")});
    });
  }
  Later(stage_.dice.UpTo(kLongestCall), [this, call, life] {
    const DriverResult result = Misbehave(call);
    Later(stage_.dice.UpTo(kLongestCall / 4),
          [this, call, life, result] { Answer(call, life, result); });
  });
}

DriverResult Cloud::Misbehave(const DriverCall& call) {
  const bool lists = call.verb == DriverCall::kList;
  if (stage_.Strikes(Fault::kDriverFails, call.group, odds_))
    return {.status = absl::UnavailableError("out of order")};
  if (!lists && stage_.Strikes(Fault::kDriverPretends, call.group, odds_)) return {};
  DriverResult result = Act(call);
  if (lists) {
    Distort(call, result.members);
  } else if (stage_.Strikes(Fault::kDriverFailsAfterActing, call.group, odds_)) {
    result.status = absl::UnavailableError("the connection broke");
  }
  return result;
}

DriverResult Cloud::Act(DriverCall call) {
  if (stage_.options.sabotage.driver) stage_.options.sabotage.driver(call, *this);
  const GroupSpec& spec =
      *std::ranges::find(server_.settings().groups, call.group, &GroupSpec::name);
  if (call.verb != DriverCall::kList) stage_.Note("cloud", "does ", DescribeCall(call));
  if (call.verb == DriverCall::kTerminate) {
    const auto server = servers.find(call.machines[0]);
    if (spec.picks_machines && (server == servers.end() || server->second.leaving))
      return {.status = absl::NotFoundError("no such member")};
    if (server != servers.end()) on_terminate(server->first);
  }
  return Carry(call, spec);
}

void Cloud::Distort(const DriverCall& call, std::vector<Member>& members) {
  std::vector<Member>& last = last_listings_[call.group];
  const std::vector<Member> truth = members;
  if (stage_.Strikes(Fault::kStaleListing, call.group, odds_)) {
    members = last;
  } else if (!members.empty() && stage_.Strikes(Fault::kShortListing, call.group, odds_ / 2)) {
    // The same machines go missing each time, as they would if a later page could not be read.
    members.resize(stage_.dice.Below(members.size()));
  }
  for (const Member& member : truth) {
    if (std::ranges::count(members, member.id, &Member::id) == 0) ++omissions_[member.id];
  }
  last = members;
}

void Cloud::Answer(const DriverCall& call, int life, DriverResult result) {
  if (!server_.lives(life)) return;
  if (stage_.tracing() && (stage_.stormy || call.verb != DriverCall::kList)) {
    std::string answer = result.status.ok() ? "ok" : std::string(result.status.message());
    for (const Member& member : result.members) answer += " " + member.id;
    stage_.Note("driver", DescribeCall(call), " -> ", answer);
  }
  result.call = call.id;
  server_.Post(life,
               [result = std::move(result)](Engine& engine) { engine.OnDriverResult(result); });
}

void Cloud::PowerOn(const DriverCall& call, const std::string& id) {
  stage_.Note("cloud", "makes ", id);
  if (stage_.Strikes(Fault::kDudMachine, id, 2 * odds_)) return;
  const MachineType& type = call.type;
  Later(stage_.dice.UpTo(kLongestBoot),
        [this, id,
         hardware = Hardware{type.cpu, type.memory_mib, type.gpus, type.enis, call.zone, "r1",
                             call.join_token}] {
          if (servers.contains(id) && fleet_.Find(id) == nullptr) fleet_.Add(id, hardware);
        });
}

void Cloud::PowerOff(const std::string& id) {
  if (Host* host = fleet_.Find(id)) host->PowerOff();
}

void Cloud::Reclaim(const std::string& id, absl::Duration notice) {
  servers.at(id).leaving = true;
  Later(notice, [this, id] { Destroy(id); });
}

}  // namespace berth::sim
