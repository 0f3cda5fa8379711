#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "agent/docker_api/docker_client.h"

namespace berth::agent {

// Where a task's ephemeral storage is: in its containers' writable layers, in all the Docker
// volumes that they mount except `other_volumes`, and in the agent's `folders` that they write to.
struct TaskStorage {
  std::vector<std::string> containers;  // Their names. Some may not exist yet.
  std::set<std::string> other_volumes;
  std::vector<std::string> folders;
};

// Takes one round of measurements. It blocks.
class StorageMeter {
 public:
  StorageMeter(DockerClient& engine, std::stop_token stop)
      : engine_(engine), stop_(std::move(stop)) {}

  // What cannot be measured now counts as empty, so that no task is stopped on a guess.
  int64_t BytesUsedBy(const TaskStorage& task);

 private:
  int64_t BytesInVolume(const std::string& name, const std::string& folder);

  DockerClient& engine_;
  const std::stop_token stop_;
  std::optional<std::map<std::string, int64_t>> sizes_from_engine_;
};

}  // namespace berth::agent
