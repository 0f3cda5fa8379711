#include "tests/sim/cast.h"
#include "tests/sim/replicas.h"

namespace berth::sim {
namespace {

// Picks the length of an outage: too short to be noticed, long enough to be noticed, or long enough
// for a host to be declared lost.
absl::Duration Outage(Dice& dice) { return dice.UpTo(absl::Seconds(dice.OneOf({2, 30, 150}))); }

absl::Duration ClockStep(Dice& dice) { return dice.UpTo(absl::Seconds(dice.OneOf({5, 120, 600}))); }

void DisturbServer(Cast& cast, Fault fault) {
  Stage& stage = cast.stage;
  Server& server = cast.server;
  if (!server.up()) return;
  if (fault == Fault::kServerCrash && !stage.dice.OneIn(4))
    return server.CrashSoon(Outage(stage.dice) / 4);
  stage.Strikes(fault, "server");
  if (fault == Fault::kServerCrash) server.Crash(Outage(stage.dice));
  if (fault == Fault::kServerFreeze) server.Freeze(Outage(stage.dice));
  if (fault == Fault::kDiskStall) server.StallDisk(Outage(stage.dice) / 4);
  if (fault == Fault::kClockForward) server.StepClock(ClockStep(stage.dice));
  if (fault == Fault::kClockBack) server.StepClock(-ClockStep(stage.dice));
}

void TakeAway(Cast& cast, Host& host) {
  cast.cloud.servers.contains(host.name()) ? cast.cloud.Destroy(host.name()) : host.PowerOff();
}

void DisturbHost(Cast& cast, Host& host, Fault fault) {
  Dice& dice = cast.stage.dice;
  cast.stage.Strikes(fault, host.name());
  if (fault == Fault::kLinkCut) host.link.Cut();
  if (fault == Fault::kPartition) host.link.Partition(2 * Outage(dice));
  if (fault == Fault::kAgentRestart) host.RestartAgent(Outage(dice));
  if (fault == Fault::kReboot || fault == Fault::kHostRebuilt)
    host.Reboot(Outage(dice), /*wipe=*/fault == Fault::kHostRebuilt);
  if (fault == Fault::kHostLost) TakeAway(cast, host);
  if (fault == Fault::kHostClockStep) host.clock.Step(ClockStep(dice) - absl::Minutes(1));
  if (fault == Fault::kGpuFault) host.FailGpu(dice.Below(host.hardware().gpus));
  if (fault == Fault::kGroupEndsMachine) cast.cloud.Reclaim(host.name(), absl::Seconds(50));
  if (fault == Fault::kInterruption) {
    const absl::Duration notice = absl::Seconds(dice.OneOf({10, 90}));
    host.Warn(notice);
    cast.cloud.Later(notice, [&cast, &host] { TakeAway(cast, host); });
  }
  if (fault == Fault::kContainerCrash) host.CrashContainer(dice.Among(host.Running()).second);
  if (fault == Fault::kContainerSick) host.Sicken(dice.Among(host.Running()).second);
}

bool CanStrike(Cast& cast, Host& host, Fault fault) {
  if (fault == Fault::kGpuFault) return host.hardware().gpus > 0;
  if (fault == Fault::kContainerCrash || fault == Fault::kContainerSick)
    return !host.Running().empty();
  const auto server = cast.cloud.servers.find(host.name());
  return fault != Fault::kGroupEndsMachine ||
         (server != cast.cloud.servers.end() && server->second.group == "asg");
}

}  // namespace

void Disturb(Cast& cast) {
  using enum Fault;
  Stage& stage = cast.stage;
  std::vector<Fault> faults{kServerCrash,   kServerCrash,     kServerCrash,   kServerFreeze,
                            kDiskStall,     kClockForward,    kClockBack,     kLinkCut,
                            kPartition,     kPartition,       kAgentRestart,  kReboot,
                            kHostRebuilt,   kHostLost,        kHostClockStep, kContainerCrash,
                            kGpuFault,      kContainerSick,   kInterruption,  kGroupEndsMachine,
                            kLeaderDeposed, kLeaderDeposed,   kLeaderDeposed, kFollowerCrash,
                            kFollowerCrash, kFollowerRebuilt, kEtcdOutage};
  std::erase_if(faults, [&](Fault fault) { return !stage.Allows(fault); });
  if (faults.empty()) return;
  const Fault fault = stage.dice.Among(faults);
  if (fault <= kClockBack) return DisturbServer(cast, fault);
  if (fault >= kLeaderDeposed) return cast.server.replicas()->Disturb(fault, Outage(stage.dice));
  std::vector<Host*> hosts = cast.fleet.Present();
  std::erase_if(hosts, [&](Host* host) { return !CanStrike(cast, *host, fault); });
  if (!hosts.empty()) DisturbHost(cast, *stage.dice.Among(hosts), fault);
}

}  // namespace berth::sim
