#pragma once

#include <openssl/pem.h>
#include <openssl/x509.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// These functions convert OpenSSL's certificates and keys to and from PEM. `file` is used only in
// error messages.
namespace berth::pem {

template <auto kFree>
struct Freeing {
  void operator()(auto* object) const { kFree(object); }
};

template <typename T, auto kFree>
using Owned = std::unique_ptr<T, Freeing<kFree>>;

using Certificate = Owned<X509, X509_free>;
using PrivateKey = Owned<EVP_PKEY, EVP_PKEY_free>;

// Fails unless the text holds at least one certificate.
absl::StatusOr<std::vector<Certificate>> ParseCertificates(absl::string_view text,
                                                           const std::filesystem::path& file);
absl::StatusOr<PrivateKey> ParseKey(absl::string_view text, const std::filesystem::path& file);

std::string TextOf(X509& certificate);
std::string TextOf(EVP_PKEY& key);

bool IsKeyOf(const X509& certificate, const EVP_PKEY& key);

// Returns a host name or IP address for which a client would accept the certificate.
std::string FirstNameOf(const X509& certificate);

// Returns the SHA-256 of the certificate's DER form, in lower-case hexadecimal.
std::string FingerprintOf(const X509& certificate);

}  // namespace berth::pem
