#include "tests/engine/world/identity_documents.h"

#include <gtest/gtest.h>
#include <openssl/pem.h>

#include <cstdio>
#include <memory>

namespace berth {
namespace {

struct TestSigner {
  TestSigner() {
    const std::unique_ptr<X509, decltype(&X509_free)> certificate(X509_new(), X509_free);
    X509_gmtime_adj(X509_getm_notBefore(certificate.get()), 0);
    X509_gmtime_adj(X509_getm_notAfter(certificate.get()), 0);
    X509_set_pubkey(certificate.get(), key.get());
    X509_sign(certificate.get(), key.get(), EVP_sha256());
    FILE* out = fdopen(mkstemp(file.data()), "w");
    PEM_write_X509(out, certificate.get());
    EXPECT_EQ(fclose(out), 0);
  }
  ~TestSigner() { unlink(file.c_str()); }

  std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key{EVP_RSA_gen(1024), EVP_PKEY_free};
  std::string file = testing::TempDir() + "identity-XXXXXX";
};

const TestSigner& TheSigner() {
  static const TestSigner signer;
  return signer;
}

}  // namespace

const std::string& IdentityCertificateFile() { return TheSigner().file; }

void AddIdentityDocument(const std::string& instance_id, agent::v1::Hello& hello) {
  const std::string document = "{\n  \"instanceId\" : \"" + instance_id + "\"\n}";
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  unsigned char signature[128];
  size_t size = sizeof(signature);
  EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, TheSigner().key.get());
  EVP_DigestSign(context.get(), signature, &size,
                 reinterpret_cast<const unsigned char*>(document.data()), document.size());
  hello.set_identity_document(document);
  hello.set_identity_signature(signature, size);
}

}  // namespace berth
