#include "storage/verify.h"

#include <algorithm>
#include <functional>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "berth/store/v1/archive.pb.h"
#include "model/consistency.h"
#include "model/state.h"
#include "storage/archive.h"
#include "storage/load_tables.h"

namespace berth {
namespace {

using absl::StrCat;

absl::Status Require(bool holds, absl::string_view fault) {
  return holds ? absl::OkStatus() : absl::DataLossError(fault);
}

class Verifier {
 public:
  Verifier(const StoreReader& store, ModuleTables module_tables) : store_(store) {
    state_.AddTables(tables_);
    Archive::AddTables({}, tables_);
    for (const AnyTable* table : module_tables) tables_.AddUnowned(*table);
  }

  absl::StatusOr<StoreReport> Run(StateCheck check_further) && {
    for (const auto& [table, load, retention] : tables_.entries()) {
      if (!table->archived) RETURN_IF_ERROR(Walk(table->id, table->name, load));
    }
    RETURN_IF_ERROR(Require(!state_.meta().store_id().empty(), "it has no record of its identity"));
    RETURN_IF_ERROR(CheckConsistency(state_));
    if (check_further != nullptr) RETURN_IF_ERROR(check_further(state_));
    RETURN_IF_ERROR(archive_.Load(tables_));
    for (const auto& [table, load, retention] : tables_.entries()) {
      if (table->archived) RETURN_IF_ERROR(CheckArchived(*table));
      report_.needs_key_files |= table->needs_key_files && RowsIn(table->id) > 0;
    }
    for (char id = kFirstTableId; id <= kLastTableId; ++id) {
      if (tables_.contains(id)) continue;
      RETURN_IF_ERROR(Walk(id, "row", [](absl::string_view, absl::string_view) {
        return absl::DataLossError("the key is of no known table");
      }));
    }
    FindConflicts();
    return std::move(report_);
  }

 private:
  // Counts and checks each row of a table.
  absl::Status Walk(char id, absl::string_view name, const TableSet::Loader& check) {
    return ForEachRow(store_, id, name, [&](absl::string_view key, absl::string_view value) {
      ++report_.rows[id];
      const absl::Status status = check(key, value);
      return Require(status.ok(), status.message());
    });
  }

  int64_t RowsIn(char id) const { return report_.rows.contains(id) ? report_.rows.at(id) : 0; }

  // Counts each row of a table of the history, and notes those that fail the check.
  absl::Status WalkHistory(char id, absl::string_view name, const TableSet::Loader& check) {
    return Walk(id, name, [&](absl::string_view key, absl::string_view value) {
      const absl::Status status = check(key, value);
      if (!status.ok()) NoteDamage(InRow(name, RowKey(id, key), status).message());
      return absl::OkStatus();
    });
  }

  void NoteDamage(absl::string_view damage) {
    if (report_.damaged_history.size() == StoreReport::kMaxConflicts) return;
    report_.damaged_history.emplace_back(damage);
  }

  absl::Status CheckArchived(const AnyTable& table) {
    RETURN_IF_ERROR(WalkHistory(table.id, table.name,
                                std::bind_front(&Verifier::CheckEntry, this, std::cref(table))));
    if (archive_.Of(table).was_recounted()) {
      NoteDamage(StrCat("the totals of the table that holds each ", table.name, " are wrong"));
    }
    if (table.labels_id != 0) {
      RETURN_IF_ERROR(WalkHistory(table.labels_id, StrCat("label of a ", table.name),
                                  [](absl::string_view /*key*/, absl::string_view value) {
                                    store::v1::LabelledRecords row;
                                    return ParseRecord(value, row);
                                  }));
    }
    if (table.index_id == 0) return absl::OkStatus();
    return WalkHistory(table.index_id, StrCat("name of a ", table.name),
                       std::bind_front(&Verifier::CheckName, this, std::cref(table)));
  }

  // The name of a damaged record may outlast it, which does no harm.
  absl::Status CheckName(const AnyTable& table, absl::string_view /*name*/,
                         absl::string_view key) const {
    ASSIGN_OR_RETURN(const std::optional<std::string> row, store_.Get(table.RowKey(key)));
    return Require(row || ReadBigEndian(key) <= archive_.Of(table).last_dropped(),
                   "the record is missing");
  }

  absl::Status CheckEntry(const AnyTable& table, absl::string_view key,
                          absl::string_view value) const {
    store::v1::Archived entry;
    RETURN_IF_ERROR(ParseRecord(value, entry));
    if (table.index_id != 0) {
      ASSIGN_OR_RETURN(const std::optional<std::string> number,
                       store_.Get(RowKey(table.index_id, entry.name())));
      RETURN_IF_ERROR(Require(number == key, "its name does not lead to it"));
    }
    return table.Check(state_, key, entry.record());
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
      for (const Resource resource : kScalarResources) {
        Conflict(usage.resources[resource] > host->capacity[resource], *host,
                 StrCat("tasks hold more ", InfoOf(resource).label, " than it has"));
      }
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
  TableSet tables_{state_};
  Archive archive_{store_};
  StoreReport report_;
};

}  // namespace

absl::StatusOr<StoreReport> VerifyStore(const StoreReader& store, ModuleTables module_tables,
                                        StateCheck check_further) {
  return Verifier(store, module_tables).Run(check_further);
}

}  // namespace berth
