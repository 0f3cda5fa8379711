#include "server/logs/logged_tasks.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <string>
#include <vector>

#include "base/status.h"
#include "server/logs/group_reader.h"
#include "server/logs/log_names.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/page.h"
#include "server/rpc/timestamps.h"

namespace berth {
namespace {

bool MayHaveWrittenWithin(const v1::ListLoggedTasksRequest& request, const LogStream& stream) {
  const std::optional<LogBlock> first = stream.BlockFrom(0);
  return (!stream.position.end() || stream.position.last_time() >= MicrosOf(request.since())) &&
         (!request.has_until() || (first && first->first_time < MicrosOf(request.until())));
}

}  // namespace

absl::Status ListTasksInLogStore(const LogStore& store, const Caller& caller, const Arns& arns,
                                 const v1::ListLoggedTasksRequest& request,
                                 v1::ListLoggedTasksResponse& response) {
  const int32_t limit = request.has_max_results() ? request.max_results() : Page::kDefaultSize;
  RETURN_IF_ERROR(CheckRange("maxResults", limit, 1, Page::kMaxSize));
  const std::string owner = request.job().empty()
                                ? LogOwnerOfService(request.cluster(), request.service())
                                : LogOwnerOfJob(request.job());
  // A token has the owner, the time of creation and the id of the next page's first task.
  std::vector<std::string> from{owner, "0", request.task()};
  if (!request.next_token().empty()) from = absl::StrSplit(request.next_token(), ' ');
  int64_t created_at = 0;
  if (from.size() != 3 || !absl::SimpleAtoi(from[1], &created_at))
    return InvalidLogToken(request.next_token());

  const auto visit = [&](const LogStream& stream) {
    const LogOrigin& origin = stream.origin;
    const bool is_named = !request.task().empty()
                              ? absl::StartsWith(origin.task_id(), request.task())
                          : !request.job().empty() ? absl::StartsWith(origin.owner(), owner)
                                                   : origin.owner() == owner;
    if (!is_named) return false;
    if (!caller.CanAccess(origin.cluster()) || !MayHaveWrittenWithin(request, stream)) return true;
    const std::string arn = arns.Of("task", origin.cluster(), origin.task_id());
    if (response.tasks().empty() || response.tasks().rbegin()->task_arn() != arn) {
      if (response.tasks_size() == limit) {
        response.set_next_token(
            absl::StrCat(origin.owner(), " ", origin.created_at(), " ", origin.task_id()));
        return false;
      }
      response.add_tasks()->set_task_arn(arn);
    }
    v1::LoggedTask& task = *response.mutable_tasks()->rbegin();
    task.add_containers(origin.container());
    if (absl::string_view job = origin.owner(); absl::ConsumePrefix(&job, LogOwnerOfJob("")))
      task.set_job_id(std::string(job));
    return true;
  };
  store.WithCatalog([&](const LogCatalog& catalog) {
    request.task().empty() ? catalog.ScanOwners({from[0], created_at, from[2], ""}, visit)
                           : catalog.ScanKeys(from[2], visit);
  });
  return absl::OkStatus();
}

}  // namespace berth
