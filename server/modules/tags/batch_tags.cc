#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "model/job_spec.h"
#include "server/modules/batch/batch_lookup.h"
#include "server/modules/tags/tagged_resource.h"
#include "server/rpc/errors.h"

namespace berth::tags {
namespace {

std::string SettingsIn(const Tags& tags) {
  absl::btree_set<std::string> settings;
  for (const v1::Tag& tag : tags) {
    if (absl::StartsWith(tag.key(), "berth:") && tag.key() != kClustersTag)
      settings.insert(absl::StrCat(tag.key(), "=", tag.value()));
  }
  return absl::StrJoin(settings, "\n");
}

TaggedResource TaggedBy(const batch::TagMap& present,
                        std::function<absl::Status(const batch::TagMap&)> store) {
  const Tags before = batch::SortedTags(present);
  return {before, [before, store = std::move(store)](const Tags& tags) {
            if (SettingsIn(tags) != SettingsIn(before)) {
              return InvalidParameter("tags", "berth: tags take effect when a Batch resource is ",
                                      "created, and cannot be changed afterwards; create another");
            }
            batch::TagMap map;
            for (const v1::Tag& tag : tags) map[tag.key()] = tag.value();
            return store(map);
          }};
}

template <typename Record>
TaggedResource TaggedRecord(Call& call, const Record& record, void (JobTransaction::*put)(Record)) {
  return TaggedBy(record.document().tags(), [&call, &record, put](const batch::TagMap& tags) {
    Record changed = record;
    *changed.mutable_document()->mutable_tags() = tags;
    (call.transaction.jobs().*put)(std::move(changed));
    return absl::OkStatus();
  });
}

absl::StatusOr<TaggedResource> TaggedJob(Call& call, absl::string_view arn) {
  ASSIGN_OR_RETURN(const batch::FoundJob found, batch::RequireJob(call, "resourceArn", arn));
  const v1::SubmitJobRequest request = JobSpec::Of(call.state.jobs(), *found.job).request();
  return TaggedBy(request.tags(), [&call, found, request](const batch::TagMap& tags) {
    if (found.job->ended() || found.ref.child || found.ref.node) {
      return InvalidParameter(
          "resourceArn", "the tags of ", found.ref.ToString(),
          " cannot be changed; only those of a whole job that has not ended can");
    }
    v1::SubmitJobRequest changed = request;
    *changed.mutable_tags() = tags;
    call.transaction.jobs().UpdateJob(*found.job,
                                      [&](Job& job) { job.request = changed.SerializeAsString(); });
    return absl::OkStatus();
  });
}

}  // namespace

absl::string_view BatchKindOf(absl::string_view text) {
  for (const absl::string_view kind :
       {batch::kEnvironmentKind, batch::kPolicyKind, batch::kQueueKind, batch::kJobDefinitionKind,
        batch::kJobKind}) {
    if (batch::BatchNameIn(text, kind) != text) return kind;
  }
  return "";
}

absl::StatusOr<TaggedResource> FindBatchTagged(Call& call, absl::string_view arn) {
  const auto is = [&](absl::string_view kind) { return batch::BatchNameIn(arn, kind) != arn; };
  const absl::string_view field = "resourceArn";
  if (is(batch::kEnvironmentKind)) {
    ASSIGN_OR_RETURN(const ComputeEnvironment* environment,
                     batch::RequireEnvironment(call, field, arn));
    return TaggedRecord(call, *environment, &JobTransaction::PutEnvironment);
  }
  if (is(batch::kPolicyKind)) {
    ASSIGN_OR_RETURN(const SchedulingPolicy* policy, batch::RequirePolicy(call, field, arn));
    return TaggedRecord(call, *policy, &JobTransaction::PutPolicy);
  }
  if (is(batch::kQueueKind)) {
    ASSIGN_OR_RETURN(const JobQueue* queue, batch::RequireQueue(call, field, arn));
    return TaggedRecord(call, queue->record, &JobTransaction::PutQueue);
  }
  if (is(batch::kJobDefinitionKind)) {
    ASSIGN_OR_RETURN(const JobDefinition* definition,
                     batch::RequireJobDefinition(call, field, arn, Revision::kRequired));
    return TaggedRecord(call, *definition, &JobTransaction::PutDefinition);
  }
  return TaggedJob(call, arn);
}

}  // namespace berth::tags
