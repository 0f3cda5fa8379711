#pragma once

#include <absl/container/btree_map.h>

#include <string>
#include <vector>

#include "berth/store/v1/output.pb.h"
#include "model/table.h"
#include "server/config/settings.h"
#include "server/engine/component.h"
#include "server/engine/outbox.h"
#include "server/logs/log_service.h"
#include "server/rpc/call.h"

namespace berth::logs {

using store::v1::LogGroup;

inline constexpr Table<LogGroup> kLogGroupTable({.id = 'z', .name = "log group"},
                                                [](const LogGroup& group) { return group.name(); });

// Its value is the most that each cluster's output in the group may take, in MiB.
inline constexpr absl::string_view kMaxMibTag = "berth:max-mib";

// The records of the log groups, which it keeps the log store's policy in step with. A deleted
// group's record stays for a while, to tell the log store which output to remove.
class LogGroups final : public Component {
 public:
  static constexpr size_t kMaxGroups = 10'000;

  LogGroups(Transaction& transaction, Outbox& outbox, const Settings& settings,
            LogService* service);

  void Load(LogGroup group) {
    groups_.insert_or_assign(std::string(group.name()), std::move(group));
  }
  absl::Status Start() override;

  // These include the deleted ones.
  const absl::btree_map<std::string, LogGroup>& all() const { return groups_; }
  int64_t ClearedAt(const std::string& name) const;
  // Returns null unless the group exists.
  const LogGroup* Find(absl::string_view name) const;
  // Returns the group with this name or ARN, if the caller sees it.
  absl::StatusOr<const LogGroup*> Require(const Caller& caller,
                                          absl::string_view name_or_arn) const;

  // Returns the record for a group that does not exist, or an error if there are too many.
  // `clusters` are those of the task or the confined key that creates it.
  absl::StatusOr<LogGroup> New(const std::string& name, std::vector<std::string> clusters);
  void Put(LogGroup group);
  // Notes that a task of the cluster writes to the group, which is created if need be.
  absl::Status Use(const std::string& name, const std::string& cluster);

 private:
  Transaction& transaction_;
  Outbox& outbox_;
  const Settings& settings_;
  LogService* const service_;
  absl::btree_map<std::string, LogGroup> groups_;
};

// A confined key sees a group that one of its clusters has created or written to.
bool IsVisible(const Caller& caller, const LogGroup& group);
absl::string_view LogGroupNameIn(absl::string_view name_or_arn);
inline std::string ArnOf(const Arns& arns, const LogGroup& group) {
  return arns.OfService("logs", "log-group:" + group.name());
}
// Returns the size cap that a group's tags give, or an error if it is not valid.
absl::StatusOr<int64_t> MaxBytesOf(const LogGroup& group);

}  // namespace berth::logs
