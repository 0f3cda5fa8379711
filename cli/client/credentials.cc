#include "cli/client/credentials.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "base/host_and_port.h"
#include "base/status.h"
#include "base/text.h"
#include "base/text_file.h"
#include "server/auth/key_pair.h"
#include "server/config/listen_address.h"
#include "server/tls/pem.h"

namespace berth::cli {
namespace {

std::string ValueOf(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

absl::Status BadVariable(absl::string_view variable, absl::string_view problem) {
  return absl::InvalidArgumentError(absl::StrCat("$", variable, ": ", problem));
}

// Returns "" if the environment names no access key.
absl::StatusOr<std::string> BearerFromEnvironment() {
  KeyPair pair{ValueOf("BERTH_ACCESS_KEY_ID"), ValueOf("BERTH_SECRET_ACCESS_KEY")};
  const bool in_variables = pair != KeyPair();
  if (const std::string file = ValueOf("BERTH_CREDENTIALS"); !file.empty()) {
    if (in_variables) {
      return BadVariable("BERTH_CREDENTIALS",
                         "$BERTH_ACCESS_KEY_ID or its secret is set too; keep one");
    }
    const absl::StatusOr<KeyPair> read = KeyPair::Read(file);
    if (!read.ok()) return BadVariable("BERTH_CREDENTIALS", read.status().message());
    pair = *read;
  } else if (in_variables) {
    RETURN_IF_ERROR(pair.Check("$BERTH_ACCESS_KEY_ID with $BERTH_SECRET_ACCESS_KEY"));
  } else {
    return "";
  }
  return absl::StrCat(pair.id, ":", pair.secret);
}

// gRPC would report a damaged file only as a server that does not answer. The rest of a bundle is
// not parsed, because that would slow every command.
bool StartsWithCertificate(absl::string_view text) {
  constexpr absl::string_view kEnd = "-----END CERTIFICATE-----";
  const size_t end = text.find(kEnd);
  return end != text.npos && pem::ParseCertificates(text.substr(0, end + kEnd.size()), "").ok();
}

}  // namespace

absl::StatusOr<ChannelSecurity> SecurityFromEnvironment(std::span<const std::string> servers) {
  ChannelSecurity security{.server_name = ValueOf("BERTH_TLS_SERVER_NAME")};
  ASSIGN_OR_RETURN(security.bearer, BearerFromEnvironment());
  if (const std::string file = ValueOf("BERTH_CA_FILE"); !file.empty()) {
    const absl::StatusOr<std::string> text = ReadTextFile(file);
    if (!text.ok()) return BadVariable("BERTH_CA_FILE", text.status().message());
    if (!StartsWithCertificate(*text)) {
      return BadVariable(
          "BERTH_CA_FILE",
          Quote(file) + " holds no whole certificate in PEM; name the server's ca.crt");
    }
    security.ca_pem = *text;
  }
  const auto is_local = [](const std::string& server) {
    return IsLoopback(HostOf(server)).value_or(false);
  };
  const bool key_would_show = !security.bearer.empty() && ValueOf("BERTH_INSECURE") != "1" &&
                              !std::ranges::all_of(servers, is_local);
  security.tls = !security.ca_pem.empty() || key_would_show;
  return security;
}

}  // namespace berth::cli
