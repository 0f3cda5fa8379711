#include "server/modules/logs/log_groups.h"

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "server/logs/log_names.h"
#include "server/rpc/caller.h"
#include "server/rpc/errors.h"

namespace berth::logs {
namespace {

// By then every log store has long removed a deleted group's output.
constexpr absl::Duration kDeletedGroupsStay = absl::Hours(24);

LogPolicy::OfGroup PolicyOfGroup(const LogGroup& group) {
  LogPolicy::OfGroup policy{.max_bytes = MaxBytesOf(group).value_or(INT64_MAX),
                            .cleared_at = group.cleared_at()};
  if (group.retention_days() > 0) policy.retention = absl::Hours(24) * group.retention_days();
  if (group.limits_only_owners())
    policy.only_for.assign(group.owners().begin(), group.owners().end());
  return policy;
}

}  // namespace

bool IsVisible(const Caller& caller, const LogGroup& group) {
  const auto is_own = [&](const std::string& cluster) { return caller.CanAccess(cluster); };
  return group.created_at() != 0 &&
         (!caller.confined() || std::ranges::any_of(group.clusters(), is_own));
}

absl::string_view LogGroupNameIn(absl::string_view name_or_arn) {
  constexpr absl::string_view kMark = ":log-group:";
  const size_t mark = name_or_arn.find(kMark);
  return mark == absl::string_view::npos
             ? name_or_arn
             : absl::StripSuffix(name_or_arn.substr(mark + kMark.size()), ":*");
}

absl::StatusOr<int64_t> MaxBytesOf(const LogGroup& group) {
  const auto tag = std::ranges::find(group.tags(), kMaxMibTag, &berth::v1::Tag::key);
  if (tag == group.tags().end()) return INT64_MAX;
  int64_t mebibytes = 0;
  if (absl::SimpleAtoi(tag->value(), &mebibytes) && mebibytes >= 1 && mebibytes <= kMaxLogMebibytes)
    return mebibytes << 20;
  return InvalidParameter(absl::StrCat("the tag ", kMaxMibTag), Quote(tag->value()),
                          " is not valid; give a whole number of MiB, from 1 to ",
                          WithCommas(kMaxLogMebibytes));
}

LogGroups::LogGroups(Transaction& transaction, Outbox& outbox, const Settings& settings,
                     LogService* service)
    : transaction_(transaction), outbox_(outbox), settings_(settings), service_(service) {
  if (service != nullptr)
    transaction.changes().config.Connect([this] { service_->SetLimits(settings_.logs); });
}

absl::Status LogGroups::Start() {
  if (service_ == nullptr) return absl::OkStatus();
  service_->SetLimits(settings_.logs);
  for (const auto& [name, group] : groups_) service_->SetGroup(name, PolicyOfGroup(group));
  return absl::OkStatus();
}

int64_t LogGroups::ClearedAt(const std::string& name) const {
  const auto found = groups_.find(name);
  return found == groups_.end() ? 0 : found->second.cleared_at();
}

const LogGroup* LogGroups::Find(absl::string_view name) const {
  const auto found = groups_.find(name);
  return found == groups_.end() || found->second.created_at() == 0 ? nullptr : &found->second;
}

absl::StatusOr<const LogGroup*> LogGroups::Require(const Caller& caller,
                                                   absl::string_view name_or_arn) const {
  const absl::string_view name = LogGroupNameIn(name_or_arn);
  if (name.empty()) return InvalidParameter("logGroupName", "is required");
  const LogGroup* group = Find(name);
  if (group != nullptr && IsVisible(caller, *group)) return group;
  return absl::NotFoundError(
      absl::StrCat("The specified log group does not exist. There is no group ", Quote(name),
                   caller.confined() ? " in this key's clusters" : "",
                   "; one is created when a container first writes to it"));
}

absl::StatusOr<LogGroup> LogGroups::New(const std::string& name,
                                        std::vector<std::string> clusters) {
  const absl::Time now = transaction_.now();
  if (groups_.size() >= kMaxGroups) {
    absl::erase_if(groups_, [&](const auto& entry) {
      const LogGroup& group = entry.second;
      const bool goes = group.created_at() == 0 &&
                        absl::FromUnixMicros(group.cleared_at()) + kDeletedGroupsStay < now;
      if (goes) transaction_.Erase(kLogGroupTable, group);
      return goes;
    });
  }
  if (groups_.size() >= kMaxGroups && !groups_.contains(name)) {
    return EcsError(absl::StatusCode::kFailedPrecondition, "LimitExceededException",
                    absl::StrCat("there are already ", WithCommas(kMaxGroups),
                                 " log groups, with those deleted in the last day; delete some"));
  }
  LogGroup group;
  group.set_name(name);
  group.set_created_at(absl::ToUnixMicros(now));
  group.set_cleared_at(ClearedAt(name));
  // Nobody comes to own another's usual group by being the first to name it.
  if (absl::string_view cluster = name; absl::ConsumePrefix(&cluster, kClusterLogGroupPrefix))
    clusters = {std::string(cluster.substr(0, cluster.find('/')))};
  group.mutable_clusters()->Assign(clusters.begin(), clusters.end());
  if (name != kJobLogGroup) *group.mutable_owners() = group.clusters();
  return group;
}

void LogGroups::Put(LogGroup group) {
  transaction_.Put(kLogGroupTable, group);
  if (service_ != nullptr) {
    outbox_.Add([service = service_, name = group.name(), policy = PolicyOfGroup(group)] {
      service->SetGroup(name, policy);
    });
  }
  Load(std::move(group));
}

absl::Status LogGroups::Use(const std::string& name, const std::string& cluster) {
  const LogGroup* known = Find(name);
  if (known != nullptr && std::ranges::count(known->clusters(), cluster) > 0)
    return absl::OkStatus();
  ASSIGN_OR_RETURN(LogGroup group, known != nullptr ? *known : New(name, {cluster}));
  if (std::ranges::count(group.clusters(), cluster) == 0) group.add_clusters(cluster);
  Put(std::move(group));
  return absl::OkStatus();
}

}  // namespace berth::logs
