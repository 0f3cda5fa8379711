#include "storage/verify.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "berth/agent/v1/messages.pb.h"
#include "berth/store/v1/access.pb.h"
#include "berth/store/v1/archive.pb.h"
#include "berth/store/v1/trust.pb.h"
#include "model/encoding.h"
#include "model/job_state.h"
#include "storage/tables.h"

namespace berth {
namespace {

using absl::StrCat;

// The archive's shelves that have names: the table of records, and that of names.
constexpr std::array<std::pair<Table, Table>, 6> kNamedArchiveTables{{
    {Table::kStoppedTask, Table::kStoppedTaskName},
    {Table::kFormerInstance, Table::kFormerInstanceName},
    {Table::kIdempotencyRecord, Table::kIdempotencyRecordName},
    {Table::kFinishedJob, Table::kFinishedJobName},
    {Table::kFinishedChild, Table::kFinishedChildName},
    {Table::kLogTail, Table::kLogTailName},
}};

template <typename Record>
absl::Status Parses(absl::string_view bytes) {
  Record record;
  return ParseRecord(bytes, record);
}

absl::Status Require(bool holds, absl::string_view fault) {
  return holds ? absl::OkStatus() : absl::DataLossError(fault);
}

class Verifier {
 public:
  explicit Verifier(const StoreReader& store) : store_(store) {}

  absl::StatusOr<StoreReport> Run() && {
    std::vector<Table> live(kLiveTables.begin(), kLiveTables.end());
    live.insert(live.end(), kJobTables.begin(), kJobTables.end());
    for (const Table table : live) RETURN_IF_ERROR(Walk(table, &Verifier::LoadLive));
    RETURN_IF_ERROR(Require(!state_.meta().store_id().empty(), "it has no record of its identity"));
    for (char byte = kFirstTableByte; byte <= kLastTableByte; ++byte) {
      const auto table = static_cast<Table>(byte);
      if (std::ranges::count(live, table) == 0) RETURN_IF_ERROR(Walk(table, &Verifier::CheckOther));
    }
    RETURN_IF_ERROR(CheckNamesAreAllUsed());
    RETURN_IF_ERROR(CheckTasks());
    FindConflicts();
    return std::move(report_);
  }

 private:
  using Check = absl::Status (Verifier::*)(absl::string_view key, absl::string_view value);

  absl::Status Walk(Table table, Check check) {
    absl::Status fault;
    RETURN_IF_ERROR(store_.Scan(
        Key(table), Direction::kForward, [&](absl::string_view key, absl::string_view value) {
          ++report_.rows[table];
          const absl::Status status = (this->*check)(key, value);
          if (status.ok()) return true;
          fault = absl::DataLossError(
              StrCat("in the ", NameOf(table).empty() ? "row" : NameOf(table), " with key ",
                     absl::BytesToHexString(key.substr(0, 40)), ", ", status.message()));
          return false;
        }));
    return fault;
  }

  absl::Status LoadLive(absl::string_view key, absl::string_view value) {
    RETURN_IF_ERROR(state_.Load(key, value));
    const uint64_t number = ReadBigEndian(key.substr(1));
    if (TableOf(key) == Table::kTask) {
      ASSIGN_OR_RETURN(const Task task, state_.DecodeTask(value));
      return Require(task.ordinal == number && number <= state_.meta().last_task_ordinal() &&
                         std::ssize(state_.tasks()) == report_.rows[Table::kTask],
                     "the task's number or id is not its own");
    }
    if (TableOf(key) != Table::kInstance) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Instance instance, DecodeInstance(value));
    return Require(instance.ordinal == number && number <= state_.meta().last_instance_ordinal() &&
                       std::ssize(state_.instances()) == report_.rows[Table::kInstance],
                   "the instance's number or id is not its own");
  }

  absl::Status CheckOther(absl::string_view key, absl::string_view value) {
    const Table table = TableOf(key);
    RETURN_IF_ERROR(Require(!NameOf(table).empty(), "the key is of no known table"));
    if (table == Table::kAccessKey) return Parses<store::v1::AccessKeyRecord>(value);
    if (table == Table::kFamilyOwner) return Parses<store::v1::FamilyOwner>(value);
    if (table == Table::kHostCredential) return Parses<store::v1::HostRecord>(value);
    if (table == Table::kJoinToken) return Parses<store::v1::JoinToken>(value);
    if (table == Table::kSecret) return Parses<store::v1::Secret>(value);
    if (table == Table::kArchiveTotals) {
      // It sorts before every table.
      return ParseRecord(value, totals_[static_cast<Table>(key.back())]);
    }
    // A name is checked with its record.
    const bool is_name =
        std::ranges::count(kNamedArchiveTables, table, &std::pair<Table, Table>::second) > 0;
    return is_name ? absl::OkStatus() : CheckArchived(key, value);
  }

