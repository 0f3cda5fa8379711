#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "agent/core/agent.h"
#include "agent/host/worker_pool.h"
#include "agent/metadata/documents.h"
#include "agent/metadata/listener.h"

namespace berth::agent {

// Answers the listener's queries, from the agent's records, the engine and the server. Agent's
// thread only.
class MetadataService {
 public:
  MetadataService(MetadataListener& listener, WorkerPool& workers, DockerClient& engine,
                  Agent& agent, std::string zone);

  void OnTags(const v1::TagsAnswer& answer);

 private:
  using TagsCallback = std::function<void(const v1::TagsAnswer&)>;
  struct TagsWait {
    explicit TagsWait(Clock& clock) : timeout(clock) {}

    Timer timeout;
    std::vector<TagsCallback> callbacks;
  };

  void Serve(const MetadataQuery& query, MetadataReply reply);
  void Describe(const MetadataQuery& query, TaskSnapshot task, v1::TagsAnswer tags,
                MetadataReply reply);
  void Sample(const MetadataQuery& query, const TaskSnapshot& task, MetadataReply reply);
  void FetchTags(const std::string& task_id, TagsCallback done);

  Clock& clock_;
  DockerClient& engine_;
  Agent& agent_;
  const std::string zone_;
  std::map<std::string, int> queries_;  // The number of open queries of each task.
  int all_queries_ = 0;
  std::map<std::string, TagsWait> tags_waits_;
  BackgroundWork background_;
};

}  // namespace berth::agent
