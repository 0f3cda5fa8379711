#pragma once

#include <map>
#include <string>

#include "server/modules/secrets/secret_store.h"

namespace berth::secrets {

// Migrates the secrets of Berth 0.1.0, which had one value each, and which any ARN with a similar
// name resolved to. Each gets a first version, and is stored under the ARNs by which stored
// definitions have been getting it.
//
// A reference that was probably getting the wrong value, because it names a version or ends in a
// word such as "-reader", is kept working only for a service, and is logged.
//
// It must start after OwnerMigration, which says whose each definition is.
class SecretMigration final : public Component {
 public:
  SecretMigration(const State& state, SecretStore& store) : state_(state), store_(store) {}

  absl::Status Start() override;

 private:
  // Returns the old secret that Berth 0.1.0 would have found in the scope, or null.
  Secret* OldMatch(const std::string& scope, const SecretReference& reference);
  void StoreUnderArn(const SecretReference& reference, Secret& secret) const;
  void KeepForDefinition(const Definition& definition, const SecretReference& reference);
  void KeepForService(const Service& service, const SecretReference& reference);

  const State& state_;
  SecretStore& store_;
  std::map<std::string, std::map<std::string, Secret>> old_;  // By scope and name.
};

}  // namespace berth::secrets
