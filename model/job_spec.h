#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "berth/v1/job.pb.h"
#include "berth/v1/task.pb.h"
#include "model/job_state.h"

// The effective settings of a job: its SubmitJob request, laid over its definition.
namespace berth {

// The name of the one container of a job's task, as in Batch.
inline constexpr absl::string_view kJobContainer = "default";
// The family of a job definition's task definitions is its name after this.
inline constexpr absl::string_view kJobFamilyPrefix = "batch-";

// Every node of every multi-node job is in this task group. Nodes use their host's network, so no
// two tasks of the group share a host.
inline constexpr absl::string_view kNodeGroup = "job:multi-node";

struct NodeRange {
  // Parses "2", "0:3", "1:" or ":". An open end stands for the first or the last of `nodes`.
  static std::optional<NodeRange> Parse(absl::string_view text, int32_t nodes);

  bool operator==(const NodeRange&) const = default;

  int32_t first = 0;
  int32_t last = 0;  // Included.
};

// Returns for each node the index of the narrowest range that contains it, or -1 if none does.
std::vector<int32_t> RangesOfNodes(const v1::NodeProperties& properties);

// Returns the resource requirement of this type, or else the deprecated vcpus or memory field, or
// else "".
std::string RequirementOf(const v1::ContainerProperties& container, absl::string_view type);

// Converts a number of vCPUs, such as "4" or "0.25", to CPU units.
std::optional<int32_t> ParseVcpus(absl::string_view text);

// Returns the overrides that make the task definition behind a job definition run `container`. The
// container's sizes must be valid.
v1::TaskOverride OverridesFor(const v1::ContainerProperties& container);

class JobSpec {
 public:
  JobSpec(const JobDefinition& definition, v1::SubmitJobRequest request);
  // Returns the spec of a job that has been accepted.
  static JobSpec Of(const JobState& jobs, const Job& job);

  const JobDefinition& definition() const { return definition_; }
  const v1::SubmitJobRequest& request() const { return request_; }

  bool multi_node() const { return definition_.document().has_node_properties(); }
  const v1::RetryStrategy& retry() const;
  const v1::JobTimeout& timeout() const;
  bool propagates_tags() const;
  std::optional<int32_t> scheduling_priority() const;
  absl::btree_map<std::string, std::string> Parameters() const;
  // Returns the definition's tags, overlaid with the job's.
  absl::btree_map<std::string, std::string> AllTags() const;

  // Returns where the output of the job, or of one of its nodes, goes.
  const v1::LogConfiguration& LogsOf(std::optional<int32_t> node) const;

  // Returns the nodes with overrides and parameters applied. A job that is not multi-node has one
  // node, in one range.
  v1::NodeProperties Nodes() const;

 private:
  const JobDefinition& definition_;
  v1::SubmitJobRequest request_;
};

}  // namespace berth
