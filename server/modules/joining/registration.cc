#include "server/modules/joining/registration.h"

#include <algorithm>

#include "absl/container/btree_set.h"
#include "absl/strings/str_cat.h"
#include "base/listing.h"
#include "base/status.h"
#include "base/text.h"
#include "model/state_tables.h"
#include "protocol/agent_features.h"

namespace berth::joining {
namespace {

using absl::StrCat;
using agent::v1::Dismissal;
using agent::v1::Hello;

constexpr int32_t kMaxAmount = 1 << 30;
constexpr int kMaxGpus = 256;
constexpr int kMaxAttributes = 200;
constexpr int kMaxReservedPorts = 1000;
constexpr int kMaxRuntimeIds = 64;
constexpr size_t kMaxTextBytes = 255;

Dismissal Dismiss(Dismissal::Reason reason, std::string message) {
  Dismissal dismissal;
  dismissal.set_reason(reason);
  dismissal.set_message(std::move(message));
  return dismissal;
}

bool IsName(const std::string& text) {
  return !text.empty() && text.size() <= kMaxTextBytes &&
         std::ranges::all_of(text, absl::ascii_isgraph);
}

// Returns what is wrong with a Hello's own fields, or an empty string.
std::string ProblemInHello(const Hello& hello) {
  if (!InstanceId::Parse(hello.instance_id())) {
    return StrCat("the instance id ", Quote(hello.instance_id()), " is not 32 hexadecimal digits");
  }
  if (!IsName(hello.host_id())) {
    return StrCat("the host id ", Quote(hello.host_id()), " is not valid; use 1 to ", kMaxTextBytes,
                  " ASCII characters with no space");
  }
  if (hello.seat().size() > kMaxTextBytes || hello.recovery_digest().size() > kMaxTextBytes ||
      hello.takeover().runtime_ids_size() > kMaxRuntimeIds ||
      (!hello.copied_from().empty() && !InstanceId::Parse(hello.copied_from()))) {
    return "what the agent says of its state folder is malformed";
  }
  if (!hello.address().empty() && !Cidr::Parse(hello.address() + "/32")) {
    return StrCat("the address ", Quote(hello.address()), " is not an IPv4 address");
  }
  for (const int32_t amount : ReadScalarResources(hello).amounts) {
    if (amount >= 0 && amount <= kMaxAmount) continue;
    std::vector<std::string> labels;
    for (const Resource resource : kScalarResources) labels.emplace_back(InfoOf(resource).label);
    return StrCat(Listed(labels, kResourceCount), " must each be from 0 to ", kMaxAmount, ", not ",
                  amount);
  }
  if (hello.gpus_size() > kMaxGpus || hello.attributes_size() > kMaxAttributes ||
      hello.reserved_tcp_ports_size() + hello.reserved_udp_ports_size() > kMaxReservedPorts) {
    return StrCat("a host may have at most ", kMaxGpus, " GPUs, ", kMaxAttributes,
                  " attributes and ", kMaxReservedPorts, " reserved ports");
  }
  absl::btree_set<std::string> gpu_ids;
  for (const agent::v1::Gpu& gpu : hello.gpus()) {
    if (!IsName(gpu.id()) || !gpu_ids.insert(gpu.id()).second) {
      return StrCat("the GPU id ", Quote(gpu.id()), " is not valid, or is given twice");
    }
  }
  for (const auto& [name, value] :
       Attributes(hello.attributes().begin(), hello.attributes().end())) {
    if (!IsAttributeName(name) || !IsAttributeValue(value)) {
      return StrCat(
          "the attribute ", Quote(name), "=", Quote(value), " is not valid; a name has 1 ",
          "to 128 letters, digits and - _ . / \\, and a value up to 128 ASCII characters");
    }
  }
  return "";
}

// Returns why the agent should not be talking to this server, or an empty string.
std::string MismatchWith(const State& state, const Hello& hello) {
  if (!hello.store_id().empty() && hello.store_id() != state.meta().store_id()) {
    return "this server has another store than the one that gave the host its tasks, so they are "
           "left alone; start the server on its own data folder, or point the agent at that server";
  }
  const uint64_t seen_epoch = std::max(
      hello.store_id().empty() ? 0 : hello.epoch(),
      hello.last_seen().store_id() == state.meta().store_id() ? hello.last_seen().epoch() : 0);
  if (seen_epoch > state.meta().epoch()) {
    return StrCat("this server's store is at epoch ", state.meta().epoch(), ", and the host has ",
                  "seen epoch ", seen_epoch, ": it is an old copy, so the host's tasks are left ",
                  "alone; start the server on the current data folder, or if that is gone use ",
                  "`berth store resume` or `berth restore`");
  }
  const Cluster* cluster = state.FindCluster(hello.cluster());
  if (cluster == nullptr || !cluster->record.active()) {
    return StrCat("there is no cluster ", Quote(hello.cluster()),
                  "; create it with `berth cluster create`, or give another --cluster");
  }
  return "";
}

// A machine of an instance group is terminated when its instance is idle, so it must not have a
// second instance.
std::optional<Dismissal> RefusalOfMachine(const State& state, const Hello& hello) {
  const Machine* machine = state.FindMachine(hello.host_id());
  if (machine == nullptr) return std::nullopt;
  if (machine->cluster() != hello.cluster()) {
    return Dismiss(
        Dismissal::REASON_INVALID,
        StrCat("machine ", machine->id(), " was launched for cluster ", machine->cluster(),
               "; pass on BERTH_CLUSTER as the driver was given it"));
  }
  const Instance* former = state.InstanceOf(*machine);
  if (former == nullptr || !former->connected) return std::nullopt;
  return Dismiss(Dismissal::REASON_WRONG_SERVER,
                 StrCat("machine ", machine->id(), " has another agent; this one ",
                        "can join once that has gone, or under another --host-id"));
}

// An agent that has lost its state folder gets back only an instance that is its host's.
std::optional<Dismissal> RefusalOfTakeover(const Instance* instance, const Hello& hello) {
  if (instance == nullptr || !instance->active) {
    return NotItsInstanceDismissal(
        "the instance that the host's containers name is not registered");
  }
  if (instance->cluster == hello.cluster() && instance->host_id == hello.host_id()) {
    return std::nullopt;
  }
  return NotItsInstanceDismissal(
      "the instance that the host's containers name has another --cluster or --host-id");
}

// Merges the GPUs in a Hello with those on record. A recorded fault stays, and a device that has
// failed or is in use stays on record even if the agent no longer finds it.
std::vector<Gpu> MergedGpus(const Instance& instance, const Hello& hello) {
  std::vector<Gpu> gpus;
  for (const agent::v1::Gpu& found : hello.gpus()) {
    const Gpu* known = instance.FindGpu(found.id());
    gpus.push_back({found.id(), Excerpt(found.model(), kMaxTextBytes), found.memory_mib(),
                    known != nullptr ? known->fault : "", /*missing=*/false,
                    Excerpt(found.obstacle(), kMaxTextBytes)});
  }
  for (const Gpu& known : instance.gpus) {
    if (std::ranges::count(gpus, known.id, &Gpu::id) > 0) continue;
    if (known.fault.empty() && instance.usage.GpuMilli(known.id) == 0) continue;
    gpus.push_back(known);
    gpus.back().missing = true;
  }
  return gpus;
}

void Apply(const Hello& hello, Instance& instance) {
  instance.host_id = hello.host_id();
  instance.address = hello.address();
  instance.seat = hello.seat();
  instance.connected = true;
  instance.lost_at = absl::Time();
  instance.capacity = ReadScalarResources(hello);
  instance.gpus = MergedGpus(instance, hello);
  instance.agent_attributes = Attributes(hello.attributes().begin(), hello.attributes().end());
  instance.agent_version = Excerpt(hello.agent_version(), kMaxTextBytes);
  instance.runtime_version = Excerpt(hello.runtime_version(), kMaxTextBytes);
  instance.features.clear();
  for (const absl::string_view feature : kAgentFeatures) {
    if (std::ranges::count(hello.features(), feature) > 0) instance.features.emplace_back(feature);
  }
  absl::btree_set<HostPort> ports;
  for (const int32_t port : hello.reserved_tcp_ports()) ports.insert(PortNumber(port));
  for (const int32_t port : hello.reserved_udp_ports()) ports.insert(PortNumber(port) + kUdp);
  instance.reserved_ports.assign(ports.begin(), ports.end());
}

}  // namespace

std::optional<Dismissal> ValidateHello(const Hello& hello) {
  std::string fault = ProblemInHello(hello);
  if (fault.empty()) return std::nullopt;
  return Dismiss(Dismissal::REASON_INVALID, std::move(fault));
}

Dismissal DeregisteredDismissal() {
  return Dismiss(Dismissal::REASON_DEREGISTERED,
                 "this instance was deregistered; start the agent again to register a new one");
}

Dismissal NotItsInstanceDismissal(std::string why) {
  return Dismiss(Dismissal::REASON_NOT_ITS_INSTANCE, std::move(why));
}

absl::StatusOr<std::optional<Dismissal>> FindConflict(const State& state, const Archive& archive,
                                                      const Hello& hello) {
  const InstanceId id = *InstanceId::Parse(hello.instance_id());
  const Instance* instance = state.FindInstance(id);
  if (hello.has_takeover()) {
    if (std::optional<Dismissal> refusal = RefusalOfTakeover(instance, hello)) return refusal;
  }
  ASSIGN_OR_RETURN(const std::optional<ArchiveEntry> former,
                   archive.Of(kFormerInstanceTable).Find(id.ToBytes()));
  std::optional<Dismissal> conflict;
  if (former || (instance != nullptr && !instance->active)) {
    conflict = DeregisteredDismissal();
  } else if (std::string mismatch = MismatchWith(state, hello); !mismatch.empty()) {
    conflict = Dismiss(Dismissal::REASON_WRONG_SERVER, std::move(mismatch));
  } else if (instance == nullptr) {
    conflict = RefusalOfMachine(state, hello);
  } else if (instance->cluster != hello.cluster()) {
    conflict = Dismiss(Dismissal::REASON_INVALID,
                       StrCat("this host is registered in cluster ", instance->cluster,
                              "; give that as --cluster, or deregister it there first"));
  }
  return conflict;
}

absl::StatusOr<Registration> RegisterInstance(Transaction& transaction, const Archive& archive,
                                              const Hello& hello,
                                              const std::optional<Incumbent>& incumbent) {
  const State& state = transaction.state();
  ASSIGN_OR_RETURN(std::optional<Dismissal> conflict, FindConflict(state, archive, hello));
  if (conflict) return Registration{.dismissal = *std::move(conflict)};
  const InstanceId id = *InstanceId::Parse(hello.instance_id());
  const Instance* instance = state.FindInstance(id);
  if (instance == nullptr) {
    Instance added{.id = id, .cluster = hello.cluster()};
    Apply(hello, added);
    return Registration{&transaction.AddInstance(std::move(added))};
  }
  if (incumbent) conflict = RefusalOfRival(hello, *instance, *incumbent, transaction.now());
  if (conflict) return Registration{.dismissal = *std::move(conflict)};
  transaction.UpdateInstance(*instance, [&](Instance& changed) { Apply(hello, changed); });
  for (const auto& [ordinal, task] : instance->tasks) {
    if (!task->unreachable()) continue;
    transaction.UpdateTask(*task, [](Task& changed) { changed.unreachable_at = absl::Time(); });
  }
  return Registration{instance};
}

}  // namespace berth::joining
