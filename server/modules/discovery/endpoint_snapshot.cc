#include "server/modules/discovery/endpoint_snapshot.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/modules/discovery/endpoint_view.h"

namespace berth::discovery {

void EndpointSnapshot::Apply(Changes changes) {
  const MutexLock lock(mutex_);
  for (const ClusterChange& change : changes.clusters) {
    ClusterEntry& cluster = clusters_[change.cluster];
    const bool changed = change.withheld ? withheld_clusters_.insert(change.cluster).second
                                         : withheld_clusters_.erase(change.cluster) > 0;
    if (changed) ++cluster.version;
  }
  for (ServiceChange& change : changes.services) {
    ClusterEntry& cluster = clusters_[change.cluster];
    std::vector<std::string>& groups = cluster.target_groups[change.service];
    if (groups != change.target_groups) ++cluster.version;
    groups = std::move(change.target_groups);
    if (groups.empty()) cluster.target_groups.erase(change.service);
  }
  for (const TaskChange& change : changes.tasks) {
    ClusterEntry& cluster = clusters_[change.cluster];
    ++cluster.version;
    Endpoints& endpoints = cluster.endpoints;
    Remove(endpoints, change.task);
    if (change.endpoint == nullptr || change.endpoint->address().empty()) continue;
    endpoints[change.task] = change.endpoint;
    for (const v1::EndpointName& name : change.endpoint->dns_names()) {
      by_dns_name_[name.name()][change.task] = change.endpoint;
    }
  }
}

void EndpointSnapshot::Remove(Endpoints& endpoints, TaskId task) {
  const auto found = endpoints.find(task);
  if (found == endpoints.end()) return;
  for (const v1::EndpointName& name : found->second->dns_names()) {
    Endpoints& named = by_dns_name_[name.name()];
    named.erase(task);
    if (named.empty()) by_dns_name_.erase(name.name());
  }
  endpoints.erase(found);
}

std::optional<EndpointSnapshot::ClusterEndpoints> EndpointSnapshot::List(
    absl::string_view cluster) const {
  const MutexLock lock(mutex_);
  const auto found = clusters_.find(cluster);
  if (found == clusters_.end()) return std::nullopt;
  ClusterEndpoints listing{.withheld = withheld_clusters_.contains(cluster),
                           .version = found->second.version};
  listing.endpoints.reserve(found->second.endpoints.size());
  for (const auto& [task, endpoint] : found->second.endpoints) {
    listing.endpoints.push_back(endpoint);
  }
  for (const auto& [service, names] : found->second.target_groups) {
    listing.target_groups.insert(names.begin(), names.end());
  }
  return listing;
}

uint64_t EndpointSnapshot::VersionOf(absl::string_view cluster) const {
  const MutexLock lock(mutex_);
  const auto found = clusters_.find(cluster);
  return found == clusters_.end() ? 0 : found->second.version;
}

std::vector<EndpointPtr> EndpointSnapshot::Named(absl::string_view dns_name, TaskId first,
                                                 size_t limit) const {
  const MutexLock lock(mutex_);
  const auto found = by_dns_name_.find(dns_name);
  if (found == by_dns_name_.end()) return {};
  const Endpoints& named = found->second;
  std::vector<EndpointPtr> some(std::min(limit, named.size()));
  auto next = named.lower_bound(first);
  for (EndpointPtr& endpoint : some) {
    if (next == named.end()) next = named.begin();
    endpoint = next++->second;
  }
  return some;
}

bool EndpointSnapshot::Withholds(absl::string_view dns_name) const {
  const MutexLock lock(mutex_);
  return std::ranges::any_of(withheld_clusters_, [&](const std::string& cluster) {
    return absl::EndsWithIgnoreCase(dns_name, absl::StrCat(".", cluster, ".", kDnsZone));
  });
}

}  // namespace berth::discovery
