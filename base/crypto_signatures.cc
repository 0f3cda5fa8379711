#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "base/crypto.h"

namespace berth {
namespace {

using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;

std::vector<Certificate> CertificatesIn(absl::string_view pem) {
  std::vector<Certificate> certificates;
  if (pem.empty()) return certificates;
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  while (X509* read = PEM_read_bio_X509(input.get(), nullptr, nullptr, nullptr))
    certificates.emplace_back(read, X509_free);
  ERR_clear_error();
  return certificates;
}

}  // namespace

bool HasCertificate(absl::string_view pem) { return !CertificatesIn(pem).empty(); }

bool IsSignedByAny(absl::string_view pem, absl::string_view bytes, absl::string_view signature) {
  const bool is_signed =
      std::ranges::any_of(CertificatesIn(pem), [&](const Certificate& certificate) {
        const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                              EVP_MD_CTX_free);
        return EVP_DigestVerifyInit(context.get(), nullptr, EVP_sha256(), nullptr,
                                    X509_get0_pubkey(certificate.get())) == 1 &&
               EVP_DigestVerify(
                   context.get(), reinterpret_cast<const unsigned char*>(signature.data()),
                   signature.size(), reinterpret_cast<const unsigned char*>(bytes.data()),
                   bytes.size()) == 1;
      });
  ERR_clear_error();
  return is_signed;
}

}  // namespace berth
