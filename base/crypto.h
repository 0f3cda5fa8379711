#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"

// These functions wrap OpenSSL's cryptography. Strings hold raw bytes. Any thread may call them.
namespace berth {

inline constexpr size_t kSealingKeyBytes = 32;

std::string RandomBytes(size_t count);

// Returns random letters and digits, each of which carries 5.9 bits of randomness.
std::string RandomText(size_t length);

std::string Sha256(absl::string_view bytes);
// Returns the digest in lower-case hexadecimal.
std::string Sha256Hex(absl::string_view bytes);
std::string HmacSha256(absl::string_view key, absl::string_view bytes);

// Compares two secrets in a time that depends only on their lengths.
bool EqualInConstantTime(absl::string_view left, absl::string_view right);

// Encrypts with AES-256-GCM, using a key of kSealingKeyBytes and a random nonce. The result
// decrypts only with the same `context`, such as the key of the record that holds it, so it cannot
// be copied into another record.
std::string Seal(absl::string_view key, absl::string_view context, absl::string_view plain);
// Returns nothing if the key or the context differs from Seal's, or if `sealed` was altered.
std::optional<std::string> Unseal(absl::string_view key, absl::string_view context,
                                  absl::string_view sealed);

bool HasCertificate(absl::string_view pem);
// Whether the key of any certificate in `pem` made `signature` of the SHA-256 of `bytes`.
bool IsSignedByAny(absl::string_view pem, absl::string_view bytes, absl::string_view signature);

}  // namespace berth
