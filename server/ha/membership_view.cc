#include "server/ha/membership_view.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "base/crypto.h"

namespace berth {
namespace {

// Both maps are needed, because a server that has just started has not yet reported its position.
std::set<std::string> ServersOf(const LogState& log_state) {
  std::set<std::string> servers;
  for (const auto& [server, position] : log_state.synced) servers.insert(server);
  for (const auto& [server, presence] : log_state.present) servers.insert(server);
  return servers;
}

}  // namespace

void MembershipView::Update(LogState log_state) {
  auto posted = std::make_shared<const LogState>(std::move(log_state));
  const MutexLock lock(mutex_);
  log_state_.swap(posted);
}

std::shared_ptr<const LogState> MembershipView::Read() const {
  const MutexLock lock(mutex_);
  return log_state_;
}

bool MembershipView::VerifyPeerToken(const std::string& server, absl::string_view token) const {
  const std::shared_ptr<const LogState> log_state = Read();
  const auto found = log_state->present.find(server);
  return found != log_state->present.end() &&
         EqualInConstantTime(Sha256(token), found->second.token_digest());
}

std::vector<v1::ServerStanding> MembershipView::ServerStatuses() const {
  const std::shared_ptr<const LogState> log_state = Read();
  const uint64_t head = log_state->head.index();
  std::vector<v1::ServerStanding> standings;
  for (const std::string& server : ServersOf(*log_state)) {
    const auto presence = log_state->present.find(server);
    const auto synced = log_state->synced.find(server);
    const bool runs = presence != log_state->present.end();
    const bool leads = server == log_state->leader;
    const uint64_t commit = leads                               ? head
                            : synced == log_state->synced.end() ? 0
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

std::string MembershipView::Addresses() const { return absl::StrJoin(ServersOf(*Read()), ","); }

}  // namespace berth
