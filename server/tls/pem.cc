#include "server/tls/pem.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "absl/strings/str_cat.h"
#include "base/check.h"
#include "base/crypto.h"
#include "base/text.h"

namespace berth::pem {
namespace {

using Buffer = Owned<BIO, BIO_free>;

Buffer Reading(absl::string_view text) {
  return Buffer(BIO_new_mem_buf(text.empty() ? "" : text.data(), static_cast<int>(text.size())));
}

std::string Written(const auto& write) {
  const Buffer buffer(BIO_new(BIO_s_mem()));
  BERTH_CHECK(write(buffer.get()) == 1);
  char* data = nullptr;
  const long size = BIO_get_mem_data(buffer.get(), &data);
  return {data, static_cast<size_t>(size)};
}

// Without this callback, OpenSSL would ask for a passphrase at the terminal.
int NoPassphrase(char*, int, int, void*) { return -1; }

}  // namespace

absl::StatusOr<std::vector<Certificate>> ParseCertificates(absl::string_view text,
                                                           const std::filesystem::path& file) {
  const Buffer buffer = Reading(text);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(buffer.get(), nullptr, NoPassphrase, nullptr)) {
    certificates.emplace_back(next);
  }
  const bool at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  if (at_end && !certificates.empty()) return certificates;
  return absl::InvalidArgumentError(
      absl::StrCat(Printable(file.string()), " does not hold whole certificates in PEM"));
}

absl::StatusOr<PrivateKey> ParseKey(absl::string_view text, const std::filesystem::path& file) {
  PrivateKey key(PEM_read_bio_PrivateKey(Reading(text).get(), nullptr, NoPassphrase, nullptr));
  ERR_clear_error();
  if (key != nullptr) return key;
  return absl::InvalidArgumentError(absl::StrCat(
      Printable(file.string()), " does not hold a private key in PEM, without a passphrase"));
}

std::string TextOf(X509& certificate) {
  return Written([&](BIO* out) { return PEM_write_bio_X509(out, &certificate); });
}

std::string TextOf(EVP_PKEY& key) {
  return Written([&](BIO* out) {
    return PEM_write_bio_PrivateKey(out, &key, nullptr, nullptr, 0, nullptr, nullptr);
  });
}

bool IsKeyOf(const X509& certificate, const EVP_PKEY& key) {
  const bool matches = X509_check_private_key(&certificate, &key) == 1;
  ERR_clear_error();
  return matches;
}

std::string FirstNameOf(const X509& certificate) {
  const Owned<GENERAL_NAMES, GENERAL_NAMES_free> names(static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(&certificate, NID_subject_alt_name, nullptr, nullptr)));
  char text[256] = {};
  for (int index = 0; index < sk_GENERAL_NAME_num(names.get()); ++index) {
    int type = 0;
    const auto* value = static_cast<const ASN1_STRING*>(
        GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names.get(), index), &type));
    if (type == GEN_DNS) return {value->data, value->data + value->length};
    if (type != GEN_IPADD) continue;
    if (value->length == sizeof(in_addr)) return inet_ntop(AF_INET, value->data, text, sizeof text);
    if (value->length == sizeof(in6_addr)) {
      return absl::StrCat("[", inet_ntop(AF_INET6, value->data, text, sizeof text), "]");
    }
  }
  X509_NAME_get_text_by_NID(X509_get_subject_name(&certificate), NID_commonName, text, sizeof text);
  return text;
}

std::string FingerprintOf(const X509& certificate) {
  return Sha256Hex(Written([&](BIO* out) { return i2d_X509_bio(out, &certificate); }));
}

}  // namespace berth::pem
