#include "server/modules/discovery/discovery_pages.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "codec/json.h"
#include "server/lookup/lookup.h"
#include "server/modules/discovery/json_text.h"
#include "server/modules/discovery/traefik_document.h"

namespace berth::discovery {
namespace {

using absl::StrCat;

constexpr size_t kMaxValueBytes = 255;
// The pages that are kept are all dropped when they have grown past this.
constexpr size_t kMaxWrittenBytes = size_t{128} << 20;
constexpr size_t kOverheadOfPage = 4096;

struct PageQuery {
  std::string cluster;
  std::string domain;
  std::string retry;
  std::string transport;
  std::string service;
};

struct PageParameter {
  absl::string_view page;
  absl::string_view name;
  std::string PageQuery::*value;
};

// Every page also takes `cluster`.
constexpr PageParameter kParameters[] = {{"traefik", "domain", &PageQuery::domain},
                                         {"traefik", "retry", &PageQuery::retry},
                                         {"traefik", "transport", &PageQuery::transport},
                                         {"prometheus", "service", &PageQuery::service}};

struct PageFormat {
  absl::string_view name;
  std::string (*render)(const EndpointSnapshot::ClusterEndpoints&, const PageQuery&);
};

std::string ForTraefik(const EndpointSnapshot::ClusterEndpoints& listing, const PageQuery& query) {
  using Retry = TraefikOptions::Retry;
  const Retry retry = query.retry == "services"  ? Retry::kServices
                      : query.retry == "routers" ? Retry::kAllRouters
                                                 : Retry::kOwnRouters;
  return TraefikDocument(listing, {query.domain, retry, query.transport});
}

std::string ForPrometheus(const EndpointSnapshot::ClusterEndpoints& listing,
                          const PageQuery& query) {
  const auto label = [](absl::string_view name, const absl::AlphaNum& value) {
    return Member(StrCat("__meta_berth_", name), JsonString(value.Piece()));
  };
  JsonFragments groups;
  for (const EndpointPtr& endpoint : listing.endpoints) {
    if (!query.service.empty() && endpoint->service() != query.service) continue;
    for (const v1::EndpointPort& port : endpoint->ports()) {
      if (port.protocol() != "tcp") continue;
      const std::string target = JsonString(StrCat(endpoint->address(), ":", port.port()));
      const JsonFragments labels = {label("cluster", query.cluster),
                                    label("service", endpoint->service()),
                                    label("task_id", endpoint->task_id()),
                                    label("task_definition", endpoint->task_definition()),
                                    label("host_id", endpoint->host_id()),
                                    label("zone", endpoint->zone()),
                                    label("container_name", port.container_name()),
                                    label("container_port", port.container_port()),
                                    label("port_name", port.name())};
      groups.push_back(
          Object({Member("targets", Array({target})), Member("labels", Object(labels))}));
    }
  }
  return Array(groups);
}

constexpr PageFormat kPages[] = {{"traefik", ForTraefik}, {"prometheus", ForPrometheus}};

bool IsPlainName(absl::string_view text) {
  return !text.empty() && text.size() <= kMaxValueBytes && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  });
}

absl::StatusOr<PageQuery> ParseQuery(absl::string_view page, const HttpRequest& request) {
  PageQuery query{.cluster = DiscoveredCluster(request)};
  for (const absl::string_view parameter : absl::StrSplit(request.query, '&', absl::SkipEmpty())) {
    const std::pair<absl::string_view, std::string> parts =
        absl::StrSplit(parameter, absl::MaxSplits('=', 1));
    const auto& [name, value] = parts;
    std::string choices = "cluster";
    bool is_known = name == "cluster";
    for (const PageParameter& known : kParameters) {
      if (known.page != page) continue;
      absl::StrAppend(&choices, " or ", known.name);
      if (known.name != name) continue;
      is_known = true;
      query.*known.value = value;
    }
    if (!is_known) {
      return absl::InvalidArgumentError(
          StrCat("there is no parameter ", Quote(name), "; use ", choices));
    }
    if (name == "retry" && value != "services" && value != "routers") {
      return absl::InvalidArgumentError(
          StrCat("retry: ", Quote(value), " is not valid; use services or routers"));
    }
    // Traefik names what another provider defines as NAME@PROVIDER.
    if (!IsPlainName(name == "transport" ? absl::StrReplaceAll(value, {{"@", "."}}) : value)) {
      return absl::InvalidArgumentError(StrCat(name, ": ", Quote(value), " is not valid; use 1 to ",
                                               kMaxValueBytes,
                                               " letters, digits, hyphens, underscores and dots"));
    }
  }
  return query;
}

template <typename... Words>
HttpResponse ErrorPage(int status, const Words&... words) {
  return {.status = status, .body = StrCat(words..., "\n")};
}

}  // namespace

std::string DiscoveredCluster(const HttpRequest& request) {
  absl::string_view cluster = kDefaultCluster;
  for (absl::string_view parameter : absl::StrSplit(request.query, '&')) {
    if (absl::ConsumePrefix(&parameter, "cluster=")) cluster = parameter;
  }
  return std::string(cluster);
}

HttpResponse DiscoveryPages::Answer(const HttpRequest& request) {
  const PageFormat* page = std::ranges::find(
      kPages, absl::StripPrefix(request.path, kDiscoveryPrefix), &PageFormat::name);
  if (page == std::end(kPages)) {
    return ErrorPage(404, "there is no page ", Quote(request.path),
                     "; use /discovery/traefik or /discovery/prometheus");
  }
  if (request.method != "GET" && request.method != "HEAD") {
    return {.status = 405, .headers = {{"Allow", "GET, HEAD"}}, .body = "use GET\n"};
  }
  const absl::StatusOr<PageQuery> query = ParseQuery(page->name, request);
  if (!query.ok()) return ErrorPage(400, query.status().message());
  const std::string address = StrCat(request.path, "?", request.query);
  if (const auto kept = written_.find(address); kept != written_.end()) {
    if (kept->second.version == snapshot_->VersionOf(query->cluster))
      return {.content_type = "application/json", .body = kept->second.body};
    written_bytes_ -= kept->second.body.size() + kOverheadOfPage;
    written_.erase(kept);
  }

  const std::optional<EndpointSnapshot::ClusterEndpoints> listing = snapshot_->List(query->cluster);
  if (!listing) {
    return ErrorPage(404, "cluster: there is no cluster ", Quote(query->cluster),
                     "; see `berth cluster list`");
  }
  if (listing->withheld) {
    return {.status = 503,
            .headers = {{"Retry-After", "1"}},
            .body = "the store was restored, and the hosts have yet to report what they run\n"};
  }
  if (written_bytes_ > kMaxWrittenBytes) {
    written_.clear();
    written_bytes_ = 0;
  }
  const Written& kept =
      written_[address] = {listing->version, page->render(*listing, *query) + "\n"};
  written_bytes_ += kept.body.size() + kOverheadOfPage;
  return {.content_type = "application/json", .body = kept.body};
}

}  // namespace berth::discovery
