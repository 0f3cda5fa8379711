#include "server/modules/definitions/family_owners.h"

#include <algorithm>

#include "server/lookup/lookup.h"
#include "server/rpc/refusals.h"

namespace berth::definitions {

void FamilyOwners::RecordRevision(Call& call, const Definition& definition) {
  if (definition.document->revision() != 1 || !call.caller->confined()) return;
  const std::string& family = definition.document->family();
  store::v1::FamilyOwner& owner = owners_[family];
  owner.mutable_clusters()->Assign(call.caller->clusters.begin(), call.caller->clusters.end());
  call.transaction.Put(kFamilyOwnerTable, family, owner);
}

absl::Status FamilyOwners::CheckMayChange(const Call& call, absl::string_view family) const {
  if (!call.state.families().contains(family)) return absl::OkStatus();
  const auto owner = owners_.find(family);
  if (owner != owners_.end() &&
      std::ranges::all_of(owner->second.clusters(), [&](const std::string& cluster) {
        return call.caller->CanAccess(cluster);
      })) {
    return absl::OkStatus();
  }
  return Denied(*call.caller,
                absl::StrCat("is confined, and family ", family,
                             " was created by a key for other clusters; use another name"));
}

absl::Status FamilyOwners::CheckMayChangeRevision(const Call& call,
                                                  absl::string_view reference) const {
  const auto definition = RequireDefinition(call, reference, Revision::kRequired);
  if (!definition.ok()) return absl::OkStatus();
  return CheckMayChange(call, (*definition)->document->family());
}

}  // namespace berth::definitions
