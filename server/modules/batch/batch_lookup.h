#pragma once

#include <algorithm>
#include <initializer_list>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/status.h"
#include "model/job_spec.h"
#include "model/job_transaction.h"
#include "server/lookup/audience.h"
#include "server/lookup/lookup.h"
#include "server/rpc/call.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/page.h"

// Finds records by the names, ids and ARNs in Batch's requests, as server/lookup/lookup.h does for
// ECS. It also has the rules that all of Batch's resources share.
namespace berth::batch {

using TagMap = google::protobuf::Map<std::string, std::string>;

// The resource kinds that appear in Batch's ARNs.
inline constexpr absl::string_view kEnvironmentKind = "compute-environment";
inline constexpr absl::string_view kPolicyKind = "scheduling-policy";
inline constexpr absl::string_view kQueueKind = "job-queue";
inline constexpr absl::string_view kJobDefinitionKind = "job-definition";
inline constexpr absl::string_view kJobKind = "job";

// Returns the name in a Batch ARN of this kind, or `text` itself if it is no such ARN.
absl::string_view BatchNameIn(absl::string_view text, absl::string_view kind);

// Checks that a name has 1 to 128 letters, digits, hyphens and underscores.
absl::Status CheckBatchName(absl::string_view field, absl::string_view name);
// Checks the name of a new environment, queue or policy, and that `count` of them leaves room for
// one more.
absl::Status CheckNewName(absl::string_view field, absl::string_view name, bool taken,
                          size_t count);

// Returns `name` if it is not taken, or else the first free one of "name-2", "name-3" and so on.
std::string UnusedName(const std::string& name,
                       absl::FunctionRef<bool(const std::string&)> is_taken);

// Checks that the encoded message takes at most 30 KiB.
absl::Status CheckBatchBytes(absl::string_view field, const google::protobuf::Message& message);

// Returns the tags as a list that is sorted by key.
Tags SortedTags(const TagMap& tags);
// Checks tags as CheckTags does. Only the keys in `settings` may start with "berth:".
absl::Status CheckBatchTags(absl::string_view field, const TagMap& tags,
                            std::initializer_list<absl::string_view> settings = {});
// Returns a tag's value, or an empty string if there is no such tag.
absl::string_view TagValue(const TagMap& tags, absl::string_view key);

absl::StatusOr<const ComputeEnvironment*> RequireEnvironment(const Call& call,
                                                             absl::string_view field,
                                                             absl::string_view name_or_arn);
absl::StatusOr<const SchedulingPolicy*> RequirePolicy(const Call& call, absl::string_view field,
                                                      absl::string_view name_or_arn);
absl::StatusOr<const JobQueue*> RequireQueue(const Call& call, absl::string_view field,
                                             absl::string_view name_or_arn);
// `queue` is the one in which the definition is to run, if the request says.
absl::StatusOr<const JobDefinition*> RequireJobDefinition(const Call& call, absl::string_view field,
                                                          absl::string_view reference,
                                                          Revision revision,
                                                          const JobQueue* queue = nullptr);

// A job definition belongs to the owners of the task definitions that were made with it.
Audience AudienceOf(const Call& call, const JobDefinition& definition);

// Returns the clusters in which the queue's jobs can run.
std::vector<std::string> ClustersOf(const Call& call, const JobQueue& queue);

// A caller that is confined to some clusters sees an environment if it may use its cluster, a queue
// if it sees all of its environments, and a job if it sees its queue. The look-ups in this file
// find nothing else.
bool CallerCanSee(const Call& call, const ComputeEnvironment& environment);
bool CallerCanSee(const Call& call, const JobQueue& queue);
inline bool CallerCanSee(const Call& /*call*/, const SchedulingPolicy& /*policy*/) { return true; }

// Without the prefix, a job definition would take over the latest revision of a user's family.
inline std::string FamilyOfJobDefinition(const std::string& name) {
  return absl::StrCat(kJobFamilyPrefix, name);
}

// Checks that the caller may change the revision that `reference` names, if it sees such a
// revision.
absl::Status CheckMayChangeJobDefinition(const Call& call, absl::string_view reference);

// Returns "NAME:REVISION".
std::string NameOf(const JobDefinition& definition);

// A job, an array's child or a multi-node job's node, which may be live or finished.
struct FoundJob {
  int32_t index() const { return ref.child.value_or(0); }
  bool whole_array() const { return job->array != nullptr && !ref.child; }

  JobRef ref;
  // Points to the live job itself, or to a copy from the archive. Only a job that has not ended may
  // be passed to the transaction.
  std::shared_ptr<const Job> job;
  JobRun run;  // This is empty for a whole array, and for a job or child that is still untouched.
};

absl::StatusOr<std::optional<FoundJob>> FindJob(const Call& call, absl::string_view id_or_arn);
absl::StatusOr<FoundJob> RequireJob(const Call& call, absl::string_view field,
                                    absl::string_view id_or_arn);
FoundJob LiveJob(const Call& call, const Job& job);
// Decodes a record from the archive of finished jobs.
absl::StatusOr<FoundJob> FinishedJob(const Call& call, absl::string_view record);
// Returns an array's child. `index` must be in range.
absl::StatusOr<FoundJob> ChildOf(const Call& call, const FoundJob& array, int32_t index);
// Returns the number of nodes of a multi-node job, and 0 for any other job.
int32_t NodeCountOf(const Job& job);

// Shows one page of the records listed in `names`, or of all records if `names` is empty. Returns
// the token of the next page.
template <typename Record, typename Request, typename Show>
absl::StatusOr<std::string> ShowPageOfRecords(
    const Call& call, absl::string_view kind, const ByName<Record>& records,
    const google::protobuf::RepeatedPtrField<std::string>& names, const Request& request,
    Show show) {
  RETURN_IF_ERROR(CheckCount("names", names.size(), 0, kMaxNamesPerCall));
  ASSIGN_OR_RETURN(Page page, Page::For(kind, request));
  absl::btree_set<absl::string_view> wanted;
  for (const std::string& name : names) wanted.insert(BatchNameIn(name, kind));
  for (auto entry = records.upper_bound(page.after()); entry != records.end(); ++entry) {
    if (!CallerCanSee(call, entry->second)) continue;
    const bool matches = wanted.empty() || wanted.contains(entry->first);
    if (!page.Admit(entry->first, matches)) break;
    if (matches) show(entry->second);
  }
  return page.NextToken();
}

}  // namespace berth::batch
