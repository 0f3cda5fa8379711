#include "base/http/tls.h"

#include <utility>  // Boost 1.74 uses it without including it.

#include <boost/asio/ssl/context.hpp>

#include "absl/strings/str_cat.h"

namespace berth {
namespace {

// TLS 1.2 is limited to ciphers with forward secrecy and authenticated encryption.
constexpr char kCiphers[] = "ECDHE+AESGCM:ECDHE+CHACHA20";

}  // namespace

absl::StatusOr<std::shared_ptr<TlsContext>> MakeTlsContext(std::span<X509* const> chain,
                                                           EVP_PKEY& key) {
  auto made = std::make_shared<TlsContext>(SSL_CTX_new(TLS_server_method()));
  SSL_CTX* context = made->native_handle();
  ERR_clear_error();
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  bool usable = SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) == 1 &&
                SSL_CTX_set_cipher_list(context, kCiphers) == 1 &&
                SSL_CTX_use_certificate(context, chain.front()) == 1 &&
                SSL_CTX_use_PrivateKey(context, &key) == 1;
  for (X509* issuer : chain.subspan(1)) {
    usable = usable && SSL_CTX_add1_chain_cert(context, issuer) == 1;
  }
  if (usable) return made;
  const char* reason = ERR_reason_error_string(ERR_get_error());
  return absl::InvalidArgumentError(
      absl::StrCat("OpenSSL refuses the certificate: ", reason != nullptr ? reason : "no reason"));
}

}  // namespace berth
