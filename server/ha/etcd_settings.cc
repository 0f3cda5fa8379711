#include "server/ha/etcd_settings.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "base/text_file.h"
#include "server/config/listen_address.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"
#include "server/tls/pem.h"

namespace berth {
namespace {

constexpr int kMaxEtcdEndpoints = 15;
constexpr size_t kMaxPrefixBytes = 200;

absl::Status ReadEndpoints(const config::v1::Etcd& config, EtcdSettings& settings) {
  if (config.endpoints().empty()) {
    return InvalidParameter("etcd.endpoints", "is empty; list etcd's members, such as ",
                            "[10.0.0.1:2379, 10.0.0.2:2379, 10.0.0.3:2379]");
  }
  RETURN_IF_ERROR(CheckCount("etcd.endpoints", config.endpoints_size(), 1, kMaxEtcdEndpoints));
  settings.tls = !config.ca_file().empty() || !config.cert_file().empty() ||
                 std::ranges::any_of(config.endpoints(), [](const std::string& endpoint) {
                   return endpoint.starts_with("https://");
                 });
  for (const std::string& given : config.endpoints()) {
    const std::string field = absl::StrCat("etcd.endpoints[", settings.endpoints.size(), "]");
    absl::string_view endpoint = absl::StripSuffix(absl::StripPrefix(given, "https://"), "/");
    if (absl::ConsumePrefix(&endpoint, "http://") && settings.tls) {
      return InvalidParameter(field, Quote(given),
                              " has no TLS, but the other settings ask for it; ", "write https://");
    }
    RETURN_IF_ERROR(CheckDialable(field, endpoint, "10.0.0.1:2379"));
    settings.endpoints.emplace_back(endpoint);
  }
  return absl::OkStatus();
}

absl::Status InField(absl::string_view field, const absl::Status& status) {
  return status.ok() ? status : InvalidParameter(field, status.message());
}

// Reads the file that a config field names. It returns an empty string if the field is empty.
absl::StatusOr<std::string> ReadNamed(absl::string_view field, const std::string& file) {
  if (file.empty()) return "";
  absl::StatusOr<std::string> text = ReadTextFile(file);
  RETURN_IF_ERROR(InField(field, text.status()));
  return text;
}

}  // namespace

absl::StatusOr<EtcdSettings> EtcdSettings::FromConfig(const config::v1::Etcd& config) {
  EtcdSettings settings{.config = config};
  RETURN_IF_ERROR(ReadEndpoints(config, settings));
  if (const std::string& prefix = config.prefix(); !prefix.empty()) {
    if (prefix.size() > kMaxPrefixBytes || !std::ranges::all_of(prefix, absl::ascii_isgraph)) {
      return InvalidParameter("etcd.prefix", Quote(prefix), " is not valid; give up to ",
                              kMaxPrefixBytes, " visible ASCII characters, such as /berth/");
    }
    settings.prefix = prefix.ends_with('/') ? prefix : prefix + "/";
  }
  if (config.has_lease_seconds()) {
    RETURN_IF_ERROR(CheckRange("etcd.leaseSeconds", config.lease_seconds(), 2, 60));
    settings.lease = absl::Seconds(config.lease_seconds());
  }
  if (config.has_max_log_mib()) {
    RETURN_IF_ERROR(CheckRange("etcd.maxLogMib", config.max_log_mib(), 1, 4096));
    settings.max_log_bytes = static_cast<uint64_t>(config.max_log_mib()) << 20;
  }
  if (config.cert_file().empty() != config.key_file().empty()) {
    return InvalidParameter("etcd", "needs both certFile and keyFile, or neither");
  }
  if (config.user().empty() != config.password_file().empty()) {
    return InvalidParameter("etcd", "needs both user and passwordFile, or neither");
  }
  RETURN_IF_ERROR(settings.ReadSecurity().status());
  RETURN_IF_ERROR(settings.ReadPassword().status());
  return settings;
}

absl::StatusOr<ChannelSecurity> EtcdSettings::ReadSecurity() const {
  ChannelSecurity security{.tls = tls};
  ASSIGN_OR_RETURN(security.ca_pem, ReadNamed("etcd.caFile", config.ca_file()));
  ASSIGN_OR_RETURN(security.certificate_pem, ReadNamed("etcd.certFile", config.cert_file()));
  ASSIGN_OR_RETURN(security.key_pem, ReadNamed("etcd.keyFile", config.key_file()));
  // The files are parsed here for a useful error. gRPC would only say that it cannot connect.
  if (!config.ca_file().empty()) {
    RETURN_IF_ERROR(
        InField("etcd.caFile", pem::ParseCertificates(security.ca_pem, config.ca_file()).status()));
  }
  if (config.cert_file().empty()) return security;
  const auto chain = pem::ParseCertificates(security.certificate_pem, config.cert_file());
  RETURN_IF_ERROR(InField("etcd.certFile", chain.status()));
  const auto key = pem::ParseKey(security.key_pem, config.key_file());
  RETURN_IF_ERROR(InField("etcd.keyFile", key.status()));
  if (pem::IsKeyOf(*chain->front(), **key)) return security;
  return InvalidParameter("etcd.keyFile", Quote(config.key_file()), " is not the key of ",
                          Quote(config.cert_file()));
}

absl::StatusOr<std::string> EtcdSettings::ReadPassword() const {
  ASSIGN_OR_RETURN(std::string text, ReadNamed("etcd.passwordFile", config.password_file()));
  text.erase(text.find_last_not_of("\r\n") + 1);
  if (config.password_file().empty() || (!text.empty() && Printable(text) == text)) return text;
  return InvalidParameter("etcd.passwordFile", Quote(config.password_file()),
                          " does not hold a password; write it as one line of UTF-8 text");
}

}  // namespace berth
