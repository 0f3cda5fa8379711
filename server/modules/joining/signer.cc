#include "server/modules/joining/signer.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/crypto.h"
#include "base/log.h"
#include "server/auth/security_context.h"

namespace berth::joining {
namespace {

constexpr size_t kSignatureBytes = 32;
constexpr size_t kTimeBytes = 8;
constexpr size_t kTokenIdDigits = 12;

std::string Encoded(absl::Time time) { return BigEndian(absl::ToUnixSeconds(time)); }

absl::Time TimeAt(absl::string_view bytes) {
  return absl::FromUnixSeconds(static_cast<int64_t>(ReadBigEndian(bytes)));
}

}  // namespace

std::string TokenSigner::Token(absl::string_view id, absl::string_view subject) {
  return JoinToken{std::string(id), Proof(id, subject), Trust()}.ToString();
}

std::string TokenSigner::Trust() const {
  std::string fingerprint = security_.authority().fingerprint;
  if (!fingerprint.empty()) return fingerprint;
  return std::string(security_.has_tls ? JoinToken::kSystemCas : JoinToken::kNoTls);
}

bool TokenSigner::Verifies(const JoinToken& token, absl::string_view subject) {
  return EqualInConstantTime(token.proof, Proof(token.id, subject));
}

std::string TokenSigner::TokenId(absl::string_view seed) {
  return absl::BytesToHexString(Sign({"token id", seed})).substr(0, kTokenIdDigits);
}

std::string TokenSigner::Proof(absl::string_view id, absl::string_view subject) {
  return absl::BytesToHexString(Sign({"token", id, subject})).substr(0, JoinToken::kProofDigits);
}

// A credential is the signature, the two times, the cluster, a NUL and the host id, in that order.
std::string TokenSigner::Issue(const HostCredential& credential, InstanceId instance,
                               absl::string_view key_digest) {
  const std::string claims =
      absl::StrCat(Encoded(credential.issued_at), Encoded(credential.expires_at),
                   Joined(credential.cluster, credential.host_id));
  return Sign({"credential", instance.ToBytes(), key_digest, claims}) + claims;
}

std::optional<HostCredential> TokenSigner::Read(absl::string_view credential, InstanceId instance,
                                                absl::string_view key_digest) {
  if (credential.size() < kSignatureBytes + 2 * kTimeBytes) return std::nullopt;
  const absl::string_view claims = credential.substr(kSignatureBytes);
  if (!EqualInConstantTime(credential.substr(0, kSignatureBytes),
                           Sign({"credential", instance.ToBytes(), key_digest, claims}))) {
    return std::nullopt;
  }
  const std::pair<std::string, std::string> names =
      absl::StrSplit(claims.substr(2 * kTimeBytes), absl::MaxSplits('\0', 1));
  return HostCredential{TimeAt(claims), TimeAt(claims.substr(kTimeBytes)), names.first,
                        names.second};
}

std::string TokenSigner::Sign(std::initializer_list<absl::string_view> parts) {
  if (key_.empty()) {
    const absl::StatusOr<std::string> derived = security_.master_key.Derive("joining");
    // A secured server cannot start without its master key. An open server may lack one, and must
    // still be able to launch machines.
    if (!derived.ok()) {
      Log(LogLevel::kWarning, "join tokens will not outlast this process, for want of a master key",
          {{"error", derived.status().message()}});
    }
    key_ = derived.ok() ? *derived : RandomBytes(kSignatureBytes);
  }
  std::string message;
  for (const absl::string_view part : parts) absl::StrAppend(&message, part.size(), ":", part);
  return HmacSha256(key_, message);
}

}  // namespace berth::joining
