#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"

// All of Berth's cryptography, which is OpenSSL's. Strings hold raw bytes. Any thread may call
// these.
namespace berth {

inline constexpr size_t kSealingKeyBytes = 32;

std::string RandomBytes(size_t count);

// Letters and digits, with 5.9 bits of randomness in each.
std::string RandomText(size_t length);

std::string Sha256(absl::string_view bytes);
// In lower-case hexadecimal.
std::string Sha256Hex(absl::string_view bytes);
std::string HmacSha256(absl::string_view key, absl::string_view bytes);

// Its time depends on the lengths alone.
bool EqualInConstantTime(absl::string_view left, absl::string_view right);

// AES-256-GCM under a key of kSealingKeyBytes, with a random nonce. The result opens only with the
// same `context`, such as the key of the record that holds it, so it cannot be moved to another.
std::string Seal(absl::string_view key, absl::string_view context, absl::string_view plain);
// Nothing if the key or the context is another, or `sealed` was altered.
std::optional<std::string> Unseal(absl::string_view key, absl::string_view context,
                                  absl::string_view sealed);

}  // namespace berth
