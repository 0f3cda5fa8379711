#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "berth/store/v1/ownership.pb.h"
#include "model/transaction.h"
#include "server/rpc/caller.h"

// Definitions and security groups are in no cluster, so each records whose it is. One that a
// confined key made belongs to that key's clusters. One that an unconfined key made belongs to no
// cluster, and confined keys do not see it. Either is shared on purpose with the tag
// berth:clusters, or by making a service use it in another cluster.
//
// Teams that use one name for their definitions share its revision numbers, so that an ARN names
// one revision whoever reads it. Each team sees only its own.
namespace berth {

// Its value is the names of clusters with spaces between them, or kEveryCluster.
inline constexpr absl::string_view kClustersTag = "berth:clusters";
inline constexpr absl::string_view kEveryCluster = "*";

// Returns the value of kClustersTag, or an empty text.
absl::string_view SharedWith(const Tags& tags);

// Checks a value of kClustersTag. A caller may share only with clusters that it may use itself,
// since a shared definition can become what a name runs there.
absl::Status CheckSharing(const Caller& caller, absl::string_view clusters);

// Returns the ownership of a record that `caller` makes.
store::v1::Ownership OwnershipBy(const Caller& caller);

// Lets the cluster of a service see the definition and the security groups of one of its
// deployments.
void ShareWithService(Transaction& transaction, const store::v1::Launch& deployment);

// Who may see one record. It refers to the record, and must not outlive it.
class Audience {
 public:
  // How well a revision answers to its bare name. kTeams is a team's, for an unconfined caller.
  enum class Match { kNone, kFallback, kTeams, kOwn };

  Audience(const store::v1::Ownership& ownership, absl::string_view shared_with)
      : ownership_(ownership), shared_with_(shared_with) {}
  explicit Audience(const Definition& definition)
      : Audience(definition.record.ownership(), SharedWith(definition.record.tags())) {}

  bool Includes(const Caller& caller) const;

  // Refuses a confined caller that lacks any of the owners' clusters. `what` names the record.
  absl::Status CheckMayChange(const Caller& caller, absl::string_view what) const;

  // `clusters` are those in which the revision is to run, if the request says. A team's revision
  // never answers in another team's cluster, whoever asks.
  Match MatchFor(const Caller& caller, std::span<const std::string> clusters) const;

 private:
  // Whether the cluster owns the record, or the tag names it.
  bool Names(absl::string_view cluster) const;
  bool Reaches(absl::string_view cluster) const;

  const store::v1::Ownership& ownership_;
  absl::string_view shared_with_;
};

// Returns the latest revision with the best match, or null if none matches.
template <typename Record, typename MatchOf>
const Record* LatestRevision(const std::vector<Record>& revisions, MatchOf match_of) {
  const Record* best = nullptr;
  Audience::Match best_match = Audience::Match::kNone;
  for (auto revision = revisions.rbegin();
       revision != revisions.rend() && best_match != Audience::Match::kOwn; ++revision) {
    const Audience::Match match = match_of(*revision);
    if (match <= best_match) continue;
    best = &*revision;
    best_match = match;
  }
  return best;
}

// Returns words to add to a "not found" error for a confined caller, and nothing for any other.
// They are the same whether or not another team has a record of that name.
std::string SharingHint(const Caller& caller);

}  // namespace berth