  absl::Status CheckArchived(absl::string_view key, absl::string_view value) {
    const Table table = TableOf(key);
    store::v1::Archived entry;
    RETURN_IF_ERROR(ParseRecord(value, entry));
    RETURN_IF_ERROR(Require(ReadBigEndian(key.substr(1)) <= totals_[table].last_number(),
                            "its number is beyond its shelf's last"));
    for (const auto& [records, names] : kNamedArchiveTables) {
      if (records != table) continue;
      ASSIGN_OR_RETURN(const std::optional<std::string> number,
                       store_.Get(Key(names, entry.name())));
      RETURN_IF_ERROR(Require(number == key.substr(1), "its name does not lead to it"));
    }
    const std::string& record = entry.record();
    if (table == Table::kStoppedTask) return state_.DecodeTask(record).status();
    if (table == Table::kFormerInstance) return DecodeInstance(record).status();
    if (table == Table::kIdempotencyRecord) return Parses<store::v1::Receipt>(record);
    if (table == Table::kFinishedChild) return Parses<store::v1::JobRun>(record);
    if (table == Table::kLogTail) return Parses<agent::v1::TaskTail>(record);
    if (table == Table::kFinishedJob) {
      store::v1::FinishedJob finished;
      RETURN_IF_ERROR(ParseRecord(record, finished));
      return state_.jobs().DecodeJob(*finished.mutable_job()).status();
    }
    store::v1::Events run;
    RETURN_IF_ERROR(ParseRecord(record, run));
    for (const store::v1::Event& event : run.events()) {
      RETURN_IF_ERROR(event.has_task() ? state_.DecodeTask(event.task()).status()
                                       : DecodeInstance(event.instance()).status());
    }
    return absl::OkStatus();
  }

  absl::Status CheckNamesAreAllUsed() const {
    const auto count = [&](Table table) {
      return report_.rows.contains(table) ? report_.rows.at(table) : 0;
    };
    for (const auto& [records, names] : kNamedArchiveTables) {
      RETURN_IF_ERROR(Require(count(records) == count(names),
                              StrCat("an archived ", NameOf(records), " is named, but missing")));
    }
    return absl::OkStatus();
  }

  absl::Status CheckTasks() const {
    for (const auto& [id, task] : state_.tasks()) {
      const std::string& service = task->task_template->record.service();
      if (task->task_template->in_service() &&
          state_.FindCluster(task->cluster())->FindService(service) == nullptr) {
        return MissingRecord("service", service);
      }
      if (task->placement &&
          state_.FindInstance(task->placement->instance)->cluster != task->cluster()) {
        return absl::DataLossError(
            StrCat("task ", id.ToString(), " is on an instance of another cluster"));
      }
    }
    return absl::OkStatus();
  }

  void Conflict(bool found, const Instance& instance, absl::string_view what) {
    if (!found || report_.conflicts.size() == StoreReport::kMaxConflicts) return;
    report_.conflicts.push_back(
        StrCat("on ", instance.host_id, " (", instance.id.Short(), "), ", what));
  }

  void FindConflicts() {
    absl::flat_hash_map<std::pair<uint32_t, Ipv4>, int> addresses;  // Ordinal 0 is for shared ones.
    for (const auto& [id, host] : state_.instances()) {
      const Usage& usage = host->usage;
      Conflict(usage.cpu > host->cpu, *host, "tasks hold more CPU than it has");
      Conflict(usage.memory_mib > host->memory_mib, *host, "tasks hold more memory than it has");
      Conflict(usage.enis > host->enis, *host, "tasks hold more ENI slots than it has");
      for (const auto& [gpu, milli] : usage.gpu_milli) {
        Conflict(milli > kWholeGpu, *host, StrCat("tasks hold more than all of GPU ", gpu));
      }
      const auto twice = std::adjacent_find(usage.ports.begin(), usage.ports.end());
      if (twice != usage.ports.end()) {
        Conflict(true, *host, StrCat("two tasks hold port ", PortName(*twice)));
      }
      for (const auto& [ordinal, task] : host->tasks) {
        const std::optional<Interface>& interface = task->placement->interface;
        if (!interface) continue;
        Conflict(++addresses[{interface->host_local ? host->ordinal : 0, interface->address}] > 1,
                 *host, StrCat("a second task holds address ", FormatIpv4(interface->address)));
      }
    }
  }

  const StoreReader& store_;
  State state_{Subnets()};
  std::map<Table, store::v1::ShelfTotals> totals_;
  StoreReport report_;
};

}  // namespace

absl::StatusOr<StoreReport> VerifyStore(const StoreReader& store) { return Verifier(store).Run(); }

}  // namespace berth
