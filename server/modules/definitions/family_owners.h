#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "berth/store/v1/access.pb.h"
#include "model/table.h"
#include "server/engine/component.h"
#include "server/rpc/call.h"

namespace berth::definitions {

// An owner is keyed by the name of its family.
inline constexpr Table<store::v1::FamilyOwner> kFamilyOwnerTable({.id = 'w',
                                                                  .name = "family owner"});

// Records who owns each family of definitions. Definitions belong to no cluster, and whoever can
// add a revision to a family decides what its name runs. So a confined key may change a family only
// if it has all the clusters of the confined key that created the family. The object belongs to the
// engine's thread.
class FamilyOwners final : public Component {
 public:
  void Load(absl::string_view family, const store::v1::FamilyOwner& owner) {
    owners_[family] = owner;
  }

  // Call this for each definition that is registered.
  void RecordRevision(Call& call, const Definition& definition);

  // Checks that a confined caller may change the family.
  absl::Status CheckMayChange(const Call& call, absl::string_view family) const;
  // The same, for the family of the revision that `reference` names, if there is such a revision.
  absl::Status CheckMayChangeRevision(const Call& call, absl::string_view reference) const;

 private:
  absl::flat_hash_map<std::string, store::v1::FamilyOwner> owners_;
};

}  // namespace berth::definitions
