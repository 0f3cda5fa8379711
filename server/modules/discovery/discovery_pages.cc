#include "server/modules/discovery/discovery_pages.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "codec/json.h"
#include "server/lookup/lookup.h"

namespace berth::discovery {
namespace {

using absl::StrCat;
using JsonFragments = std::vector<std::string>;

constexpr size_t kMaxValueBytes = 255;

struct PageQuery {
  std::string cluster;
  std::string option;  // The value of the page's own parameter.
};

struct PageFormat {
  absl::string_view name;
  absl::string_view option;
  std::string (*render)(const EndpointSnapshot::ClusterEndpoints&, const PageQuery&);
};

std::string Member(absl::string_view name, absl::string_view json) {
  return StrCat(JsonString(name), ":", json);
}

std::string Object(const JsonFragments& members) {
  return StrCat("{", absl::StrJoin(members, ","), "}");
}
std::string Array(const JsonFragments& items) {
  return StrCat("[", absl::StrJoin(items, ","), "]");
}

absl::btree_map<std::string, JsonFragments> ServersByGroup(
    const EndpointSnapshot::ClusterEndpoints& listing) {
  absl::btree_map<std::string, JsonFragments> groups;
  // Traefik answers 503 for an empty group, but treats an unknown group as a config error.
  for (const std::string& name : listing.target_groups) groups.try_emplace(name);
  for (const EndpointPtr& endpoint : listing.endpoints) {
    for (const v1::EndpointPort& port : endpoint->ports()) {
      if (port.protocol() != "tcp") continue;
      const bool http2 = port.app_protocol() == "http2" || port.app_protocol() == "grpc";
      for (const std::string& name : port.target_groups()) {
        const std::string url =
            StrCat(http2 ? "h2c" : "http", "://", endpoint->address(), ":", port.port());
        groups[name].push_back(Object({Member("url", JsonString(url))}));
      }
    }
  }
  return groups;
}

// Traefik refuses a document that has an empty object anywhere but at its root.
std::string ForTraefik(const EndpointSnapshot::ClusterEndpoints& listing, const PageQuery& query) {
  JsonFragments services;
  JsonFragments routers;
  for (const auto& [name, servers] : ServersByGroup(listing)) {
    JsonFragments balancer = {Member("passHostHeader", "true")};
    if (!servers.empty()) balancer.push_back(Member("servers", Array(servers)));
    services.push_back(Member(name, Object({Member("loadBalancer", Object(balancer))})));
    if (query.option.empty()) continue;
    const std::string rule = StrCat("Host(`", name, ".", query.option, "`)");
    routers.push_back(Member(
        name, Object({Member("rule", JsonString(rule)), Member("service", JsonString(name))})));
  }
  if (services.empty()) return Object({});
  JsonFragments http = {Member("services", Object(services))};
  if (!routers.empty()) http.push_back(Member("routers", Object(routers)));
  return Object({Member("http", Object(http))});
}

std::string ForPrometheus(const EndpointSnapshot::ClusterEndpoints& listing,
                          const PageQuery& query) {
  const auto label = [](absl::string_view name, const absl::AlphaNum& value) {
    return Member(StrCat("__meta_berth_", name), JsonString(value.Piece()));
  };
  JsonFragments groups;
  for (const EndpointPtr& endpoint : listing.endpoints) {
    if (!query.option.empty() && endpoint->service() != query.option) continue;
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

constexpr PageFormat kPages[] = {{"traefik", "domain", ForTraefik},
                                 {"prometheus", "service", ForPrometheus}};

bool IsPlainName(absl::string_view text) {
  return !text.empty() && text.size() <= kMaxValueBytes && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  });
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

HttpResponse DiscoveryPage(const EndpointSnapshot& snapshot, const HttpRequest& request) {
  const PageFormat* page = std::ranges::find(
      kPages, absl::StripPrefix(request.path, kDiscoveryPrefix), &PageFormat::name);
  if (page == std::end(kPages)) {
    return ErrorPage(404, "there is no page ", Quote(request.path),
                     "; use /discovery/traefik or /discovery/prometheus");
  }
  if (request.method != "GET" && request.method != "HEAD") {
    return {.status = 405, .headers = {{"Allow", "GET, HEAD"}}, .body = "use GET\n"};
  }
  PageQuery query{DiscoveredCluster(request)};
  for (const absl::string_view parameter : absl::StrSplit(request.query, '&', absl::SkipEmpty())) {
    const std::pair<absl::string_view, std::string> parts =
        absl::StrSplit(parameter, absl::MaxSplits('=', 1));
    const auto& [name, value] = parts;
    if (name != "cluster" && name != page->option) {
      return ErrorPage(400, "there is no parameter ", Quote(name), "; use cluster or ",
                       page->option);
    }
    if (!IsPlainName(value)) {
      return ErrorPage(400, name, ": ", Quote(value), " is not valid; use 1 to ", kMaxValueBytes,
                       " letters, digits, hyphens, underscores and dots");
    }
    if (name != "cluster") query.option = value;
  }
  const std::optional<EndpointSnapshot::ClusterEndpoints> listing = snapshot.List(query.cluster);
  if (!listing) {
    return ErrorPage(404, "cluster: there is no cluster ", Quote(query.cluster),
                     "; see `berth cluster list`");
  }
  return {.content_type = "application/json", .body = page->render(*listing, query) + "\n"};
}

}  // namespace berth::discovery
