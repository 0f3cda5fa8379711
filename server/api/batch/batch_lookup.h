#pragma once

#include <algorithm>
#include <initializer_list>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/status.h"
#include "model/jobs/job_transaction.h"
#include "server/api/call.h"
#include "server/api/field_rules.h"
#include "server/api/lookup.h"
#include "server/api/page.h"

// From the names, ids and ARNs in Batch's requests to records, as in server/api/lookup.h; and the
// rules that all of Batch's resources share.
namespace berth {

using TagMap = google::protobuf::Map<std::string, std::string>;

// The kinds in ARNs.
inline constexpr absl::string_view kEnvironmentKind = "compute-environment";
inline constexpr absl::string_view kPolicyKind = "scheduling-policy";
inline constexpr absl::string_view kQueueKind = "job-queue";
inline constexpr absl::string_view kJobDefinitionKind = "job-definition";
inline constexpr absl::string_view kJobKind = "job";

// The name in a Batch ARN of this kind, or else `text` itself.
absl::string_view BatchNameIn(absl::string_view text, absl::string_view kind);

// 1 to 128 letters, digits, hyphens and underscores.
absl::Status CheckBatchName(absl::string_view field, absl::string_view name);
// The same, for one more of the `count` environments, queues or policies that there are.
absl::Status CheckNewName(absl::string_view field, absl::string_view name, bool taken,
                          size_t count);

// `name` if that is not taken, or else the first of "name-2", "name-3" and so on.
std::string FreeName(const std::string& name, absl::FunctionRef<bool(const std::string&)> is_taken);

// At most 30 KiB when encoded.
absl::Status CheckBatchBytes(absl::string_view field, const google::protobuf::Message& message);

// Sorted by key.
Tags ListOf(const TagMap& tags);
// As CheckTags. The only keys that may start with "berth:" are `settings`.
absl::Status CheckBatchTags(absl::string_view field, const TagMap& tags,
                            std::initializer_list<absl::string_view> settings = {});
// Empty if there is no such tag.
absl::string_view ValueOf(const TagMap& tags, absl::string_view key);

absl::StatusOr<const ComputeEnvironment*> RequireEnvironment(const Call& call,
                                                             absl::string_view field,
                                                             absl::string_view name_or_arn);
absl::StatusOr<const SchedulingPolicy*> RequirePolicy(const Call& call, absl::string_view field,
                                                      absl::string_view name_or_arn);
absl::StatusOr<const JobQueue*> RequireQueue(const Call& call, absl::string_view field,
                                             absl::string_view name_or_arn);
absl::StatusOr<const JobDefinition*> RequireJobDefinition(const Call& call, absl::string_view field,
                                                          absl::string_view reference,
                                                          Revision revision);

// A confined caller reaches an environment by its cluster, a queue by all of its environments, and
// a job by its queue. The look-ups here find nothing else.
bool InReach(const Call& call, const ComputeEnvironment& environment);
bool InReach(const Call& call, const JobQueue& queue);
inline bool InReach(const Call& /*call*/, const SchedulingPolicy& /*policy*/) { return true; }

// Without the prefix, a job definition would take over the latest revision of a user's family.
inline std::string FamilyOfJobDefinition(const std::string& name) { return "batch-" + name; }

// "NAME:REVISION".
std::string NameOf(const JobDefinition& definition);

// A job, a child or a node, live or finished.
struct FoundJob {
  int32_t index() const { return ref.child.value_or(0); }
  bool whole_array() const { return job->array != nullptr && !ref.child; }

  JobRef ref;
  // A live job itself, or a copy from the archive. Only one that has not ended may be passed to the
  // transaction.
  std::shared_ptr<const Job> job;
  JobRun run;  // Empty for a whole array, and for a piece to which nothing has happened.
};

absl::StatusOr<std::optional<FoundJob>> FindJob(const Call& call, absl::string_view id_or_arn);
absl::StatusOr<FoundJob> RequireJob(const Call& call, absl::string_view field,
                                    absl::string_view id_or_arn);
FoundJob LiveJob(const Call& call, const Job& job);
// From a record of the shelf of finished jobs.
absl::StatusOr<FoundJob> FinishedJob(const Call& call, absl::string_view record);
// `index` is in range.
absl::StatusOr<FoundJob> ChildOf(const Call& call, const FoundJob& array, int32_t index);
// 0 unless it is a multi-node job.
int32_t NodesOf(const Job& job);

// Shows a page of the records that `names` has, or of all if it is empty. Returns the next token.
template <typename Record, typename Request, typename Show>
absl::StatusOr<std::string> ShowNamed(const Call& call, absl::string_view kind,
                                      const ByName<Record>& records,
                                      const google::protobuf::RepeatedPtrField<std::string>& names,
                                      const Request& request, Show show) {
  RETURN_IF_ERROR(CheckCount("names", names.size(), 0, kMaxNamesPerCall));
  ASSIGN_OR_RETURN(Page page, Page::For(kind, request));
  absl::btree_set<absl::string_view> wanted;
  for (const std::string& name : names) wanted.insert(BatchNameIn(name, kind));
  for (auto entry = records.upper_bound(page.after()); entry != records.end(); ++entry) {
    if (!InReach(call, entry->second)) continue;
    const bool matches = wanted.empty() || wanted.contains(entry->first);
    if (!page.Admit(entry->first, matches)) break;
    if (matches) show(entry->second);
  }
  return page.NextToken();
}

}  // namespace berth
