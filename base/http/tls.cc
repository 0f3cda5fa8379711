#include "base/http/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <array>
#include <utility>

#include "absl/strings/str_cat.h"

namespace berth {
namespace {

constexpr size_t kRecordBytes = SSL3_RT_MAX_PLAIN_LENGTH;
// For TLS 1.2: only those with forward secrecy and authenticated encryption.
constexpr char kCiphers[] = "ECDHE+AESGCM:ECDHE+CHACHA20";

}  // namespace

TlsContext::TlsContext() : context_(SSL_CTX_new(TLS_server_method()), SSL_CTX_free) {}

absl::StatusOr<std::shared_ptr<const TlsContext>> TlsContext::Make(std::span<X509* const> chain,
                                                                   EVP_PKEY& key) {
  auto made = std::make_shared<TlsContext>();
  SSL_CTX* context = made->context_.get();
  ERR_clear_error();
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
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

TlsSession::TlsSession(const TlsContext& context)
    : ssl_(SSL_new(context.context_.get()), SSL_free) {
  SSL_set_bio(ssl_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_set_accept_state(ssl_.get());
}

bool TlsSession::IsPlainText(absl::string_view bytes) const {
  return !begun_ && !bytes.empty() && bytes.front() != SSL3_RT_HANDSHAKE;
}

std::optional<std::string> TlsSession::Decrypt(absl::string_view bytes) {
  begun_ = true;
  ERR_clear_error();
  BIO_write(SSL_get_rbio(ssl_.get()), bytes.data(), static_cast<int>(bytes.size()));
  std::string plain;
  std::array<char, kRecordBytes> buffer;
  int count = 0;
  while ((count = SSL_read(ssl_.get(), buffer.data(), buffer.size())) > 0) {
    plain.append(buffer.data(), count);
  }
  const int error = SSL_get_error(ssl_.get(), count);
  CollectOutput();
  // A client may end its side right after its request.
  if (error == SSL_ERROR_WANT_READ || (error == SSL_ERROR_ZERO_RETURN && !plain.empty())) {
    return plain;
  }
  return std::nullopt;
}

bool TlsSession::Encrypt(absl::string_view plain) {
  if (SSL_is_init_finished(ssl_.get()) != 1) return false;
  ERR_clear_error();
  // A record at a time, since OpenSSL's buffer never shrinks.
  for (size_t at = 0; at < plain.size(); at += kRecordBytes) {
    const absl::string_view record = plain.substr(at, kRecordBytes);
    if (SSL_write(ssl_.get(), record.data(), static_cast<int>(record.size())) <= 0) return false;
    CollectOutput();
  }
  return true;
}

void TlsSession::Finish() {
  SSL_shutdown(ssl_.get());
  CollectOutput();
}

std::string TlsSession::TakeOutput() { return std::exchange(output_, {}); }

void TlsSession::CollectOutput() {
  BIO* pending = SSL_get_wbio(ssl_.get());
  const size_t before = output_.size();
  const size_t count = BIO_ctrl_pending(pending);
  output_.resize(before + count);
  if (count > 0) BIO_read(pending, output_.data() + before, static_cast<int>(count));
}

}  // namespace berth
