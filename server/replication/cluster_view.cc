#include "server/replication/cluster_view.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "base/crypto.h"

namespace berth {
namespace {

// Both maps are needed, because a server that has just started has not yet reported its position.
std::set<std::string> ServersOf(const LogSurvey& survey) {
  std::set<std::string> servers;
  for (const auto& [server, position] : survey.synced) servers.insert(server);
  for (const auto& [server, presence] : survey.present) servers.insert(server);
  return servers;
}

}  // namespace

void ClusterView::Post(LogSurvey survey) {
  auto posted = std::make_shared<const LogSurvey>(std::move(survey));
  const std::lock_guard lock(mutex_);
  survey_.swap(posted);
}

std::shared_ptr<const LogSurvey> ClusterView::Read() const {
  const std::lock_guard lock(mutex_);
  return survey_;
}

bool ClusterView::Vouches(const std::string& server, absl::string_view token) const {
  const std::shared_ptr<const LogSurvey> survey = Read();
  const auto found = survey->present.find(server);
  return found != survey->present.end() &&
         EqualInConstantTime(Sha256(token), found->second.token_digest());
}

std::vector<v1::ServerStanding> ClusterView::Standings() const {
  const std::shared_ptr<const LogSurvey> survey = Read();
  const uint64_t head = survey->head.index();
  std::vector<v1::ServerStanding> standings;
  for (const std::string& server : ServersOf(*survey)) {
    const auto presence = survey->present.find(server);
    const auto synced = survey->synced.find(server);
    const bool runs = presence != survey->present.end();
    const bool leads = server == survey->leader;
    const uint64_t commit = leads                            ? head
                            : synced == survey->synced.end() ? 0
                                                             : synced->second.index();
    v1::ServerStanding& standing = standings.emplace_back();
    standing.set_address(server);
    standing.set_role(leads ? "LEADER" : runs ? "FOLLOWER" : "AWAY");
    standing.set_commit(static_cast<int64_t>(commit));
    standing.set_commits_behind(static_cast<int64_t>(head - std::min(head, commit)));
    if (runs) standing.set_version(presence->second.version());
  }
  return standings;
}

std::string ClusterView::Addresses() const { return absl::StrJoin(ServersOf(*Read()), ","); }

}  // namespace berth
