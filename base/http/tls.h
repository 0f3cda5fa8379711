#pragma once

#include <openssl/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// The server's side of TLS 1.2 and 1.3, as bytes in and bytes out. It does no I/O.
namespace berth {

// A certificate and its key. Any thread may use it.
class TlsContext {
 public:
  // The server's own certificate comes first in `chain`.
  static absl::StatusOr<std::shared_ptr<const TlsContext>> Make(std::span<X509* const> chain,
                                                                EVP_PKEY& key);
  TlsContext();

 private:
  friend class TlsSession;

  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context_;
};

// Gives the context for the next connection.
using TlsSource = std::function<std::shared_ptr<const TlsContext>()>;

// One connection. It may outlive its context.
class TlsSession {
 public:
  explicit TlsSession(const TlsContext& context);

  // Whether these, the first bytes from a client, are something other than a handshake.
  bool IsPlainText(absl::string_view bytes) const;

  // Returns the plain text that `bytes` complete, or nothing if the session is over.
  std::optional<std::string> Decrypt(absl::string_view bytes);

  // False if the handshake is not complete, or the session is over.
  bool Encrypt(absl::string_view plain);
  void Finish();

  // What any of the above has left to be sent.
  std::string TakeOutput();

 private:
  void CollectOutput();

  std::unique_ptr<SSL, void (*)(SSL*)> ssl_;
  std::string output_;
  bool begun_ = false;
};

}  // namespace berth
