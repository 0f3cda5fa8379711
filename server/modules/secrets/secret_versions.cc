#include "server/modules/secrets/secret_versions.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "base/crypto.h"
#include "base/status.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth::secrets {
namespace {

constexpr size_t kMaxLabelLength = 256;

template <typename Predicate>
const SecretVersion* VersionThat(const Secret& secret, Predicate matches) {
  const auto found = std::ranges::find_if(secret.versions(), matches);
  return found == secret.versions().end() ? nullptr : &*found;
}

const SecretVersion* VersionLabelled(const Secret& secret, absl::string_view label) {
  return VersionThat(secret, [&](const SecretVersion& each) {
    return std::ranges::count(each.labels(), label) > 0;
  });
}

// A version that was stored as number 7 of AWS's parameter must not also answer to Berth's own
// count.
bool HasNumber(const SecretVersion& version, absl::string_view number) {
  const auto is_number = [](const std::string& label) {
    return std::ranges::all_of(label, absl::ascii_isdigit);
  };
  return absl::StrCat(version.number()) == number &&
         std::ranges::none_of(version.labels(), is_number);
}

// Skips the numbers that are in use as labels, since those would hide the new version.
int64_t NextNumber(const Secret& secret) {
  int64_t number = secret.version() + 1;
  while (VersionLabelled(secret, absl::StrCat(number)) != nullptr) ++number;
  return number;
}

std::string NewVersionId() {
  std::string id = absl::BytesToHexString(RandomBytes(16));
  for (const size_t hyphen : {8, 13, 18, 23}) id.insert(hyphen, "-");
  return id;
}

}  // namespace

const SecretVersion* FindVersion(const Secret& secret, absl::string_view selector) {
  if (const SecretVersion* labelled =
          VersionLabelled(secret, selector.empty() ? kCurrent : selector))
    return labelled;
  return VersionThat(secret, [&](const SecretVersion& each) {
    return each.id() == selector || HasNumber(each, selector);
  });
}

const SecretVersion* FindUsableVersion(const Secret& secret, const SecretReference& reference) {
  const SecretVersion* version = FindVersion(secret, reference.version());
  const bool agrees = reference.version_stage.empty() ||
                      version == VersionLabelled(secret, reference.version_stage);
  return agrees && secret.deleted_at() == 0 ? version : nullptr;
}

const std::string& SealedValueOf(const Secret& secret, const SecretVersion& version) {
  return version.number() == secret.version() ? secret.sealed() : version.sealed();
}

absl::Status CheckLabels(absl::string_view field, const Secret& secret,
                         std::span<const std::string> labels) {
  absl::flat_hash_set<absl::string_view> all = {kCurrent, kPrevious};
  for (const std::string& label : labels) {
    if (label.empty())
      return InvalidParameter(field, "has an empty label; give one such as AWSCURRENT");
    RETURN_IF_ERROR(CheckLength(field, label, kMaxLabelLength));
    all.insert(label);
  }
  for (const SecretVersion& version : secret.versions())
    all.insert(version.labels().begin(), version.labels().end());
  if (all.size() <= kMaxLabels) return absl::OkStatus();
  return InvalidParameter(field, "a secret may have ", kMaxLabels, " labels; remove one first");
}

void MoveLabel(Secret& secret, absl::string_view label, int64_t number) {
  int64_t loser = 0;
  for (SecretVersion& version : *secret.mutable_versions()) {
    auto& labels = *version.mutable_labels();
    const auto held = std::ranges::find(labels, label);
    if (held == labels.end() && version.number() == number) {
      version.add_labels(std::string(label));
    } else if (held != labels.end() && version.number() != number) {
      labels.erase(held);
      loser = version.number();
    }
  }
  if (label == kCurrent && loser != 0) MoveLabel(secret, kPrevious, loser);
}

void AddVersion(Secret& secret, std::string sealed, const std::string& id,
                std::span<const std::string> labels, absl::Time now) {
  if (!secret.versions().empty()) secret.mutable_versions()->rbegin()->set_sealed(secret.sealed());
  secret.set_sealed(std::move(sealed));
  secret.set_version(NextNumber(secret));
  secret.set_updated_at(absl::ToUnixMicros(now));
  SecretVersion& version = *secret.add_versions();
  version.set_number(secret.version());
  version.set_id(id.empty() ? NewVersionId() : id);
  version.set_created_at(secret.updated_at());
  for (const std::string& label : labels) MoveLabel(secret, label, secret.version());
  const auto is_too_large = [&] {
    return secret.versions_size() > kMaxVersions || secret.ByteSizeLong() > kMaxVersionsBytes;
  };
  while (is_too_large() && DropOldestVersion(secret)) continue;
}

bool DropOldestVersion(Secret& secret) {
  auto& versions = *secret.mutable_versions();
  const auto oldest = std::ranges::find_if(versions, [&](const SecretVersion& each) {
    return each.labels().empty() && each.number() != secret.version();
  });
  if (oldest == versions.end()) return false;
  versions.erase(oldest);
  return true;
}

}  // namespace berth::secrets
