#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "server/access/audit_files.h"
#include "server/access/authenticator.h"
#include "server/access/certificates.h"
#include "server/server.h"
#include "storage/store.h"

namespace berth {

// The part of a running server that keeps its doors: certificates, key files and the audit log.
class Access {
 public:
  // Reads the files, and refuses an address that would be reached from afar without TLS. It writes
  // nothing, since the data folder may yet turn out to be another server's.
  static absl::StatusOr<std::unique_ptr<Access>> Open(const ServerOptions& options);

  // Call it once the engine has posted the keys. Refuses an address that would be reached from afar
  // without credentials. From then on it follows the files, and passes each new admin key to
  // `adopt`, on a thread of its own.
  absl::Status Start(std::function<void(KeyPair)> adopt);
  // Call it before what `adopt` uses is destroyed.
  void StopFollowing() { follower_ = {}; }

  // Why the server may not serve its addresses, if there has never been a key.
  absl::Status CheckClosed() const {
    return security_->keys->Read()->closed ? absl::OkStatus() : if_open_;
  }
  // For a server without an engine: posts the keys in its replica, and makes the same check.
  absl::Status PostKeysOf(const StoreReader& store);

  const std::filesystem::path& master_key_file() const { return master_key_file_; }
  const std::shared_ptr<Security>& security() const { return security_; }
  AuditLog& audit() { return *audit_; }
  const Authenticator& authenticator() const { return *authenticator_; }
  // Null without TLS.
  const Certificates* certificates() const { return certificates_.get(); }
  TlsSource https() const;

  // The refusal of a request for a page, if it is refused. `cluster` is the one that the page
  // shows, or nothing if it shows all.
  std::optional<HttpResponse> RefusePage(const HttpRequest& request, bool is_public,
                                         const std::optional<std::string>& cluster) const;

 private:
  Access() = default;

  absl::Status FindCertificates(const ServerOptions& options);
  absl::Status CheckAddresses(const ServerOptions& options);
  void Follow(const std::stop_token& stop, std::optional<KeyPair> admin_key,
              const std::function<void(KeyPair)>& adopt);
  absl::Status FollowCertificates();

  const std::shared_ptr<Security> security_ = std::make_shared<Security>();
  std::shared_ptr<AuditFiles> audit_;
  std::shared_ptr<Certificates> certificates_;
  std::optional<Authenticator> authenticator_;
  std::filesystem::path master_key_file_;
  std::filesystem::path admin_key_file_;
  absl::Status if_open_;  // Why the server may not run without keys, if it may not.
  absl::Time next_expiry_warning_ = absl::InfinitePast();
  std::jthread follower_;
};

// For a request that Authenticator::Identify turns away. A 401 makes a browser ask for a key.
HttpResponse PageRefusal(const absl::Status& why);

}  // namespace berth
