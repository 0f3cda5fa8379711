#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/text.h"
#include "model/job_labels.h"
#include "model/job_spec.h"
#include "model/job_tables.h"
#include "scheduler/jobs/job_controller.h"
#include "scheduler/scheduler.h"
#include "server/modules/batch/job_view.h"
#include "server/modules/batch/module.h"
#include "server/rpc/errors.h"
#include "storage/archive.h"

namespace berth::batch {
namespace {

constexpr int kMaxFilters = 5;
constexpr int kMaxFilterValues = 20;

// The cost of reading a job, in the units of Page::kMaxScanCost.
constexpr int32_t kLiveJobScanCost = 2;
constexpr int32_t kFinishedJobScanCost = 8;

// A position in the listing is one of these letters, followed by a number.
constexpr char kLive = 'L';      // The number is a job's ordinal, or the index of a child or node.
constexpr char kFinished = 'F';  // The number is that of an entry in the archive.

absl::Status CheckFilters(const v1::ListJobsRequest& request) {
  RETURN_IF_ERROR(CheckCount("filters", request.filters_size(), 0, kMaxFilters));
  for (const v1::KeyValuesPair& filter : request.filters()) {
    if (filter.name().empty()) return InvalidParameter("filters.name", "is required");
    RETURN_IF_ERROR(CheckCount("filters.values", filter.values_size(), 1, kMaxFilterValues));
    for (const std::string& value : filter.values()) {
      RETURN_IF_ERROR(CheckLength("filters.values", value, 512));
      int64_t millis = 0;
      if (!absl::EndsWith(filter.name(), "_AT") || absl::SimpleAtoi(value, &millis)) continue;
      return InvalidParameter("filters.values", Quote(value),
                              " is not a time; use milliseconds since 1970");
    }
  }
  return absl::OkStatus();
}

bool Matches(const Job& job, const JobSpec& spec, const std::string& filter,
             const std::string& value) {
  if (filter == "JOB_NAME") {
    return MatchesPattern(absl::AsciiStrToLower(value),
                          absl::AsciiStrToLower(spec.request().job_name()));
  }
  if (filter == "JOB_DEFINITION") {
    const absl::string_view name = BatchNameIn(value, kJobDefinitionKind);
    return name == spec.request().job_definition() ||
           MatchesPattern(name, spec.definition().document().job_definition_name());
  }
  if (filter == "SHARE_IDENTIFIER") return MatchesPattern(value, spec.request().share_identifier());
  int64_t millis = 0;
  const int64_t created = absl::ToUnixMillis(job.created_at);
  return absl::SimpleAtoi(value, &millis) &&
         (filter == "AFTER_CREATED_AT" ? created > millis : created < millis);
}

// Returns the label that every matching job has, if a filter names one exact value.
std::optional<std::string> LabelFor(const JobQueue& queue, const v1::ListJobsRequest& request) {
  for (const auto& [name, label] :
       {std::pair("JOB_NAME", JobLabel::kName), std::pair("SHARE_IDENTIFIER", JobLabel::kShare),
        std::pair("JOB_DEFINITION", JobLabel::kDefinition)}) {
    for (const v1::KeyValuesPair& filter : request.filters()) {
      std::string value = filter.values(0);
      if (filter.name() != name || filter.values_size() > 1 || value.empty() ||
          value.ends_with('*'))
        continue;
      if (label == JobLabel::kName) absl::AsciiStrToLower(&value);
      if (label == JobLabel::kDefinition) {
        const absl::string_view definition = BatchNameIn(value, kJobDefinitionKind);
        value = std::string(definition.substr(0, definition.find(':')));
      }
      return ArchiveLabel(queue.name(), label, value);
    }
  }
  return std::nullopt;
}

// Returns a time that no matching job was created before. Jobs are listed newest first, so the
// listing can end there.
absl::Time EarliestMatch(const JobQueue& queue, const v1::ListJobsRequest& request) {
  absl::Time earliest = absl::FromUnixMicros(queue.record.created_at());
  for (const v1::KeyValuesPair& filter : request.filters()) {
    int64_t millis = 0;
    if (filter.name() == "AFTER_CREATED_AT" && filter.values_size() == 1 &&
        absl::SimpleAtoi(filter.values(0), &millis)) {
      earliest = std::max(earliest, absl::FromUnixMillis(millis));
    }
  }
  return earliest;
}

class JobLister {
 public:
  JobLister(Call& call, const v1::ListJobsRequest& request, Page& page,
            v1::ListJobsResponse& response)
      : call_(call),
        request_(request),
        page_(page),
        response_(response),
        reporter_(call.scheduler.jobs().Reporter()),
        any_status_(request.all_statuses() || !request.filters().empty()) {
    const std::string name = request.job_status().empty() ? "RUNNING" : request.job_status();
    for (const JobStatus status : kJobStatuses) {
      if (!any_status_ && NameOf(status) == name) status_ = status;
    }
  }

  absl::Status OfQueue(const JobQueue& queue) {
    if (!any_status_ && !status_) return absl::OkStatus();
    const std::optional<std::string> label = LabelFor(queue, request_);
    const absl::Time earliest = EarliestMatch(queue, request_);
    const auto before = [&](uint64_t ordinal) {
      return label ? queue.LabelledJobBefore(ordinal, *label) : queue.JobBefore(ordinal, status_);
    };
    if (!absl::StartsWith(page_.after(), std::string(1, kFinished))) {
      for (const Job* job = before(After(kLive).value_or(UINT64_MAX));
           job != nullptr && job->created_at >= earliest; job = before(job->ordinal)) {
        if (!Offer(kLive, job->ordinal, LiveJob(call_, *job), /*in_scope=*/true, kLiveJobScanCost))
          return absl::OkStatus();
      }
    }
    if (status_ && !HasEnded(*status_)) return absl::OkStatus();
    return OfArchive(
        queue,
        label.value_or(status_ ? ArchiveLabel(queue.name(), JobLabel::kStatus, NameOf(*status_))
                               : ArchiveLabel(queue.name(), JobLabel::kQueue, "")),
        earliest);
  }

