#include "server/term/access_manager.h"

#include "absl/time/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "base/waiting.h"
#include "server/auth/key_folder.h"
#include "server/config/listen_address.h"
#include "server/modules/keys/key_files.h"
#include "server/modules/keys/key_ring.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/refusals.h"

namespace berth {
namespace {

using std::filesystem::path;

constexpr int32_t kDefaultAuditMib = 1024;
constexpr int32_t kMaxAuditMib = 1 << 24;
constexpr absl::Duration kFileCheckPeriod = absl::Seconds(1);
constexpr absl::Duration kExpiryNotice = absl::Hours(24 * 30);
constexpr absl::Duration kExpiryReminder = absl::Hours(12);

path GivenOr(const std::string& given, const path& usual) {
  return given.empty() ? usual : path(given);
}

// Any kind of entry counts, so that an unreadable file causes an error instead of a server that
// quietly runs without it.
bool PathExists(const path& file) {
  std::error_code error;
  const auto type = std::filesystem::symlink_status(file, error).type();
  return type != std::filesystem::file_type::not_found && type != std::filesystem::file_type::none;
}

absl::Status Exposed(absl::string_view flag, absl::string_view address, absl::string_view problem) {
  return InvalidParameter(flag, Quote(address), " can be reached from other machines, ", problem,
                          ", or add --insecure if the network is trusted");
}

// Logs a fault when it first appears, and not again each second.
void Report(const absl::Status& status, absl::Status& last, absl::string_view message) {
  if (!status.ok() && status != last) Log(LogLevel::kError, message, {{"error", status.message()}});
  last = status;
}

// A revocation is in the store and goes to the agents, so it stands even if its file fails.
absl::Status OpenRevocations(const path& file, SecurityContext& security) {
  if (PathExists(file)) {
    ASSIGN_OR_RETURN(security.revocations, ReadFile(file));
  }
  security.write_revocations = [file](const std::string& sealed) {
    absl::Status status = MakePrivateFolder(file.parent_path());
    if (status.ok()) status = WriteFile(file, sealed);
    if (status.ok()) return;
    Log(LogLevel::kError, "cannot save the list of revocations", {{"error", status.message()}});
  };
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<AccessManager>> AccessManager::Open(const ServerOptions& options) {
  const config::v1::Access& config = options.config.access();
  const KeyFolder folder(options.data_dir);
  std::unique_ptr<AccessManager> access(new AccessManager);
  access->master_key_file_ = GivenOr(config.master_key_file(), folder.master_key);
  RETURN_IF_ERROR(access->FindCertificates(options));
  RETURN_IF_ERROR(access->CheckAddresses(options));

  const int32_t audit_mib = config.has_audit_max_mib() ? config.audit_max_mib() : kDefaultAuditMib;
  RETURN_IF_ERROR(CheckRange("access.auditMaxMib", audit_mib, 1, kMaxAuditMib));
  access->audit_ = std::make_shared<AuditFiles>(
      GivenOr(config.audit_dir(), path(options.data_dir) / "audit"), int64_t{audit_mib} << 20);

  SecurityContext& security = *access->security_;
  security.audit = access->audit_;
  security.master_key = MasterKey(access->master_key_file_);
  security.discard_sealed = options.discard_sealed;
  RETURN_IF_ERROR(OpenRevocations(folder.revocations, security));
  access->admin_key_file_ = GivenOr(config.admin_key_file(), folder.admin_key);
  if (!config.admin_key_file().empty() || PathExists(folder.admin_key)) {
    ASSIGN_OR_RETURN(security.admin_key, KeyPair::Read(access->admin_key_file_));
  }

  // The Host header is checked only on plain loopback. With TLS the browser checks the name itself,
  // and on other addresses the server cannot know all of its names.
  std::optional<std::vector<std::string>> hosts;
  if (!security.has_tls && IsLoopback(HostOf(options.http_address)).value_or(false)) {
    hosts.emplace(config.allowed_hosts().begin(), config.allowed_hosts().end());
  }
  access->authenticator_.emplace(security, std::move(hosts),
                                 options.insecure ? nullptr : &access->gate_);
  return access;
}

absl::Status AccessManager::FindCertificates(const ServerOptions& options) {
  const config::v1::Tls& tls = options.config.tls();
  const KeyFolder folder(options.data_dir);
  Certificates::Files files{tls.cert_file(), tls.key_file(), tls.ca_file()};
  if (!options.config.has_tls()) {
    if (!PathExists(folder.certificate)) return absl::OkStatus();
    files = {folder.certificate, folder.key,
             PathExists(folder.ca_certificate) ? folder.ca_certificate : path()};
  } else if (files.certificate.empty() || files.key.empty()) {
    return InvalidParameter("tls", "needs both certFile and keyFile");
  }
  certificates_ = std::make_shared<Certificates>(std::move(files));
  security_->has_tls = true;
  security_->authority = [all = certificates_] { return all->current()->authority; };
  return ReloadCertificates();
}

absl::Status AccessManager::CheckAddresses(const ServerOptions& options) {
  for (const auto& [flag, address] : {std::pair("--grpc-addr", options.grpc_address),
                                      std::pair("--http-addr", options.http_address)}) {
    ASSIGN_OR_RETURN(const bool local, ListensOnLoopback(flag, address));
    if (local || options.insecure) continue;
    error_without_keys_ =
        Exposed(flag, address,
                "and whoever calls it can run code on every host, so it needs TLS and "
                "access keys; run `berth init` with this --data-dir");
    if (!security_->has_tls) {
      const AnyTable* const table = &keys::kAccessKeyTable;
      RETURN_IF_ERROR(keys::CheckNoKeyFileIsLost(options.data_dir, master_key_file_, {&table, 1}));
      return error_without_keys_;
    }
    error_without_keys_ =
        Exposed(flag, address,
                "and the server has no access key; run `berth init --new-admin-key` with "
                "this --data-dir, or set access.adminKeyFile");
  }
  if (options.dns_address.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const bool local, ListensOnLoopback("--dns-addr", options.dns_address));
  if (local || options.insecure || options.config.access().open_discovery())
    return absl::OkStatus();
  return Exposed("--dns-addr", options.dns_address,
                 "and DNS tells anyone where services run; set access.openDiscovery to allow that");
}

absl::Status AccessManager::Start(std::function<void(KeyPair)> adopt) {
  RETURN_IF_ERROR(audit_->Start());
  RETURN_IF_ERROR(CheckCredentialsRequired());
  watcher_ = std::jthread([this, key = security_->admin_key, adopt = std::move(adopt)](
                              const std::stop_token& stop) { WatchFiles(stop, key, adopt); });
  return absl::OkStatus();
}

absl::Status AccessManager::PublishKeysOf(const StoreReader& store) {
  ASSIGN_OR_RETURN(std::shared_ptr<const KeySet> keys,
                   keys::KeyRing::SnapshotOf(store, *security_));
  if (!keys->requires_credentials) RETURN_IF_ERROR(error_without_keys_);
  // A server with an admin key must require credentials, even before its replica has caught up.
  if (!keys->requires_credentials && PathExists(admin_key_file_)) {
    return absl::UnavailableError(
        "this server has an admin key, and the cluster has no key yet; if that lasts, give the "
        "leader the same file");
  }
  security_->keys->Publish(std::move(keys));
  return absl::OkStatus();
}

// The files' contents are compared instead of their times, because Kubernetes replaces a Secret's
// files by swapping a symbolic link to their folder.
void AccessManager::WatchFiles(const std::stop_token& stop, std::optional<KeyPair> admin_key,
                               const std::function<void(KeyPair)>& adopt) {
  absl::Status certificate_fault;
  absl::Status key_fault;
  while (Sleep(kFileCheckPeriod, stop)) {
    if (certificates_ != nullptr) {
      Report(ReloadCertificates(), certificate_fault,
             "cannot reload the certificate; the last good one stays in use");
    }
    if (!PathExists(admin_key_file_)) continue;
    const absl::StatusOr<KeyPair> read = KeyPair::Read(admin_key_file_);
    Report(read.status(), key_fault, "cannot read the admin key's file");
    if (read.ok() && std::exchange(admin_key, *read) != *read) adopt(*read);
  }
}

absl::Status AccessManager::ReloadCertificates() {
  const absl::StatusOr<bool> changed = certificates_->Reload();
  const std::shared_ptr<const TlsIdentity> identity = certificates_->current();
  if (identity == nullptr) return changed.status();
  const auto expiry = [&] {
    return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", identity->expires, absl::UTCTimeZone());
  };
  if (changed.value_or(false)) {
    Log(LogLevel::kInfo, "certificate loaded",
        {{"expires", expiry()}, {"ca", identity->authority.fingerprint}});
    next_expiry_warning_ = identity->expires - kExpiryNotice;
  }
  if (const absl::Time now = absl::Now(); now >= next_expiry_warning_) {
    Log(LogLevel::kWarning,
        "the certificate expires soon, or has; replace it, or run `berth init --renew`",
        {{"expires", expiry()}});
    next_expiry_warning_ = now + kExpiryReminder;
  }
  return changed.status();
}

TlsSource AccessManager::https() const {
  if (certificates_ == nullptr) return nullptr;
  return [all = certificates_] { return all->current()->https; };
}

std::optional<HttpResponse> AccessManager::RefusePage(
    const HttpRequest& request, bool is_public, const std::optional<std::string>& cluster) const {
  const absl::StatusOr<CallerPtr> caller = authenticator_->Identify(request, is_public);
  absl::Status verdict = caller.status();
  if (caller.ok() && (cluster ? !(*caller)->CanAccess(*cluster) : (*caller)->confined())) {
    verdict =
        OutOfScope(**caller, cluster ? "cluster " + Quote(*cluster) : "a page of all clusters");
  }
  if (verdict.ok()) return std::nullopt;
  authenticator_->AuditRefusal(request.path, verdict, request.address, caller.value_or(nullptr));
  return PageRefusal(verdict);
}

HttpResponse PageRefusal(const absl::Status& why) {
  HttpResponse refusal{.status = 403, .body = absl::StrCat(why.message(), "\n")};
  if (absl::IsUnauthenticated(why)) {
    refusal.status = 401;
    refusal.headers.emplace_back("WWW-Authenticate", "Basic realm=\"Berth\"");
  }
  return refusal;
}

}  // namespace berth
