#include <algorithm>

#include "absl/container/btree_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/text.h"
#include "berth/v1/explanation.pb.h"
#include "model/job_tables.h"
#include "model/state_tables.h"
#include "server/engine/registry.h"
#include "server/lookup/lookup.h"
#include "server/modules/batch/batch_lookup.h"
#include "server/modules/ids/module.h"
#include "server/rpc/caller.h"
#include "server/rpc/errors.h"
#include "storage/archive.h"

namespace berth::ids {
namespace {

constexpr size_t kMaxMatches = 4;

// All clusters share one space of ids, so a search skips other clusters' ids, up to this many.
constexpr size_t kMaxCandidates = 1000;

// The lowest id that starts with `prefix`.
template <typename IdType>
std::optional<IdType> LowestIdWithPrefix(std::string prefix) {
  if (prefix.size() < IdType::kDigits) prefix.resize(IdType::kDigits, '0');
  return IdType::Parse(prefix);
}

using Matches = absl::btree_set<std::string>;

absl::Status MatchTasks(const Call& call, const Cluster& cluster, const std::string& prefix,
                        Matches& matches) {
  const std::optional<TaskId> lowest = LowestIdWithPrefix<TaskId>(prefix);
  if (!lowest) return absl::OkStatus();
  std::vector<TaskId> candidates;
  const auto offer = [&](TaskId id) {
    if (!absl::StartsWith(id.ToString(), prefix)) return false;
    candidates.push_back(id);
    return candidates.size() < kMaxCandidates;
  };
  const auto& live = call.state.tasks();
  for (auto it = live.lower_bound(*lowest); it != live.end() && offer(it->first);) ++it;
  RETURN_IF_ERROR(
      call.archive.Of(kStoppedTaskTable).ScanNames(lowest->ToBytes(), [&](absl::string_view id) {
        return offer(TaskId::FromBytes(id).value_or(TaskId()));
      }));
  for (const TaskId id : candidates) {
    ASSIGN_OR_RETURN(const TaskPtr task, FindTask(call, id));
    if (task != nullptr && task->cluster() == cluster.name()) matches.insert(id.ToString());
    if (matches.size() == kMaxMatches) return absl::OkStatus();
  }
  if (candidates.size() < kMaxCandidates) return absl::OkStatus();
  return InvalidParameter("prefix", Quote(prefix), " matches too many ids; give more digits");
}

// A host's name takes precedence, since it can look like the start of an id.
void MatchInstances(const Cluster& cluster, absl::string_view name, const std::string& prefix,
                    Matches& matches) {
  for (const auto& [ordinal, instance] : cluster.instances) {
    if (instance->host_id == name && matches.size() < kMaxMatches) {
      matches.insert(instance->id.ToString());
    }
  }
  if (!matches.empty()) return;
  for (const auto& [ordinal, instance] : cluster.instances) {
    std::string id = instance->id.ToString();
    if (absl::StartsWith(id, prefix) && matches.size() < kMaxMatches) matches.insert(std::move(id));
  }
}

absl::Status ResolveJobId(Call& call, const v1::ResolveIdRequest& request,
                          v1::ResolveIdResponse& response) {
  const absl::string_view given = batch::BatchNameIn(request.prefix(), batch::kJobKind);
  if (given.empty()) return InvalidParameter("prefix", "is empty; give the first digits of an id");
  const std::string digits = absl::AsciiStrToLower(absl::StrReplaceAll(given, {{"-", ""}}));
  const size_t limit = call.caller->confined() ? kMaxCandidates : kMaxMatches;
  absl::btree_set<std::string> candidates;
  const auto offer = [&](JobId id) {
    if (!absl::StartsWith(id.ToString(), digits)) return false;
    candidates.insert(JobRef{id}.ToString());
    return candidates.size() < limit;
  };
  if (const std::optional<JobId> lowest = LowestIdWithPrefix<JobId>(digits)) {
    const auto& live = call.state.jobs().jobs();
    for (auto job = live.lower_bound(*lowest); job != live.end() && offer(job->first);) ++job;
    RETURN_IF_ERROR(
        call.archive.Of(kFinishedJobTable).ScanNames(lowest->ToBytes(), [&](absl::string_view id) {
          return offer(JobId::FromBytes(id).value_or(JobId()));
        }));
  }
  std::vector<std::string> matches;
  for (auto id = candidates.begin(); id != candidates.end() && matches.size() < kMaxMatches; ++id) {
    ASSIGN_OR_RETURN(const std::optional<batch::FoundJob> found, batch::FindJob(call, *id));
    if (found) matches.push_back(*id);
  }
  if (matches.size() <= 1 && candidates.size() >= limit) {
    return InvalidParameter("prefix", Quote(given), " matches too many ids; give more digits");
  }
  if (matches.empty())
    return absl::NotFoundError(
        absl::StrCat("no job matches ", Quote(given), "; see `berth job list`"));
  if (matches.size() > 1) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quote(given), " matches more than one job, such as ",
                     absl::StrJoin(matches, ", "), "; give more of the id"));
  }
  response.set_id(*matches.begin());
  response.set_arn(call.arns.OfBatch(batch::kJobKind, response.id()));
  return absl::OkStatus();
}

}  // namespace

absl::Status ResolveId(Call& call, const v1::ResolveIdRequest& request,
                       v1::ResolveIdResponse& response) {
  if (request.kind() == "job") return ResolveJobId(call, request, response);
  const bool is_task = request.kind() != "container-instance";
  const absl::string_view kind = is_task ? "task" : "container-instance";
  const absl::string_view noun = is_task ? "task" : "instance";
  ASSIGN_OR_RETURN(const Cluster* cluster,
                   RequireClusterOf(call, request.prefix(), request.cluster()));
  const absl::string_view name = NameIn(request.prefix(), kind);
  if (name.empty()) return InvalidParameter("prefix", "is empty; give the first digits of an id");
  const std::string prefix = absl::AsciiStrToLower(name);
  Matches matches;
  if (is_task) {
    RETURN_IF_ERROR(MatchTasks(call, *cluster, prefix, matches));
  } else {
    MatchInstances(*cluster, name, prefix, matches);
    ASSIGN_OR_RETURN(const std::optional<Instance> former,
                     FindFormerInstance(call, *cluster, prefix));
    if (former) matches.insert(prefix);
  }
  if (matches.empty()) {
    return absl::NotFoundError(absl::StrCat("no ", noun, " in cluster ", cluster->name(),
                                            " matches ", Quote(name), "; see `berth ", noun,
                                            " list`"));
  }
  if (matches.size() > 1) {
    return absl::InvalidArgumentError(absl::StrCat(Quote(name), " matches more than one ", noun,
                                                   ", such as ", absl::StrJoin(matches, ", "),
                                                   "; give more of the id"));
  }
  response.set_id(*matches.begin());
  response.set_arn(call.arns.Of(kind, cluster->name(), response.id()));
  return absl::OkStatus();
}

void Register(Registry& registry) { registry.AddMethod<ResolveId>(rules::kView); }

}  // namespace berth::ids
