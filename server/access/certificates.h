#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/http/tls.h"
#include "server/access/security.h"

namespace berth {

// What both ports present in a handshake.
struct TlsIdentity {
  std::string chain_pem;  // Ends with the authority, if that is known.
  std::string key_pem;
  std::string name;  // One of those that the certificate bears.
  Authority authority;
  absl::Time expires;
  std::shared_ptr<const TlsContext> https;
};

// The server's certificate, as its files last held it in good order.
class Certificates {
 public:
  struct Files {
    std::filesystem::path certificate;
    std::filesystem::path key;
    std::filesystem::path authority;  // May be empty.
  };

  explicit Certificates(Files files) : files_(std::move(files)) {}

  // Reads the files, and says whether they have changed. If they are faulty, as they may be while
  // they are being replaced, the last identity stays. For one thread at a time.
  absl::StatusOr<bool> Reload();

  // Null before the first good Reload. From any thread.
  std::shared_ptr<const TlsIdentity> current() const {
    const std::lock_guard lock(mutex_);
    return current_;
  }

 private:
  const Files files_;
  std::array<std::string, 3> contents_;  // What current_ was made from.
  mutable std::mutex mutex_;
  std::shared_ptr<const TlsIdentity> current_;
};

}  // namespace berth
