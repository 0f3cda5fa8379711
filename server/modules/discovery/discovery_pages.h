#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <utility>

#include "absl/strings/string_view.h"
#include "base/http/http_server.h"
#include "server/modules/discovery/endpoint_snapshot.h"

namespace berth::discovery {

inline constexpr absl::string_view kDiscoveryPrefix = "/discovery/";

// Answers requests for paths that start with kDiscoveryPrefix, on any one thread:
//
//   traefik?cluster=NAME&domain=DOMAIN&retry=WHERE&transport=NAME   for Traefik's HTTP provider
//   prometheus?cluster=NAME&service=NAME                            for Prometheus's HTTP discovery
//
// The same endpoints always give the same bytes, which is how Traefik knows that nothing changed.
// A page is written once for each change to its cluster, however often it is asked for.
class DiscoveryPages {
 public:
  explicit DiscoveryPages(std::shared_ptr<const EndpointSnapshot> snapshot)
      : snapshot_(std::move(snapshot)) {}

  HttpResponse Answer(const HttpRequest& request);

 private:
  struct Written {
    uint64_t version = 0;
    std::string body;
  };

  const std::shared_ptr<const EndpointSnapshot> snapshot_;
  absl::flat_hash_map<std::string, Written> written_;  // By path and query.
  size_t written_bytes_ = 0;
};

// Returns the cluster that the requested page would show.
std::string DiscoveredCluster(const HttpRequest& request);

}  // namespace berth::discovery
