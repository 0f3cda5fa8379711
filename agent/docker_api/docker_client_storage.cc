#include <algorithm>

#include "agent/docker_api/docker_client.h"
#include "agent/host/json.h"
#include "base/status.h"

// This file has DockerClient's calls that measure disk usage.
namespace berth::agent {
namespace {

// The engine answers only when it has walked every file.
constexpr absl::Duration kMeasureTimeout = absl::Minutes(10);

// Docker gives -1 for a size that it could not measure.
int64_t BytesOf(const Json& size) {
  return size.is_number_integer() ? std::max<int64_t>(size.get<int64_t>(), 0) : 0;
}

}  // namespace

absl::StatusOr<int64_t> DockerClient::MeasureLayer(const std::string& id_or_name, Stop stop) {
  ASSIGN_OR_RETURN(const std::string body,
                   Call({.target = "/containers/" + UrlEscape(id_or_name) + "/json?size=1",
                         .answer_timeout = kMeasureTimeout},
                        stop));
  const Json container = ParseJson(body);
  return BytesOf(Member(container, "SizeRw"));
}

absl::StatusOr<ContainerStorage> DockerClient::LocateStorage(const std::string& id_or_name,
                                                             Stop stop) {
  ASSIGN_OR_RETURN(const std::string body,
                   Call({.target = "/containers/" + UrlEscape(id_or_name) + "/json"}, stop));
  const Json container = ParseJson(body);
  ContainerStorage storage{
      .layer_folder = TextOf(Member(Member(Member(container, "GraphDriver"), "Data"), "UpperDir"))};
  for (const Json& mount : Member(container, "Mounts")) {
    if (TextOf(Member(mount, "Type")) != "volume") continue;
    storage.volume_folders[TextOf(Member(mount, "Name"))] = TextOf(Member(mount, "Source"));
  }
  return storage;
}

// Before Docker 23 the engine ignores the type, and measures its images and containers too.
absl::StatusOr<std::map<std::string, int64_t>> DockerClient::MeasureVolumes(Stop stop) {
  ASSIGN_OR_RETURN(
      const std::string body,
      Call({.target = "/system/df?type=volume", .answer_timeout = kMeasureTimeout}, stop));
  const Json usage = ParseJson(body);
  std::map<std::string, int64_t> sizes;
  for (const Json& volume : Member(usage, "Volumes")) {
    sizes[TextOf(Member(volume, "Name"))] = BytesOf(Member(Member(volume, "UsageData"), "Size"));
  }
  return sizes;
}

}  // namespace berth::agent
