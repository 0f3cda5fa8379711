#include "server/lookup/lookup.h"

#include <algorithm>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "model/state_tables.h"
#include "server/lookup/audience.h"
#include "server/rpc/errors.h"
#include "server/rpc/refusals.h"
#include "storage/archive.h"

namespace berth {
namespace {

absl::Status NoSuchDefinition(absl::string_view reference, absl::string_view why) {
  return absl::NotFoundError(absl::StrCat("taskDefinition: unable to describe task definition ",
                                          Quote(reference), ": ", why));
}

// With no cluster to go by, an admin's call must not get the revision of whichever team was last.
absl::Status CheckOneTeamHasIt(const std::vector<Definition>& family, const Definition& latest) {
  const auto& owners = latest.record.ownership().owners();
  for (const Definition& other : family) {
    const auto& others = other.record.ownership().owners();
    if (owners.empty() || others.empty() || std::ranges::equal(owners, others) ||
        other.record.status() != store::v1::Definition::STATUS_ACTIVE)
      continue;
    return InvalidParameter("taskDefinition", "the teams of clusters ", owners[0], " and ",
                            others[0], " each have a ", Quote(latest.document->family()),
                            "; name a revision from `berth definition list`");
  }
  return absl::OkStatus();
}

absl::StatusOr<const Definition*> RequireLatest(const Call& call, absl::string_view reference,
                                                absl::string_view name, const Cluster* cluster) {
  std::span<const std::string> clusters;
  if (cluster != nullptr) clusters = {&cluster->name(), 1};
  bool has_inactive = false;
  const auto match_of = [&](const Definition& definition) {
    const Audience::Match match = Audience(definition).MatchFor(*call.caller, clusters);
    if (definition.record.status() == store::v1::Definition::STATUS_ACTIVE) return match;
    has_inactive |= match != Audience::Match::kNone;
    return Audience::Match::kNone;
  };
  const auto family = call.state.families().find(name);
  const bool exists = family != call.state.families().end();
  if (const Definition* latest = exists ? LatestRevision(family->second, match_of) : nullptr) {
    if (cluster == nullptr && !call.caller->confined())
      RETURN_IF_ERROR(CheckOneTeamHasIt(family->second, *latest));
    return latest;
  }
  if (has_inactive)
    return NoSuchDefinition(reference, "every revision is deregistered; register a new one");
  if (exists && !call.caller->confined()) {
    return NoSuchDefinition(reference,
                            "its revisions belong to other clusters; register one, or name "
                            "a revision from `berth definition list`");
  }
  return NoSuchDefinition(reference, "no such family is registered; see `berth definition list`" +
                                         SharingHint(*call.caller));
}

absl::Status NotInCluster(absl::string_view field, absl::string_view noun, absl::string_view value,
                          const Cluster& cluster, absl::string_view remedy) {
  return EcsError(absl::StatusCode::kNotFound, "InvalidParameterException",
                  absl::StrCat(field, ": the referenced ", noun, " ", Quote(value),
                               " was not found in cluster ", cluster.name(), "; ", remedy));
}

absl::string_view ClusterName(absl::string_view name_or_arn) {
  return name_or_arn.empty() ? kDefaultCluster : NameIn(name_or_arn, "cluster");
}

}  // namespace

const Cluster* FindCluster(const Call& call, absl::string_view name_or_arn) {
  const absl::string_view name = ClusterName(name_or_arn);
  return call.caller->CanAccess(name) ? call.state.FindCluster(name) : nullptr;
}

absl::StatusOr<const Cluster*> RequireCluster(const Call& call, absl::string_view name_or_arn) {
  const Cluster* cluster = FindCluster(call, name_or_arn);
  if (cluster != nullptr && cluster->record.active()) return cluster;
  if (const absl::string_view name = ClusterName(name_or_arn); !call.caller->CanAccess(name)) {
    return OutOfScope(*call.caller, "cluster " + Quote(name));
  }
  return EcsError(
      absl::StatusCode::kNotFound, "ClusterNotFoundException",
      absl::StrCat("cluster: ", Quote(name_or_arn.empty() ? kDefaultCluster : name_or_arn),
                   cluster == nullptr ? " was not found" : " was deleted",
                   "; create it, or see `berth cluster list`"));
}

absl::StatusOr<const Cluster*> RequireClusterOf(const Call& call, absl::string_view resource,
                                                absl::string_view name_or_arn) {
  const std::optional<ArnParts> arn = SplitArn(resource);
  return RequireCluster(call, arn && !arn->cluster.empty() ? arn->cluster : name_or_arn);
}

absl::Status CheckReach(const Call& call, absl::string_view resource,
                        absl::string_view name_or_arn) {
  const absl::Status lookup = RequireClusterOf(call, resource, name_or_arn).status();
  return IsRefusal(lookup) ? lookup : absl::OkStatus();
}

bool IsVisible(const Call& call, const Definition& definition) {
  return (definition.record.status() != store::v1::Definition::STATUS_DELETED ||
          definition.live_tasks > 0) &&
         Audience(definition).Includes(*call.caller);
}

absl::StatusOr<const Definition*> RequireDefinition(const Call& call, absl::string_view reference,
                                                    Revision revision, const Cluster* cluster) {
  if (reference.empty()) {
    return InvalidParameter("taskDefinition", "is empty; give FAMILY:REVISION or an ARN");
  }
  const absl::string_view name = NameIn(reference, "task-definition");
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(name, absl::MaxSplits(':', 1));
  if (parts.first.size() == name.size()) {
    if (revision == Revision::kLatestByDefault)
      return RequireLatest(call, reference, name, cluster);
    return InvalidParameter("taskDefinition", Quote(reference),
                            " has no revision; give one, as in ", Excerpt(name, 255), ":1");
  }
  int32_t number = 0;
  if (!absl::SimpleAtoi(parts.second, &number)) {
    return InvalidParameter("taskDefinition", "the revision in ", Quote(reference),
                            " is not a number; leave it out to get the latest");
  }
  const Definition* definition = call.state.FindDefinition(parts.first, number);
  if (definition == nullptr || !Audience(*definition).Includes(*call.caller)) {
    const auto family = call.state.families().find(std::string(parts.first));
    if (family != call.state.families().end() && !call.caller->confined()) {
      return NoSuchDefinition(reference, absl::StrCat("its family has the revisions from 1 to ",
                                                      family->second.size()));
    }
    return NoSuchDefinition(
        reference,
        "no such revision is registered; see `berth definition list`" + SharingHint(*call.caller));
  }
  if (!IsVisible(call, *definition)) return NoSuchDefinition(reference, "it was deleted");
  return definition;
}

const Instance* FindInstance(const Call& call, const Cluster& cluster,
                             absl::string_view id_or_arn) {
  const std::optional<InstanceId> id = InstanceId::Parse(NameIn(id_or_arn, "container-instance"));
  const Instance* instance = id ? call.state.FindInstance(*id) : nullptr;
  return instance && instance->active && instance->cluster == cluster.name() ? instance : nullptr;
}

absl::StatusOr<const Instance*> RequireInstance(const Call& call, const Cluster& cluster,
                                                absl::string_view field,
                                                absl::string_view id_or_arn) {
  if (const Instance* instance = FindInstance(call, cluster, id_or_arn)) return instance;
  return NotInCluster(field, "container instance", id_or_arn, cluster,
                      "give the whole id or ARN of one in `berth instance list`");
}

absl::StatusOr<std::optional<Instance>> FindFormerInstance(const Call& call, const Cluster& cluster,
                                                           absl::string_view id_or_arn) {
  const std::optional<InstanceId> id = InstanceId::Parse(NameIn(id_or_arn, "container-instance"));
  if (!id) return std::nullopt;
  std::optional<Instance> instance;
  if (const Instance* leaving = call.state.FindInstance(*id)) {
    instance = *leaving;
  } else {
    ASSIGN_OR_RETURN(instance, call.archive.Find(call.state, kFormerInstanceTable, id->ToBytes()));
    if (!instance) return std::nullopt;
  }
  return instance->cluster == cluster.name() ? instance : std::nullopt;
}

absl::StatusOr<TaskPtr> FindTask(const Call& call, TaskId id) {
  if (const Task* live = call.state.FindTask(id)) return TaskPtr(TaskPtr(), live);
  ASSIGN_OR_RETURN(std::optional<Task> stopped,
                   call.archive.Find(call.state, kStoppedTaskTable, id.ToBytes()));
  if (!stopped) return nullptr;
  return std::make_shared<const Task>(*std::move(stopped));
}

absl::StatusOr<TaskPtr> FindTask(const Call& call, const Cluster& cluster,
                                 absl::string_view id_or_arn) {
  const std::optional<TaskId> id = TaskId::Parse(NameIn(id_or_arn, "task"));
  if (!id) return nullptr;
  ASSIGN_OR_RETURN(TaskPtr task, FindTask(call, *id));
  return task != nullptr && task->cluster() == cluster.name() ? task : nullptr;
}

absl::StatusOr<TaskPtr> RequireTask(const Call& call, const Cluster& cluster,
                                    absl::string_view field, absl::string_view id_or_arn) {
  ASSIGN_OR_RETURN(TaskPtr task, FindTask(call, cluster, id_or_arn));
  if (task != nullptr) return task;
  return NotInCluster(field, "task", id_or_arn, cluster,
                      "give the whole id or ARN of one in `berth task list`");
}

absl::StatusOr<const Service*> RequireService(const Call& call, absl::string_view cluster,
                                              absl::string_view field,
                                              absl::string_view name_or_arn) {
  ASSIGN_OR_RETURN(const Cluster* found, RequireClusterOf(call, name_or_arn, cluster));
  if (const Service* service = found->FindService(NameIn(name_or_arn, "service"))) return service;
  return EcsError(
      absl::StatusCode::kNotFound, "ServiceNotFoundException",
      absl::StrCat(field, ": the service ", Quote(name_or_arn), " was not found in cluster ",
                   found->name(), "; see `berth service list`"));
}

std::pair<const Service*, const Deployment*> FindDeployment(const Call& call,
                                                            absl::string_view cluster,
                                                            absl::string_view reference) {
  const std::optional<ArnParts> arn = SplitArn(reference);
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(arn ? arn->name : reference, '/');
  const Cluster* found = FindCluster(call, arn ? arn->cluster : cluster);
  uint64_t id = 0;
  if (found == nullptr || !absl::SimpleAtoi(parts.second, &id)) return {};
  if (arn) {
    const Service* service = found->FindService(parts.first);
    return {service, service != nullptr ? service->FindDeployment(id) : nullptr};
  }
  for (const auto& [name, service] : found->services) {
    if (const Deployment* deployment = service->FindDeployment(id))
      return {service.get(), deployment};
  }
  return {};
}

void SetMissing(const Call& call, const Cluster& cluster, absl::string_view kind,
                absl::string_view id_or_arn, v1::Failure& failure) {
  failure.set_arn(SplitArn(id_or_arn) ? std::string(id_or_arn)
                                      : call.arns.Of(kind, cluster.name(), id_or_arn));
  failure.set_reason("MISSING");
  failure.set_detail(absl::StrCat("Cluster ", cluster.name(), " has no ", kind,
                                  kind == "service" ? " of this name." : " with this id."));
}

}  // namespace berth
