#pragma once

#include <map>
#include <string>

#include "berth/store/v1/trust.pb.h"
#include "model/transaction.h"
#include "server/modules/joining/signer.h"
#include "storage/store.h"

namespace berth::joining {

// Holds the join tokens that operators have created. It belongs to the engine's thread.
class JoinTokens {
 public:
  using Record = store::v1::JoinToken;

  static constexpr size_t kMaxPerCluster = 1000;

  JoinTokens(Transaction& transaction, TokenSigner& signer)
      : transaction_(transaction), signer_(signer) {}

  absl::Status Load(const StoreReader& store);

  // Gives `record` its id and its time, and stores it. Returns the token itself.
  absl::StatusOr<std::string> Create(Record& record);
  void Revoke(const Record& record);
  void CountUse(const Record& record);

  // Returns the cluster's tokens that have not expired, oldest first.
  std::vector<const Record*> Of(const std::string& cluster) const;
  // Returns the record of a token that is genuine and still usable. An error says why it is not.
  absl::StatusOr<const Record*> Verify(const JoinToken& token) const;

 private:
  bool HasExpired(const Record& record) const;
  void Store(const Record& record);

  Transaction& transaction_;
  TokenSigner& signer_;
  std::map<std::string, Record> records_;  // By id.
  uint64_t created_ = 0;
};

}  // namespace berth::joining