  absl::Status OfArray(const FoundJob& array) {
    for (uint64_t index = FirstIndex(); index < array.job->statuses.size(); ++index) {
      const auto child = static_cast<int32_t>(index);
      // Skipping a child costs almost nothing, so it does not count against the page.
      if (!Wants(array.job->StatusOf(child))) continue;
      ASSIGN_OR_RETURN(const FoundJob found, ChildOf(call_, array, child));
      if (!Offer(kLive, index, found, /*in_scope=*/true, kFinishedJobScanCost)) break;
    }
    return absl::OkStatus();
  }

  void OfNodes(FoundJob job) {
    for (uint64_t index = FirstIndex(); index < static_cast<uint64_t>(NodeCountOf(*job.job));
         ++index) {
      job.ref.node = static_cast<int32_t>(index);
      if (!Offer(kLive, index, job, /*in_scope=*/true, 1)) return;
    }
  }

 private:
  std::optional<uint64_t> After(char phase) const {
    const absl::string_view after = page_.after();
    return !after.empty() && after.front() == phase ? std::optional(ReadBigEndian(after.substr(1)))
                                                    : std::nullopt;
  }

  uint64_t FirstIndex() const { return After(kLive) ? *After(kLive) + 1 : 0; }
  bool Wants(JobStatus status) const { return any_status_ || status == status_; }

  bool PassesFilters(const Job& job) const {
    if (request_.filters().empty()) return true;
    const JobSpec spec = JobSpec::Of(call_.state.jobs(), job);
    return std::ranges::all_of(request_.filters(), [&](const v1::KeyValuesPair& filter) {
      return std::ranges::any_of(filter.values(), [&](const std::string& value) {
        return Matches(job, spec, filter.name(), value);
      });
    });
  }

  // Adds the job to the page if it matches. Returns false if the page is full.
  bool Offer(char phase, uint64_t number, const FoundJob& found, bool in_scope, int32_t scan_cost) {
    const bool matches = in_scope && Wants(StatusOf(found)) && PassesFilters(*found.job);
    if (!page_.Admit(phase + BigEndian(number), matches, scan_cost + reporter_.TakeEffort()))
      return false;
    if (matches) ShowJobSummary(call_, reporter_, found, *response_.add_job_summary_list());
    return true;
  }

  absl::Status OfArchive(const JobQueue& queue, const std::string& label, absl::Time earliest) {
    const ArchiveTable& table = call_.archive.Of(kFinishedJobTable);
    const absl::Time since = absl::FromUnixMicros(queue.record.created_at());
    const auto visit = [&](ArchiveEntry& entry) {
      const absl::StatusOr<FoundJob> found = FinishedJob(call_, entry.record);
      if (!table.IsSound(entry, found.status())) return true;
      if (entry.at < earliest) return false;
      const Job& job = *found->job;
      return Offer(kFinished, entry.number, *found,
                   job.needs->record.queue() == queue.name() && job.created_at >= since,
                   kFinishedJobScanCost + job.size() / 1000);
    };
    return table.ScanLabel(label, After(kFinished).value_or(table.last_number() + 1) - 1,
                           Direction::kBackward, visit);
  }

  Call& call_;
  const v1::ListJobsRequest& request_;
  Page& page_;
  v1::ListJobsResponse& response_;
  JobReporter reporter_;
  const bool any_status_;
  // This is unset for any status, and for SUBMITTED, which no job has.
  std::optional<JobStatus> status_;
};

}  // namespace

absl::Status ListJobs(Call& call, const v1::ListJobsRequest& request,
                      v1::ListJobsResponse& response) {
  const std::array given{!request.job_queue().empty(), !request.array_job_id().empty(),
                         !request.multi_node_job_id().empty()};
  if (std::ranges::count(given, true) != 1) {
    return InvalidParameter("jobQueue",
                            "give exactly one of jobQueue, arrayJobId and multiNodeJobId");
  }
  RETURN_IF_ERROR(CheckFilters(request));
  ASSIGN_OR_RETURN(Page page, Page::For(kJobKind, request));
  JobLister listing(call, request, page, response);
  if (!request.job_queue().empty()) {
    ASSIGN_OR_RETURN(const JobQueue* queue, RequireQueue(call, "jobQueue", request.job_queue()));
    RETURN_IF_ERROR(listing.OfQueue(*queue));
  } else if (!request.array_job_id().empty()) {
    ASSIGN_OR_RETURN(const FoundJob array, RequireJob(call, "arrayJobId", request.array_job_id()));
    if (!array.whole_array())
      return InvalidParameter("arrayJobId", "job ", array.ref.ToString(), " is not an array");
    RETURN_IF_ERROR(listing.OfArray(array));
  } else {
    ASSIGN_OR_RETURN(const FoundJob job,
                     RequireJob(call, "multiNodeJobId", request.multi_node_job_id()));
    if (NodeCountOf(*job.job) == 0)
      return InvalidParameter("multiNodeJobId", "job ", job.ref.ToString(), " has no nodes");
    listing.OfNodes(job);
  }
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

}  // namespace berth::batch
