#include "server/config/webhook_settings.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth {
namespace {

constexpr int kMaxWebhooks = 16;

// Returns an empty string unless `url` is an http:// or https:// URL.
std::string HostOfUrl(absl::string_view url) {
  if (!std::ranges::all_of(url, absl::ascii_isgraph)) return "";
  if (!absl::ConsumePrefix(&url, "https://") && !absl::ConsumePrefix(&url, "http://")) return "";
  absl::string_view host = url.substr(0, url.find_first_of("/?#"));
  if (const size_t user = host.rfind('@'); user != absl::string_view::npos)
    host.remove_prefix(user + 1);
  // The colons of an IPv6 address are followed by its closing bracket.
  const size_t last = host.find_last_of(":]");
  if (last == absl::string_view::npos || host[last] == ']') return std::string(host);
  if (!std::ranges::all_of(host.substr(last + 1), absl::ascii_isdigit)) return "";
  return std::string(host.substr(0, last));
}

absl::StatusOr<WebhookSpec> WebhookFrom(const std::string& field,
                                        const config::v1::Webhook& config) {
  WebhookSpec spec{
      .name = config.name(),
      .target = {config.url(), HostOfUrl(config.url()), config.secret_file(), config.ca_file()},
      .as_text = config.format() == "text"};
  if (spec.target.host.empty()) {
    return InvalidParameter(field + ".url", "is not valid; give a URL such as ",
                            "https://hooks.example.com/berth, with any space written as %20");
  }
  if (!spec.as_text && !config.format().empty() && config.format() != "eventbridge") {
    return InvalidParameter(field + ".format", Quote(config.format()),
                            " is not a format; use eventbridge or text");
  }
  if (config.has_pattern()) {
    ASSIGN_OR_RETURN(spec.pattern, EventPattern::Compile(field + ".pattern", config.pattern()));
  }
  return spec;
}

}  // namespace

absl::StatusOr<std::vector<WebhookSpec>> WebhooksFromConfig(
    const config::v1::ServerConfig& config) {
  RETURN_IF_ERROR(CheckCount("webhooks", config.webhooks_size(), 0, kMaxWebhooks));
  std::vector<WebhookSpec> specs;
  for (const config::v1::Webhook& declared : config.webhooks()) {
    const std::string field = absl::StrCat("webhooks[", specs.size(), "]");
    RETURN_IF_ERROR(CheckName(field + ".name", declared.name()));
    if (std::ranges::count(specs, declared.name(), &WebhookSpec::name) > 0)
      return InvalidParameter(field + ".name", Quote(declared.name()),
                              " is used twice; rename one");
    absl::StatusOr<WebhookSpec> spec = WebhookFrom(field, declared);
    if (!spec.ok()) return InvalidParameter("webhook " + declared.name(), spec.status().message());
    specs.push_back(*std::move(spec));
  }
  return specs;
}

}  // namespace berth
