#include "server/auth/sigv4.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/crypto.h"
#include "base/http/http_client.h"
#include "base/status.h"
#include "base/text.h"
#include "server/auth/key_pair.h"
#include "server/rpc/errors.h"
#include "server/rpc/refusals.h"

namespace berth {
namespace {

using absl::StrAppend;
using absl::StrCat;
using Views = std::vector<absl::string_view>;

constexpr char kTimeFormat[] = "%E4Y%m%dT%H%M%SZ";
constexpr size_t kTimeLength = 16;
constexpr size_t kDayLength = 8;
constexpr size_t kMaxScopeBytes = 200;
constexpr size_t kMaxSignedHeaders = 64;
constexpr size_t kMaxCachedKeys = 1024;

struct SignatureFields {
  absl::string_view key_id;
  absl::string_view scope;  // DAY/REGION/SERVICE/aws4_request
  absl::string_view header_list;
  Views headers;
  absl::string_view signature;
};

absl::Status Incomplete(absl::string_view message) {
  return EcsError(absl::StatusCode::kUnauthenticated, "IncompleteSignatureException", message);
}

absl::Status Invalid(absl::string_view message) {
  return EcsError(absl::StatusCode::kUnauthenticated, "InvalidSignatureException", message);
}

absl::StatusOr<SignatureFields> ParseSignatureFields(absl::string_view authorization) {
  SignatureFields fields;
  for (absl::string_view part :
       absl::StrSplit(absl::StripPrefix(authorization, kSignatureScheme), ',')) {
    part = absl::StripAsciiWhitespace(part);
    if (absl::ConsumePrefix(&part, "Credential=")) {
      const std::pair<absl::string_view, absl::string_view> credential =
          absl::StrSplit(part, absl::MaxSplits('/', 1));
      fields.key_id = credential.first;
      fields.scope = credential.second;
    } else if (absl::ConsumePrefix(&part, "SignedHeaders=")) {
      fields.header_list = part;
    } else if (absl::ConsumePrefix(&part, "Signature=")) {
      fields.signature = part;
    }
  }
  fields.headers = absl::StrSplit(fields.header_list, ';', absl::SkipEmpty());
  if (fields.signature.empty() || fields.headers.size() > kMaxSignedHeaders ||
      fields.scope.size() > kMaxScopeBytes || std::ranges::count(fields.scope, '/') != 3 ||
      !absl::EndsWith(fields.scope, "/aws4_request")) {
    return Incomplete(
        StrCat("Authorization header requires "
               "Credential=ID/DATE/REGION/SERVICE/aws4_request, up to ",
               kMaxSignedHeaders, " SignedHeaders, and a Signature"));
  }
  return fields;
}

// Checks that the signature covers the headers that matter. X-Amz-Target names the operation, so
// without this check a signed read could be replayed as a write.
absl::Status CheckCoverage(const HttpRequest& request, const SignatureFields& fields) {
  const auto check = [&](absl::string_view name) {
    const bool covered = std::ranges::any_of(
        fields.headers, [&](absl::string_view each) { return absl::EqualsIgnoreCase(each, name); });
    return covered ? absl::OkStatus()
                   : Incomplete(StrCat(Quote(name), " must be one of the SignedHeaders"));
  };
  RETURN_IF_ERROR(check("Host"));
  for (const auto& [name, value] : request.headers) {
    // Browsers' SDKs cannot set User-Agent, and send this in its place.
    if (absl::StartsWithIgnoreCase(name, "x-amz-") &&
        !absl::EqualsIgnoreCase(name, "x-amz-user-agent")) {
      RETURN_IF_ERROR(check(name));
    }
  }
  return absl::OkStatus();
}

// The SDKs recognise these messages, and correct their clocks from the response's Date header.
absl::Status CheckTime(absl::string_view stamp, const SignatureFields& fields, absl::Time now) {
  absl::Time at;
  if (stamp.size() != kTimeLength || !absl::ParseTime(kTimeFormat, stamp, &at, nullptr)) {
    return Incomplete("Authorization header requires an X-Amz-Date such as 20250301T140509Z");
  }
  if (!absl::StartsWith(fields.scope, StrCat(stamp.substr(0, kDayLength), "/"))) {
    return Invalid("Date in Credential scope does not match YYYYMMDD from X-Amz-Date");
  }
  if (absl::AbsDuration(now - at) <= kSignatureWindow) return absl::OkStatus();
  const auto text = [](absl::Time time) {
    return absl::FormatTime(kTimeFormat, time, absl::UTCTimeZone());
  };
  const bool old = at < now;
  return Invalid(StrCat(old ? "Signature expired: " : "Signature not yet current: ", text(at),
                        old ? " is now earlier than " : " is still later than ",
                        text(old ? now - kSignatureWindow : now + kSignatureWindow), " (",
                        text(now), old ? " - " : " + ", absl::ToInt64Minutes(kSignatureWindow),
                        " min.); check both clocks"));
}

// Every service but S3 signs the path encoded a second time.
std::string CanonicalPath(absl::string_view path) { return UrlEscape(path, "/"); }

// The SDKs send each parameter encoded as they sign it.
std::string CanonicalQuery(absl::string_view query) {
  std::vector<std::pair<absl::string_view, absl::string_view>> parameters;
  for (const absl::string_view parameter : absl::StrSplit(query, '&', absl::SkipEmpty())) {
    parameters.push_back(absl::StrSplit(parameter, absl::MaxSplits('=', 1)));
  }
  std::ranges::sort(parameters);
  return absl::StrJoin(parameters, "&", absl::PairFormatter("="));
}

std::string CanonicalRequest(const HttpRequest& request, const SignatureFields& fields) {
  std::string text = StrCat(request.method, "\n", CanonicalPath(request.path), "\n",
                            CanonicalQuery(request.query), "\n");
  for (const absl::string_view signed_name : fields.headers) {
    StrAppend(&text, signed_name, ":");
    const char* separator = "";
    for (const auto& [name, value] : request.headers) {
      if (!absl::EqualsIgnoreCase(name, signed_name)) continue;
      std::string trimmed = value;
      absl::RemoveExtraAsciiWhitespace(&trimmed);
      StrAppend(&text, std::exchange(separator, ","), trimmed);
    }
    text += '\n';
  }
  StrAppend(&text, "\n", fields.header_list, "\n", Sha256Hex(request.body));
  return text;
}

// The signing key is cached, because it takes four of a request's five HMACs and changes only once
// a day.
const std::string& SigningKey(const std::string& secret, absl::string_view scope) {
  thread_local absl::flat_hash_map<std::string, std::string> cache;
  if (cache.size() >= kMaxCachedKeys) cache.clear();
  const auto [entry, is_new] = cache.try_emplace(Sha256(StrCat(secret, "/", scope)));
  std::string& key = entry->second;
  if (is_new) {
    key = "AWS4" + secret;
    for (const absl::string_view part : absl::StrSplit(scope, '/')) key = HmacSha256(key, part);
  }
  return key;
}

}  // namespace

absl::StatusOr<const KeySet::Key*> VerifySignature(const HttpRequest& request, const KeySet& keys,
                                                   absl::Time now) {
  ASSIGN_OR_RETURN(const SignatureFields fields,
                   ParseSignatureFields(request.Header("Authorization")));
  const auto key = keys.by_id.find(fields.key_id);
  if (key == keys.by_id.end()) return UnknownKey(fields.key_id);
  const absl::string_view stamp = request.Header("X-Amz-Date");
  RETURN_IF_ERROR(CheckTime(stamp, fields, now));
  RETURN_IF_ERROR(CheckCoverage(request, fields));
  const std::string signed_text = StrCat(kSignatureScheme, "\n", stamp, "\n", fields.scope, "\n",
                                         Sha256Hex(CanonicalRequest(request, fields)));
  const std::string expected =
      HmacSha256(SigningKey(key->second.secret, fields.scope), signed_text);
  if (EqualInConstantTime(absl::BytesToHexString(expected), fields.signature)) return &key->second;
  return Invalid(StrCat("The request signature we calculated does not match the signature you ",
                        "provided. Check the secret of access key ", fields.key_id,
                        ", and that no proxy changes the Host header"));
}

}  // namespace berth
