#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/http/tls.h"
#include "base/mutex.h"
#include "server/auth/security_context.h"

namespace berth {

// The certificate and key that the gRPC and HTTP ports present in a handshake.
struct TlsIdentity {
  std::string chain_pem;  // The chain ends with the CA, if that is known.
  std::string key_pem;
  std::string name;  // One of the host names or addresses in the certificate.
  CertificateAuthority authority;
  absl::Time expires;
  std::shared_ptr<TlsContext> https;
};

// Holds the last valid certificate that was read from the server's files.
class Certificates {
 public:
  struct Files {
    std::filesystem::path certificate;
    std::filesystem::path key;
    std::filesystem::path authority;  // May be empty.
  };

  explicit Certificates(Files files) : files_(std::move(files)) {}

  // Reads the files, and returns whether they have changed. If they are invalid, as they may be
  // while they are being replaced, the last identity stays in use. Only one thread at a time may
  // call this.
  absl::StatusOr<bool> Reload();

  // Returns null until Reload has succeeded. Any thread may call this.
  std::shared_ptr<const TlsIdentity> current() const {
    const MutexLock lock(mutex_);
    return current_;
  }

 private:
  const Files files_;
  std::array<std::string, 3> contents_;  // What current_ was made from.
  mutable Mutex mutex_;
  std::shared_ptr<const TlsIdentity> current_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace berth
