#include "server/modules/keys/key_ring.h"

#include <algorithm>
#include <array>
#include <functional>

#include "base/crypto.h"
#include "base/log.h"
#include "base/status.h"
#include "server/rpc/timestamps.h"
#include "storage/load_tables.h"

namespace berth::keys {
namespace {

constexpr std::array<absl::string_view, 3> kRoleNames{"viewer", "deployer", "admin"};

// An unknown role, which a later version may have written, gets the fewest permissions.
AccessRole RoleNamed(absl::string_view name) {
  const auto* found = std::ranges::find(kRoleNames, name);
  return found == kRoleNames.end() ? AccessRole::kViewer
                                   : static_cast<AccessRole>(found - kRoleNames.begin());
}

}  // namespace

absl::string_view NameOf(AccessRole role) { return kRoleNames[static_cast<size_t>(role)]; }

absl::Status KeyRing::Load(store::v1::AccessKeyRecord record) {
  Entry& entry = entries_[record.key().id()];
  entry.record = std::move(record);
  const std::string& id = entry.record.key().id();
  // Berth 0.1.0 did not have this permission, and some key must be able to grant it.
  if (entry.record.from_file()) entry.record.mutable_key()->set_reads_secrets(true);
  if (!entry.active()) return absl::OkStatus();
  absl::StatusOr<std::string> secret =
      security_.master_key.Unseal(kAccessKeyTable.RowKey(id), entry.record.sealed_secret());
  if (!absl::IsFailedPrecondition(secret.status()) || !security_.discard_sealed) {
    ASSIGN_OR_RETURN(entry.secret, std::move(secret));
    return absl::OkStatus();
  }
  // The key in the admin key's file is spared, because AdoptAdminKey encrypts it again, so that its
  // holder can still get in.
  if (!security_.admin_key || security_.admin_key->id != id) {
    RevokeAutomatically(id, "the master key does not open it");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const KeySet>> KeyRing::SnapshotOf(const StoreReader& store,
                                                                  SecurityContext& security) {
  State state(Subnets{});
  Transaction unused(state);
  KeyRing ring(unused, security);
  TableSet tables(state);
  tables.Add(kAccessKeyTable, std::bind_front(&KeyRing::Load, &ring));
  RETURN_IF_ERROR(LoadTables(store, tables));
  return ring.Snapshot();
}

absl::Status KeyRing::AdoptAdminKey(const KeyPair& pair) {
  store::v1::AccessKeyRecord record;
  if (const auto known = entries_.find(pair.id); known != entries_.end()) {
    if (!known->second.active()) {
      Log(LogLevel::kWarning,
          "the key in the admin key's file has been revoked; `berth init --new-admin-key` makes "
          "another",
          {{"key", pair.id}});
      return absl::OkStatus();
    }
    if (EqualInConstantTime(known->second.secret, pair.secret)) return absl::OkStatus();
    record = known->second.record;
  } else {
    const v1::AccessKey* namesake = Find("admin");
    const bool taken = namesake != nullptr && !entries_.at(namesake->id()).record.from_file();
    v1::AccessKey& key = *record.mutable_key();
    key.set_name(taken ? "admin-" + pair.id : "admin");
    key.set_role(std::string(NameOf(AccessRole::kAdmin)));
    key.set_privileged(true);
    key.set_reads_secrets(true);
  }
  record.set_from_file(true);
  RETURN_IF_ERROR(Put(std::move(record), pair).status());
  Log(LogLevel::kInfo, "adopted the admin key from its file", {{"key", pair.id}});
  security_.Audit({.action = "AdoptAccessKey", .subjects = {{"key", pair.id}}});
  for (const auto& [id, entry] : entries_) {
    if (id != pair.id && entry.record.from_file() && entry.active()) {
      RevokeAutomatically(id, "another has replaced it in the admin key's file");
    }
  }
  changed.Emit();
  return absl::OkStatus();
}

absl::StatusOr<const v1::AccessKey*> KeyRing::Add(v1::AccessKey key, const KeyPair& pair) {
  store::v1::AccessKeyRecord record;
  *record.mutable_key() = std::move(key);
  ASSIGN_OR_RETURN(const Entry* entry, Put(std::move(record), pair));
  changed.Emit();
  return &entry->record.key();
}

absl::StatusOr<KeyRing::Entry*> KeyRing::Put(store::v1::AccessKeyRecord record,
                                             const KeyPair& pair) {
  ASSIGN_OR_RETURN(*record.mutable_sealed_secret(),
                   security_.master_key.Seal(kAccessKeyTable.RowKey(pair.id), pair.secret));
  v1::AccessKey& key = *record.mutable_key();
  key.set_id(pair.id);
  if (!key.has_created_at()) SetTime(transaction_.now(), *key.mutable_created_at());
  ForgetOneIfFull();
  Entry& entry = entries_[pair.id] = {std::move(record), pair.secret};
  transaction_.Put(kAccessKeyTable, entry.record);
  return &entry;
}

void KeyRing::Revoke(const std::string& id) {
  Entry& entry = entries_.at(id);
  if (!entry.active()) return;
  MarkRevoked(entry);
  changed.Emit();
}

void KeyRing::MarkRevoked(Entry& entry) {
  SetTime(transaction_.now(), *entry.record.mutable_key()->mutable_revoked_at());
  entry.record.clear_sealed_secret();
  entry.secret.clear();
  transaction_.Put(kAccessKeyTable, entry.record);
}

void KeyRing::RevokeAutomatically(const std::string& id, const char* why) {
  MarkRevoked(entries_.at(id));
  Log(LogLevel::kWarning, "revoked an access key", {{"key", id}, {"why", why}});
  security_.Audit({.action = "RevokeAccessKey", .subjects = {{"key", id}, {"why", why}}});
}

// A revoked key that came from a file is remembered for ever, because an old copy of that file
// would otherwise bring it back.
void KeyRing::ForgetOneIfFull() {
  if (entries_.size() < kMaxRecords) return;
  for (const v1::AccessKey* key : List(/*with_revoked=*/true)) {
    const auto entry = entries_.find(key->id());
    if (entry->second.active() || entry->second.record.from_file()) continue;
    transaction_.Erase(kAccessKeyTable, entry->second.record);
    entries_.erase(entry);
    return;
  }
}

const v1::AccessKey* KeyRing::Find(absl::string_view id_or_name) const {
  if (const auto found = entries_.find(id_or_name); found != entries_.end()) {
    return &found->second.record.key();
  }
  for (const auto& [id, entry] : entries_) {
    if (entry.active() && entry.record.key().name() == id_or_name) return &entry.record.key();
  }
  return nullptr;
}

bool KeyRing::IsActive(absl::string_view id) const {
  const auto found = entries_.find(id);
  return found != entries_.end() && found->second.active();
}

std::vector<const v1::AccessKey*> KeyRing::List(bool with_revoked) const {
  std::vector<const v1::AccessKey*> keys;
  for (const auto& [id, entry] : entries_) {
    if (with_revoked || entry.active()) keys.push_back(&entry.record.key());
  }
  std::ranges::stable_sort(keys, {}, [](const v1::AccessKey* key) {
    return std::pair(key->created_at().seconds(), key->created_at().nanos());
  });
  return keys;
}

std::shared_ptr<const KeySet> KeyRing::Snapshot() const {
  auto keys = std::make_shared<KeySet>();
  keys->requires_credentials = ever_had_a_key();
  for (const auto& [id, entry] : entries_) {
    if (!entry.active()) continue;
    const v1::AccessKey& key = entry.record.key();
    keys->by_id[id] = {entry.secret,
                       {.kind = Caller::kKey,
                        .key_id = id,
                        .key_name = key.name(),
                        .role = RoleNamed(key.role()),
                        .privileged = key.privileged(),
                        .reads_secrets = key.reads_secrets(),
                        .clusters = {key.clusters().begin(), key.clusters().end()}}};
  }
  return keys;
}

}  // namespace berth::keys
