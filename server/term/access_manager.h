#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "server/audit/audit_files.h"
#include "server/auth/authenticator.h"
#include "server/config/server_options.h"
#include "server/tls/certificates.h"
#include "storage/store.h"

namespace berth {

// Owns the security files of a running server: its certificates, its key files and the audit log.
class AccessManager {
 public:
  // Reads the files, and refuses an address that other machines could reach without TLS. It writes
  // nothing, because the data folder may yet turn out to be another server's.
  static absl::StatusOr<std::unique_ptr<AccessManager>> Open(const ServerOptions& options);

  // Call this once the engine has published the keys. It refuses an address that other machines
  // could reach without credentials. It then watches the files on a thread of its own, and passes
  // each new admin key to `adopt`.
  absl::Status Start(std::function<void(KeyPair)> adopt);
  // Call this before destroying anything that `adopt` uses.
  void StopWatchingFiles() { watcher_ = {}; }

  // Fails if the server has never had a key, and listens on an address that needs credentials.
  absl::Status CheckCredentialsRequired() const {
    return security_->keys->Read()->requires_credentials ? absl::OkStatus() : error_without_keys_;
  }
  // A follower has no engine, so it calls this to publish the keys in its replica and make the same
  // check.
  absl::Status PublishKeysOf(const StoreReader& store);

  const std::filesystem::path& master_key_file() const { return master_key_file_; }
  const std::shared_ptr<SecurityContext>& security() const { return security_; }
  AuditLog& audit() { return *audit_; }
  const Authenticator& authenticator() const { return *authenticator_; }
  // Returns null if the server has no TLS.
  const Certificates* certificates() const { return certificates_.get(); }
  TlsSource https() const;

  // Returns the response that refuses a request for a page, or nothing if the request is allowed.
  // `cluster` is the cluster that the page shows, or nothing if it shows all.
  std::optional<HttpResponse> RefusePage(const HttpRequest& request, bool is_public,
                                         const std::optional<std::string>& cluster) const;

 private:
  AccessManager() = default;

  absl::Status FindCertificates(const ServerOptions& options);
  absl::Status CheckAddresses(const ServerOptions& options);
  void WatchFiles(const std::stop_token& stop, std::optional<KeyPair> admin_key,
                  const std::function<void(KeyPair)>& adopt);
  absl::Status ReloadCertificates();

  const std::shared_ptr<SecurityContext> security_ = std::make_shared<SecurityContext>();
  std::shared_ptr<AuditFiles> audit_;
  std::shared_ptr<Certificates> certificates_;
  const OwnerGate gate_{OwnerGate::UsersOfThisProcess()};
  std::optional<Authenticator> authenticator_;
  std::filesystem::path master_key_file_;
  std::filesystem::path admin_key_file_;
  // The error to give if the server has no keys. It is OK if its addresses need none.
  absl::Status error_without_keys_;
  absl::Time next_expiry_warning_ = absl::InfinitePast();
  std::jthread watcher_;
};

// Returns the response for a request that Authenticator::Identify refuses. A 401 makes a browser
// ask for a key.
HttpResponse PageRefusal(const absl::Status& why);

}  // namespace berth
