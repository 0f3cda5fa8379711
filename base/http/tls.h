#pragma once

#include <openssl/types.h>

#include <functional>
#include <memory>
#include <span>

#include "absl/status/statusor.h"

namespace boost::asio::ssl {
class context;
}

namespace berth {

// The HTTPS server's certificate, key and settings. Any thread may make connections from it.
using TlsContext = boost::asio::ssl::context;

// Makes a context for TLS 1.2 and 1.3. The server's own certificate comes first in `chain`.
absl::StatusOr<std::shared_ptr<TlsContext>> MakeTlsContext(std::span<X509* const> chain,
                                                           EVP_PKEY& key);

// Returns the context for the next connection, which may outlive it.
using TlsSource = std::function<std::shared_ptr<TlsContext>()>;

}  // namespace berth
