#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/signal.h"
#include "berth/store/v1/access.pb.h"
#include "model/table.h"
#include "model/transaction.h"
#include "server/auth/key_snapshot.h"
#include "server/auth/security_context.h"
#include "storage/store.h"

namespace berth::keys {

inline constexpr Table<store::v1::AccessKeyRecord> kAccessKeyTable(
    {.id = 'k', .name = "access key", .needs_key_files = true},
    [](const auto& record) { return record.key().id(); });

// Returns "viewer", "deployer" or "admin".
absl::string_view NameOf(AccessRole role);

// Holds the access keys and stores their records. It belongs to the engine's thread.
class KeyRing {
 public:
  static constexpr size_t kMaxActiveKeys = 1000;
  // Beyond this many records, the oldest revoked key that did not come from a file is deleted.
  static constexpr size_t kMaxRecords = 10'000;

  KeyRing(Transaction& transaction, SecurityContext& security)
      : transaction_(transaction), security_(security) {}

  // Fails if the master key cannot decrypt an active key, unless such keys are to be discarded.
  absl::Status Load(store::v1::AccessKeyRecord record);

  // Makes `pair` the admin's key, and revokes the key that the file held before. A revoked key
  // stays revoked. If this fails, nothing has changed.
  absl::Status AdoptAdminKey(const KeyPair& pair);

  // Stores a new key, and fills in its id and creation time. If this fails, nothing has changed.
  absl::StatusOr<const v1::AccessKey*> Add(v1::AccessKey key, const KeyPair& pair);
  void Revoke(const std::string& id);

  // Finds any key by its id, or an active key by its name. Returns null if there is none.
  const v1::AccessKey* Find(absl::string_view id_or_name) const;
  bool IsActive(absl::string_view id) const;
  // Lists the keys, oldest first.
  std::vector<const v1::AccessKey*> List(bool with_revoked) const;

  bool ever_had_a_key() const { return !entries_.empty(); }
  std::shared_ptr<const KeySet> Snapshot() const;
  // Returns the active keys of a store that no engine has open.
  static absl::StatusOr<std::shared_ptr<const KeySet>> SnapshotOf(const StoreReader& store,
                                                                  SecurityContext& security);

  // This is emitted after Add, Revoke or AdoptAdminKey has changed the keys.
  Signal<> changed;

 private:
  struct Entry {
    bool active() const { return !record.key().has_revoked_at(); }

    store::v1::AccessKeyRecord record;
    std::string secret;
  };

  absl::StatusOr<Entry*> Put(store::v1::AccessKeyRecord record, const KeyPair& pair);
  void MarkRevoked(Entry& entry);
  void RevokeAutomatically(const std::string& id, const char* why);
  void ForgetOneIfFull();

  Transaction& transaction_;
  SecurityContext& security_;
  std::map<std::string, Entry, std::less<>> entries_;  // By id.
};

}  // namespace berth::keys
