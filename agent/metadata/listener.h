#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "agent/docker_api/docker_client.h"
#include "agent/transport/event_loop.h"
#include "base/http/http_server.h"
#include "base/mutex.h"

namespace berth::agent {

// A request whose path has proved which container sent it.
struct MetadataQuery {
  enum class Page { kContainer, kTask, kTaskWithTags, kStats, kTaskStats };

  std::string task_id;
  int index = 0;
  Page page = Page::kContainer;
};

// Returns a container's path, /v4/TASK-INDEX-PROOF. The proof is a keyed hash of the rest. So one
// container cannot guess another's path, and a restarted agent needs only the key to verify it.
std::string MetadataPath(const std::string& key, const std::string& task_id, int index);
// Returns nothing unless `path` is a valid container's path, followed by the name of a page. The
// containers' paths whose hashes are in `admitted` are valid whatever their proof.
std::optional<MetadataQuery> ParseMetadataPath(const std::string& key, absl::string_view path,
                                               const std::set<std::string>& admitted = {});

// Sends a status and JSON. Call it once.
using MetadataReply = std::function<void(int status, std::string body)>;

// The HTTP listener of the task metadata endpoint. It must outlive the agent's worker pool.
class MetadataListener {
 public:
  // `address` is the value of --metadata-address, or empty for the default.
  MetadataListener(EventLoop& loop, DockerClient& engine, std::string address, std::string key)
      : loop_(loop), engine_(engine), wanted_(std::move(address)), key_(std::move(key)) {}

  // Starts to listen, unless it already does or is turned off. With the default address it waits
  // for Docker. Any thread may call Open and UriFor.
  absl::Status Open(const std::stop_token& stop);
  // Also serves `uri` if it is one of this task's, although it may have been made with a key that
  // is lost. Call it before Open.
  void Admit(const std::string& task_id, absl::string_view uri);
  // Returns the IP:PORT on which it listens, or an empty string.
  std::string address();
  // The value of ECS_CONTAINER_METADATA_URI_V4; or empty, if there is no endpoint.
  std::string UriFor(const std::string& task_id, int index, const std::stop_token& stop);

  // Called on the agent's thread. Set it before the loop runs.
  std::function<void(const MetadataQuery&, MetadataReply)> on_query;

 private:
  void Handle(const HttpRequest& request, HttpResponder respond);

  EventLoop& loop_;
  DockerClient& engine_;
  const std::string wanted_;
  const std::string key_;
  std::set<std::string> admitted_;
  Mutex mutex_;
  std::string address_ ABSL_GUARDED_BY(mutex_);  // Empty until it listens.
  std::unique_ptr<HttpServer> server_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace berth::agent
