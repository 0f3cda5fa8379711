#include "server/tls/certificates.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "base/text_file.h"
#include "server/tls/pem.h"

namespace berth {
namespace {

using Chain = std::vector<pem::Certificate>;

void FreeList(STACK_OF(X509) * list) { sk_X509_free(list); }

// Builds the chain from the first of `given` to one of `authorities`. Dates are left for clients to
// check, because a server whose certificate has expired must still start and run the cluster until
// it gets a new one.
absl::StatusOr<Chain> Completed(const Chain& given, const Chain& authorities,
                                const Certificates::Files& files) {
  const pem::Owned<X509_STORE, X509_STORE_free> trusted(X509_STORE_new());
  for (const pem::Certificate& each : authorities) X509_STORE_add_cert(trusted.get(), each.get());
  const pem::Owned<STACK_OF(X509), FreeList> others(sk_X509_new_null());
  for (const pem::Certificate& each : given) sk_X509_push(others.get(), each.get());
  const pem::Owned<X509_STORE_CTX, X509_STORE_CTX_free> search(X509_STORE_CTX_new());
  X509_STORE_CTX_init(search.get(), trusted.get(), given.front().get(), others.get());
  X509_STORE_CTX_set_flags(search.get(), X509_V_FLAG_NO_CHECK_TIME);
  if (X509_verify_cert(search.get()) != 1) {
    ERR_clear_error();
    return absl::InvalidArgumentError(
        absl::StrCat(Printable(files.certificate.string()), " does not chain to a root CA in ",
                     Printable(files.authority.string()), " (",
                     X509_verify_cert_error_string(X509_STORE_CTX_get_error(search.get())),
                     "); put any intermediates after the certificate"));
  }
  Chain chain;
  const STACK_OF(X509)* found = X509_STORE_CTX_get0_chain(search.get());
  for (int index = 0; index < sk_X509_num(found); ++index) {
    chain.emplace_back(X509_dup(sk_X509_value(found, index)));
  }
  return chain;
}

absl::Time EndOf(const X509& certificate) {
  std::tm end{};
  ASN1_TIME_to_tm(X509_get0_notAfter(&certificate), &end);
  return absl::FromTM(end, absl::UTCTimeZone());
}

absl::StatusOr<TlsIdentity> IdentityFrom(const std::array<std::string, 3>& contents,
                                         const Certificates::Files& files) {
  const auto& [certificate_text, key_text, authority_text] = contents;
  ASSIGN_OR_RETURN(Chain chain, pem::ParseCertificates(certificate_text, files.certificate));
  ASSIGN_OR_RETURN(const pem::PrivateKey key, pem::ParseKey(key_text, files.key));
  if (!pem::IsKeyOf(*chain.front(), *key)) {
    return absl::InvalidArgumentError(absl::StrCat(Printable(files.key.string()),
                                                   " is not the key of the first certificate in ",
                                                   Printable(files.certificate.string())));
  }
  if (!files.authority.empty()) {
    ASSIGN_OR_RETURN(const Chain roots, pem::ParseCertificates(authority_text, files.authority));
    ASSIGN_OR_RETURN(chain, Completed(chain, roots, files));
  }
  TlsIdentity identity{.key_pem = pem::TextOf(*key),
                       .name = pem::FirstNameOf(*chain.front()),
                       .expires = absl::InfiniteFuture()};
  for (const pem::Certificate& each : chain) {
    identity.chain_pem += pem::TextOf(*each);
    identity.expires = std::min(identity.expires, EndOf(*each));
  }
  if (X509& last = *chain.back(); X509_self_signed(&last, /*verify_signature=*/1) == 1) {
    identity.authority = {pem::TextOf(last), pem::FingerprintOf(last)};
  }
  std::vector<X509*> certificates;
  for (const pem::Certificate& each : chain) certificates.push_back(each.get());
  ASSIGN_OR_RETURN(identity.https, MakeTlsContext(certificates, *key));
  return identity;
}

}  // namespace

absl::StatusOr<bool> Certificates::Reload() {
  std::array<std::string, 3> contents;
  ASSIGN_OR_RETURN(contents[0], ReadTextFile(files_.certificate));
  ASSIGN_OR_RETURN(contents[1], ReadTextFile(files_.key));
  if (!files_.authority.empty()) {
    ASSIGN_OR_RETURN(contents[2], ReadTextFile(files_.authority));
  }
  if (current() != nullptr && contents == contents_) return false;
  ASSIGN_OR_RETURN(TlsIdentity identity, IdentityFrom(contents, files_));
  contents_ = std::move(contents);
  const MutexLock lock(mutex_);
  current_ = std::make_shared<const TlsIdentity>(std::move(identity));
  return true;
}

}  // namespace berth
