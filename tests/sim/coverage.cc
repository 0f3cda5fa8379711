#include "tests/sim/coverage.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace berth::sim {
namespace {

constexpr std::array kFaultNames{
    "server crashes",
    "server freezes",
    "disk stalls",
    "server's clock steps forward",
    "server's clock is wrong by a year, for a while",
    "server's clock steps back",
    "backup is restored",
    "backup is restored with --hold",
    "data folder is put back by hand",
    "request is lost",
    "reply is lost",
    "link message is delayed",
    "link message is repeated",
    "link is cut",
    "host is partitioned",
    "agent restarts",
    "host reboots",
    "host comes back without its state",
    "agent's state folder is wiped",
    "agent's state folder is copied to a new host",
    "host is lost for good",
    "host fails every start",
    "container engine hangs",
    "host's clock steps",
    "container crashes",
    "container turns unhealthy",
    "container stops answering",
    "GPU fails",
    "host gets an interruption notice",
    "driver fails",
    "driver acts, and says that it failed",
    "driver hangs",
    "driver does nothing, and says that it succeeded",
    "listing omits machines",
    "listing is stale",
    "machine never boots",
    "group ends a machine by itself",
    "leader is deposed, and does not know",
    "follower crashes",
    "follower comes back without its store",
    "etcd is out of reach",
    "call to etcd is lost",
    "call to etcd takes effect, and times out",
    "call to etcd times out, and takes effect later",
    "call to etcd is sent twice",
};

constexpr std::array kCoveragePointNames{
    "full audit",
    "commit checked",
    "crash discards unsynced writes",
    "server starts with a clock that is behind its store",
    "client retries a call",
    "client token is answered again",
    "container starts",
    "wait is explained, and checked",
    "room is reserved from a task that fits it",
    "server starts with reserved room",
    "instance is declared lost",
    "lost task is replaced",
    "stop leaves a service at its minimum health",
    "deployment is rolled back",
    "daemon starts after another",
    "daemon stops in a drain",
    "replica is moved for a daemon",
    "drain completes",
    "drain is forced",
    "drain is abandoned",
    "machine is terminated",
    "machine is adopted",
    "machine is consolidated",
    "launch fails",
    "machine vanishes",
    "job is retried",
    "multi-node job is placed",
    "late Hello supersedes a connection",
    "wiped agent asks for its containers' instance",
    "copied agent becomes a new instance",
    "server disowns an agent",
    "job's client token is answered again",
    "user rolls a service back",
    "user stops a deployment",
    "task is stopped because it does not answer",
    "endpoint is checked",
    "task that stopped answering is no endpoint",
    "silent host has no endpoint",
    "host is set aside",
    "host that was set aside is back in service",
    "server learns of a hung engine",
    "attempt does not count, since its host failed",
    "job starts on a sound host after a broken one",
    "job runs again after it failed",
    "job runs again after it was given up",
    "work runs again after an operator released it",
    "task that the backup lacks is booked",
    "work that began after the backup is adopted",
    "work is held for the operator",
    "server notices that its data folder is an old copy",
    "another server takes the lead",
    "leader starts while a deposed one runs",
    "request goes to a deposed leader",
    "deposed leader tries to write",
    "leader gives up a write, not knowing its outcome",
    "write that was given up is in the log",
    "log is trimmed",
    "write waits for room in the log",
    "server copies a checkpoint",
    "replica is compared with the leader's",
    "limit: work that was given up dies with its machine",
    "limit: a stray is reported, and left running",
    "limit: a copy takes the instance of an original that is away",
    "limit: work runs again, since no host could show that it had run",
    "limit: work that no host could show dies with its machine",
    "limit: a job waits for an engine that hung in the middle of its start",

    "cluster converges",
};

static_assert(kFaultNames.size() == kFaults && kCoveragePointNames.size() == kCoveragePoints);

}  // namespace

absl::string_view NameOfFault(Fault fault) { return kFaultNames[static_cast<size_t>(fault)]; }

Coverage::Coverage() {
  for (size_t index = 0; index < rows_.size(); ++index)
    rows_[index].name = index < kFaults ? kFaultNames[index] : kCoveragePointNames[index - kFaults];
}

void Coverage::Add(const Coverage& other) {
  for (size_t index = 0; index < rows_.size(); ++index) {
    rows_[index].times += other.rows_[index].times;
    rows_[index].seeds += other.rows_[index].seeds;
  }
}

std::string Coverage::Tables() const {
  std::string text;
  for (size_t index = 0; index < rows_.size(); ++index) {
    if (index == 0 || index == kFaults) {
      absl::StrAppend(&text, "\n| ", index == 0 ? "Fault" : "State",
                      " | Times | Seeds |\n|---|--:|--:|\n");
    }
    const Row& row = rows_[index];
    absl::StrAppend(&text, "| ", row.name, " | ", WithCommas(row.times), " | ",
                    WithCommas(row.seeds), " |\n");
  }
  return text;
}

}  // namespace berth::sim
