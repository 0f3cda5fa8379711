#include "server/modules/batch/batch_lookup.h"

#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "model/consistency.h"
#include "model/encoding.h"
#include "model/job_tables.h"
#include "server/rpc/errors.h"
#include "server/rpc/refusals.h"
#include "storage/archive.h"

namespace berth::batch {
namespace {

using absl::StrCat;

constexpr size_t kMaxNameLength = 128;
constexpr size_t kMaxOfAKind = 1000;
constexpr int64_t kMaxBytes = int64_t{30} << 10;

template <typename Record>
absl::StatusOr<const Record*> RequireFound(const Record* record, absl::string_view field,
                                           absl::string_view noun, absl::string_view given) {
  if (record != nullptr) return record;
  if (given.empty()) return InvalidParameter(field, "is required; name a ", noun);
  return absl::NotFoundError(
      StrCat(field, ": ", noun, " ", Quote(given), " does not exist; create it first"));
}

template <typename Record>
absl::StatusOr<const Record*> RequireVisible(const Call& call, const Record* record,
                                             absl::string_view field, absl::string_view noun,
                                             absl::string_view given) {
  if (record == nullptr || CallerCanSee(call, *record))
    return RequireFound(record, field, noun, given);
  return OutOfScope(*call.caller, StrCat(noun, " ", Quote(given)));
}

// If no revision is active, it returns the latest that is not, so that the error can say so.
const JobDefinition* LatestJobDefinition(const Call& call,
                                         const std::vector<JobDefinition>& revisions,
                                         const JobQueue* queue) {
  const std::vector<std::string> clusters =
      queue != nullptr ? ClustersOf(call, *queue) : std::vector<std::string>();
  for (const absl::string_view status : {"ACTIVE", "INACTIVE"}) {
    const JobDefinition* latest = LatestRevision(revisions, [&](const JobDefinition& definition) {
      return definition.document().status() == status
                 ? AudienceOf(call, definition).MatchFor(*call.caller, clusters)
                 : Audience::Match::kNone;
    });
    if (latest != nullptr) return latest;
  }
  return nullptr;
}

// A job that is older than its queue belonged to an earlier queue of the same name.
bool CallerCanSeeJob(const Call& call, const Job& job) {
  if (!call.caller->confined()) return true;
  const JobQueue* queue = call.state.jobs().FindQueue(job.needs->record.queue());
  return queue != nullptr && CallerCanSee(call, *queue) &&
         job.created_at >= absl::FromUnixMicros(queue->record.created_at());
}

}  // namespace

bool CallerCanSee(const Call& call, const ComputeEnvironment& environment) {
  return call.caller->CanAccess(environment.cluster());
}

bool CallerCanSee(const Call& call, const JobQueue& queue) {
  if (!call.caller->confined()) return true;
  return std::ranges::all_of(queue.document().compute_environment_order(), [&](const auto& entry) {
    const auto* environment = call.state.jobs().FindEnvironment(entry.compute_environment());
    return environment != nullptr && CallerCanSee(call, *environment);
  });
}

absl::string_view BatchNameIn(absl::string_view text, absl::string_view kind) {
  if (!absl::StartsWith(text, "arn:")) return text;
  const std::vector<absl::string_view> fields = absl::StrSplit(text, absl::MaxSplits(':', 5));
  if (fields.size() != 6 || fields[2] != "batch") return text;
  absl::string_view name = fields[5];
  return absl::ConsumePrefix(&name, kind) && absl::ConsumePrefix(&name, "/") ? name : text;
}

absl::Status CheckBatchName(absl::string_view field, absl::string_view name) {
  if (name.size() <= kMaxNameLength && CheckName(field, name).ok()) return absl::OkStatus();
  return InvalidParameter(
      field, name.empty() ? "is required" : Quote(name) + " is not a valid name", "; use 1 to ",
      kMaxNameLength, " letters, digits, hyphens and underscores");
}

absl::Status CheckNewName(absl::string_view field, absl::string_view name, bool taken,
                          size_t count) {
  RETURN_IF_ERROR(CheckBatchName(field, name));
  if (taken) {
    return EcsError(
        absl::StatusCode::kAlreadyExists, "ClientException",
        StrCat(field, ": ", Quote(name), " already exists; update it, or use another name"));
  }
  if (count < kMaxOfAKind) return absl::OkStatus();
  return InvalidParameter(field, "there are ", WithCommas(kMaxOfAKind),
                          " already, which is the limit; delete one first");
}

std::string UnusedName(const std::string& name,
                       absl::FunctionRef<bool(const std::string&)> is_taken) {
  std::string free = name;
  for (int number = 2; is_taken(free); ++number) free = StrCat(name, "-", number);
  return free;
}

absl::Status CheckBatchBytes(absl::string_view field, const google::protobuf::Message& message) {
  const auto bytes = static_cast<int64_t>(message.ByteSizeLong());
  if (bytes <= kMaxBytes) return absl::OkStatus();
  return InvalidParameter(field, "takes ", WithCommas(bytes), " bytes; use at most ",
                          WithCommas(kMaxBytes));
}

Tags SortedTags(const TagMap& tags) {
  Tags list;
  for (const auto& [key, value] :
       absl::btree_map<std::string, std::string>(tags.begin(), tags.end())) {
    v1::Tag& tag = *list.Add();
    tag.set_key(key);
    tag.set_value(value);
  }
  return list;
}

absl::Status CheckBatchTags(absl::string_view field, const TagMap& tags,
                            std::initializer_list<absl::string_view> settings) {
  RETURN_IF_ERROR(CheckCount(field, std::ssize(tags), 0, kMaxTags));
  const Tags list = SortedTags(tags);
  RETURN_IF_ERROR(CheckTags(field, list));
  for (const v1::Tag& tag : list) {
    if (!absl::StartsWith(tag.key(), "berth:") || std::ranges::count(settings, tag.key()) > 0)
      continue;
    return InvalidParameter(
        field, Quote(tag.key()), " is not a setting here; ",
        settings.size() == 0 ? "remove it" : "use " + absl::StrJoin(settings, " or "));
  }
  return absl::OkStatus();
}

absl::string_view TagValue(const TagMap& tags, absl::string_view key) {
  const auto found = tags.find(std::string(key));
  return found == tags.end() ? absl::string_view() : found->second;
}

absl::StatusOr<const ComputeEnvironment*> RequireEnvironment(const Call& call,
                                                             absl::string_view field,
                                                             absl::string_view name_or_arn) {
  return RequireVisible(
      call, call.state.jobs().FindEnvironment(BatchNameIn(name_or_arn, kEnvironmentKind)), field,
      "compute environment", name_or_arn);
}

absl::StatusOr<const SchedulingPolicy*> RequirePolicy(const Call& call, absl::string_view field,
                                                      absl::string_view name_or_arn) {
  return RequireFound(call.state.jobs().FindPolicy(BatchNameIn(name_or_arn, kPolicyKind)), field,
                      "scheduling policy", name_or_arn);
}

absl::StatusOr<const JobQueue*> RequireQueue(const Call& call, absl::string_view field,
                                             absl::string_view name_or_arn) {
  return RequireVisible(call, call.state.jobs().FindQueue(BatchNameIn(name_or_arn, kQueueKind)),
                        field, "job queue", name_or_arn);
}

Audience AudienceOf(const Call& call, const JobDefinition& definition) {
  const Definition& task =
      *call.state.FindDefinition(definition.family(), definition.task_revisions(0));
  return {task.record.ownership(), TagValue(definition.document().tags(), kClustersTag)};
}

std::vector<std::string> ClustersOf(const Call& call, const JobQueue& queue) {
  std::vector<std::string> clusters;
  for (const auto& entry : queue.document().compute_environment_order()) {
    const auto* environment = call.state.jobs().FindEnvironment(entry.compute_environment());
    if (environment != nullptr) clusters.push_back(environment->cluster());
  }
  return clusters;
}

absl::StatusOr<const JobDefinition*> RequireJobDefinition(const Call& call, absl::string_view field,
                                                          absl::string_view reference,
                                                          Revision revision,
                                                          const JobQueue* queue) {
  const JobState& jobs = call.state.jobs();
  const absl::string_view name = BatchNameIn(reference, kJobDefinitionKind);
  const JobDefinition* found = jobs.FindDefinition(name);
  if (const auto revisions = jobs.definitions().find(std::string(name));
      revisions != jobs.definitions().end()) {
    found = LatestJobDefinition(call, revisions->second, queue);
    if (found != nullptr && revision == Revision::kRequired) {
      return InvalidParameter(field, Quote(reference), " has no revision; give NAME:REVISION");
    }
  }
  if (found != nullptr && AudienceOf(call, *found).Includes(*call.caller)) return found;
  const absl::Status missing =
      RequireFound<JobDefinition>(nullptr, field, "job definition", reference).status();
  return absl::Status(missing.code(), StrCat(missing.message(), SharingHint(*call.caller)));
}

std::string NameOf(const JobDefinition& definition) {
  return StrCat(definition.document().job_definition_name(), ":", definition.document().revision());
}

FoundJob LiveJob(const Call& call, const Job& job) {
  FoundJob found{.ref = {job.id}, .job = {std::shared_ptr<const Job>(), &job}};
  const JobRun* run = job.array ? nullptr : call.state.jobs().FindRun(job, 0);
  if (run != nullptr) found.run = *run;
  return found;
}

absl::StatusOr<FoundJob> FinishedJob(const Call& call, absl::string_view record) {
  store::v1::FinishedJob finished;
  RETURN_IF_ERROR(ParseRecord(record, finished));
  ASSIGN_OR_RETURN(Job job, DecodeFinishedJob(call.state, finished));
  ClassifyOldRun(*finished.mutable_run(), nullptr);
  const JobId id = job.id;
  return FoundJob{
      {id}, std::make_shared<const Job>(std::move(job)), std::move(*finished.mutable_run())};
}

absl::StatusOr<FoundJob> ChildOf(const Call& call, const FoundJob& array, int32_t index) {
  FoundJob child{array.job->RefTo(index), array.job};
  if (const JobRun* run = call.state.jobs().FindRun(*array.job, index)) {
    child.run = *run;
  } else if (HasEnded(array.job->StatusOf(index))) {
    // The archive may have dropped the child, in which case only its outcome is known.
    ASSIGN_OR_RETURN(
        std::optional<JobRun> archived,
        call.archive.Find(call.state, kFinishedChildTable, ArchiveNameOf(array.job->id, index)));
    if (archived) child.run = *std::move(archived);
    ClassifyOldRun(child.run, array.job->array.get());
  }
  return child;
}

int32_t NodeCountOf(const Job& job) {
  int32_t nodes = 0;
  for (const store::v1::JobPart& part : job.needs->record.parts()) nodes += part.count();
  return job.needs->record.gang() ? nodes : 0;
}

absl::StatusOr<std::optional<FoundJob>> FindJob(const Call& call, absl::string_view id_or_arn) {
  const std::optional<JobRef> ref = JobRef::Parse(BatchNameIn(id_or_arn, kJobKind));
  if (!ref) return std::nullopt;
  FoundJob found;
  const Job* live = call.state.jobs().FindJob(ref->id);
  if (live != nullptr && !live->archived) {
    found = LiveJob(call, *live);
  } else {
    const ArchiveTable& table = call.archive.Of(kFinishedJobTable);
    ASSIGN_OR_RETURN(const std::optional<ArchiveEntry> entry, table.Find(ref->id.ToBytes()));
    if (!entry) return std::nullopt;
    absl::StatusOr<FoundJob> finished = FinishedJob(call, entry->record);
    if (!table.IsSound(*entry, finished.status())) return std::nullopt;
    found = *std::move(finished);
  }
  if (!CallerCanSeeJob(call, *found.job)) return std::nullopt;
  if (ref->node && *ref->node >= NodeCountOf(*found.job)) return std::nullopt;
  found.ref = *ref;
  if (!ref->child) return found;
  if (found.job->array == nullptr || *ref->child >= found.job->size()) return std::nullopt;
  ASSIGN_OR_RETURN(FoundJob child, ChildOf(call, found, *ref->child));
  return child;
}

absl::StatusOr<FoundJob> RequireJob(const Call& call, absl::string_view field,
                                    absl::string_view id_or_arn) {
  ASSIGN_OR_RETURN(std::optional<FoundJob> found, FindJob(call, id_or_arn));
  if (found) return *std::move(found);
  return absl::NotFoundError(
      StrCat(field, ": there is no job ", Quote(id_or_arn),
             "; give the whole id of one that is live or still in the history"));
}

absl::Status CheckMayChangeJobDefinition(const Call& call, absl::string_view reference) {
  const auto definition = RequireJobDefinition(call, "", reference, Revision::kRequired);
  if (!definition.ok()) return absl::OkStatus();
  return AudienceOf(call, **definition)
      .CheckMayChange(*call.caller, "job definition " + NameOf(**definition));
}

}  // namespace berth::batch
