#pragma once

#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "berth/store/v1/trust.pb.h"
#include "server/modules/secrets/secret_reference.h"

// Pure functions on the versions of one secret.
namespace berth::secrets {

using Secret = store::v1::Secret;
using SecretVersion = store::v1::SecretVersion;

// Past either limit, a secret loses its oldest versions that have no label.
inline constexpr int kMaxVersions = 100;
inline constexpr size_t kMaxVersionsBytes = size_t{1} << 20;
inline constexpr int kMaxLabels = 20;

// Returns null if there is no such version. A selector is a label, an id or a number, in that
// order, and an empty one means the current version.
const SecretVersion* FindVersion(const Secret& secret, absl::string_view selector);
// Returns the version that a reference names. It is null if there is none, or if the secret is in
// its recovery window.
const SecretVersion* FindUsableVersion(const Secret& secret, const SecretReference& reference = {});

const std::string& SealedValueOf(const Secret& secret, const SecretVersion& version);

// Checks that the secret may have these labels beside its own.
absl::Status CheckLabels(absl::string_view field, const Secret& secret,
                         std::span<const std::string> labels);

// Gives the label to the version with this number, or to none if that is 0. The version that loses
// AWSCURRENT gets AWSPREVIOUS.
void MoveLabel(Secret& secret, absl::string_view label, int64_t number);

// Appends a version. It gets a random id if `id` is empty.
void AddVersion(Secret& secret, std::string sealed, const std::string& id,
                std::span<const std::string> labels, absl::Time now);

// Drops the oldest version that has no label and is not the newest. Returns false if there is none.
bool DropOldestVersion(Secret& secret);

}  // namespace berth::secrets
