#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/auth/key_folder.h"

// These functions make the certificates of `berth init`, with keys on the curve P-256.
namespace berth {

inline constexpr int kAuthorityDays = 20 * 365;
inline constexpr int kCertificateDays = 825;  // The most that Apple's systems accept.

// Whether a certificate can name `host`: it must be an IP address or a host name, which may begin
// with "*.".
bool IsCertifiable(const std::string& host);

// Writes the CA's certificate and key.
absl::Status MakeAuthority(const KeyFolder& folder);

// Writes the server's certificate for `hosts`, which must each pass IsCertifiable, and signs it
// with the folder's CA. An existing server key is kept, so that a running server never sees a
// mismatched pair. Returns the CA's fingerprint.
absl::StatusOr<std::string> IssueCertificate(const KeyFolder& folder,
                                             const std::vector<std::string>& hosts);

// Returns the host names and addresses in the server's certificate.
absl::StatusOr<std::vector<std::string>> CertifiedHosts(const KeyFolder& folder);

}  // namespace berth
