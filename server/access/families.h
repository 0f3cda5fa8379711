#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "berth/store/v1/access.pb.h"
#include "server/api/call.h"
#include "storage/store.h"

namespace berth {

// Definitions belong to no cluster, and whoever can add a revision to a family decides what its
// name runs. So a confined key may change only the families that it, or a key with no other
// clusters, began. It belongs to the engine's thread.
class FamilyOwners {
 public:
  absl::Status Load(const StoreReader& store);

  // Call it for each definition that is registered.
  void NoteRevision(Call& call, const Definition& definition);

  // For a confined caller.
  absl::Status CheckMayChange(const Call& call, absl::string_view family) const;

 private:
  absl::flat_hash_map<std::string, store::v1::FamilyOwner> owners_;
};

}  // namespace berth
