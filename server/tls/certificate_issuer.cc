#include "server/tls/certificate_issuer.h"

#include <arpa/inet.h>
#include <openssl/x509v3.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/check.h"
#include "base/crypto.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"
#include "base/text_file.h"
#include "server/tls/pem.h"

namespace berth {
namespace {

constexpr size_t kMaxHostLength = 253;
constexpr size_t kMaxLabelLength = 63;
constexpr int kSerialBits = 127;

bool IsAddress(const std::string& host) {
  in6_addr address{};
  return inet_pton(AF_INET, host.c_str(), &address) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &address) == 1;
}

pem::PrivateKey NewKey() {
  pem::PrivateKey key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  BERTH_CHECK(key != nullptr);
  return key;
}

absl::StatusOr<pem::PrivateKey> ReadKey(const std::filesystem::path& file) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(file));
  return pem::ParseKey(text, file);
}

absl::StatusOr<pem::Certificate> ReadCertificate(const std::filesystem::path& file) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(file));
  ASSIGN_OR_RETURN(std::vector<pem::Certificate> all, pem::ParseCertificates(text, file));
  return std::move(all.front());
}

struct CertificateSpec {
  std::string name;
  int days;
  std::vector<std::pair<int, std::string>> extensions;
};

// If `issuer` is null, the certificate is self-signed.
pem::Certificate Issue(const CertificateSpec& spec, EVP_PKEY& key, X509* issuer,
                       EVP_PKEY& issuer_key) {
  pem::Certificate owned(X509_new());
  X509* certificate = owned.get();
  if (issuer == nullptr) issuer = certificate;
  const pem::Owned<BIGNUM, BN_free> serial(BN_new());
  const auto* name = reinterpret_cast<const unsigned char*>(spec.name.c_str());
  BERTH_CHECK(X509_set_version(certificate, X509_VERSION_3) == 1 &&
              BN_rand(serial.get(), kSerialBits, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
              BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(certificate)) != nullptr &&
              // The certificate is valid from a day ago, for hosts whose clocks are behind.
              X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, nullptr) != nullptr &&
              X509_time_adj_ex(X509_getm_notAfter(certificate), spec.days - 1, 0, nullptr) !=
                  nullptr &&
              X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                         name, -1, -1, 0) == 1 &&
              X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) == 1 &&
              X509_set_pubkey(certificate, &key) == 1);
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  for (const auto& [id, value] : spec.extensions) {
    const pem::Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()));
    BERTH_CHECK(extension != nullptr && X509_add_ext(certificate, extension.get(), -1) == 1);
  }
  return X509_sign(certificate, &issuer_key, EVP_sha256()) > 0 ? std::move(owned) : nullptr;
}

}  // namespace

bool IsCertifiable(const std::string& host) {
  if (IsAddress(host)) return true;
  const std::vector<absl::string_view> labels = absl::StrSplit(absl::StripPrefix(host, "*."), '.');
  return host.size() <= kMaxHostLength && std::ranges::all_of(labels, [](absl::string_view label) {
           return !label.empty() && label.size() <= kMaxLabelLength &&
                  std::ranges::all_of(label,
                                      [](char c) { return absl::ascii_isalnum(c) || c == '-'; });
         });
}

absl::Status MakeAuthority(const KeyFolder& folder) {
  const pem::PrivateKey key = NewKey();
  // The random name lets the CAs of two servers share a bundle.
  const CertificateSpec spec{"Berth CA " + RandomText(8),
                             kAuthorityDays,
                             {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                              {NID_key_usage, "critical,keyCertSign,cRLSign"},
                              {NID_subject_key_identifier, "hash"}}};
  RETURN_IF_ERROR(WriteFile(folder.ca_key, pem::TextOf(*key)));
  return WriteFile(folder.ca_certificate, pem::TextOf(*Issue(spec, *key, nullptr, *key)));
}

absl::StatusOr<std::string> IssueCertificate(const KeyFolder& folder,
                                             const std::vector<std::string>& hosts) {
  ASSIGN_OR_RETURN(const pem::Certificate authority, ReadCertificate(folder.ca_certificate));
  ASSIGN_OR_RETURN(const pem::PrivateKey authority_key, ReadKey(folder.ca_key));
  absl::StatusOr<pem::PrivateKey> key = ReadKey(folder.key);
  if (absl::IsNotFound(key.status())) {
    key = NewKey();
    RETURN_IF_ERROR(WriteFile(folder.key, pem::TextOf(**key)));
  }
  RETURN_IF_ERROR(key.status());
  const std::string names =
      absl::StrJoin(hosts, ",", [](std::string* out, const std::string& host) {
        absl::StrAppend(out, IsAddress(host) ? "IP:" : "DNS:", host);
      });
  const CertificateSpec spec{"Berth server",
                             kCertificateDays,
                             {{NID_basic_constraints, "critical,CA:FALSE"},
                              {NID_key_usage, "critical,digitalSignature"},
                              {NID_ext_key_usage, "serverAuth"},
                              {NID_subject_key_identifier, "hash"},
                              {NID_authority_key_identifier, "keyid,issuer"},
                              {NID_subject_alt_name, names}}};
  const pem::Certificate certificate = Issue(spec, **key, authority.get(), *authority_key);
  if (certificate == nullptr || X509_check_private_key(authority.get(), authority_key.get()) != 1) {
    return absl::InvalidArgumentError(absl::StrCat(Printable(folder.ca_key.string()),
                                                   " cannot sign for ",
                                                   Printable(folder.ca_certificate.string())));
  }
  RETURN_IF_ERROR(WriteFile(folder.certificate, pem::TextOf(*certificate)));
  return pem::FingerprintOf(*authority);
}

absl::StatusOr<std::vector<std::string>> CertifiedHosts(const KeyFolder& folder) {
  ASSIGN_OR_RETURN(const pem::Certificate certificate, ReadCertificate(folder.certificate));
  const pem::Owned<GENERAL_NAMES, GENERAL_NAMES_free> names(static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(certificate.get(), NID_subject_alt_name, nullptr, nullptr)));
  std::vector<std::string> hosts;
  for (int index = 0; index < sk_GENERAL_NAME_num(names.get()); ++index) {
    int type = 0;
    const auto* value = static_cast<const ASN1_STRING*>(
        GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names.get(), index), &type));
    if (type != GEN_DNS && type != GEN_IPADD) continue;
    std::string host(reinterpret_cast<const char*>(ASN1_STRING_get0_data(value)),
                     ASN1_STRING_length(value));
    if (type == GEN_IPADD) {
      char text[INET6_ADDRSTRLEN] = {};
      const int family = host.size() == sizeof(in_addr) ? AF_INET : AF_INET6;
      host.resize(sizeof(in6_addr));
      host = inet_ntop(family, host.data(), text, sizeof(text));
    }
    if (IsCertifiable(host)) hosts.push_back(std::move(host));
  }
  return hosts;
}

}  // namespace berth
