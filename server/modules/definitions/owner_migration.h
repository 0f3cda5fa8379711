#pragma once

#include <map>
#include <string>

#include "berth/store/v1/access.pb.h"
#include "model/table.h"
#include "model/transaction.h"
#include "server/engine/component.h"

namespace berth::definitions {

// Berth 0.1.0 wrote these, keyed by the name of the family.
inline constexpr Table<store::v1::FamilyOwner> kFamilyOwnerTable({.id = 'w',
                                                                  .name = "family owner"});

// Migrates a store of Berth 0.1.0, in which a whole family had one owner and every key saw every
// definition. Each revision gets its family's owner, and is shared with the clusters whose services
// use it.
class OwnerMigration final : public Component {
 public:
  explicit OwnerMigration(Transaction& transaction) : transaction_(transaction) {}

  void Load(absl::string_view family, const store::v1::FamilyOwner& owner) {
    owners_.emplace(family, owner);
  }

  absl::Status Start() override;

 private:
  Transaction& transaction_;
  std::map<std::string, store::v1::FamilyOwner> owners_;
};

}  // namespace berth::definitions
