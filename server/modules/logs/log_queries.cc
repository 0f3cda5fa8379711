#include "server/modules/logs/log_queries.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "base/status.h"
#include "server/logs/logged_tasks.h"
#include "server/lookup/lookup.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth::logs {
namespace {

constexpr int32_t kMaxGroupsPerPage = 50;
constexpr int kMaxStreamsPerSearch = 100;

bool PassesGroupFilters(const v1::DescribeLogGroupsRequest& request, const std::string& name) {
  const auto& named = request.log_group_identifiers();
  return absl::StrContains(name, request.log_group_name_pattern()) &&
         PassesFilter(request.log_group_class(), "STANDARD") &&
         (named.empty() || std::ranges::count(named, name, LogGroupNameIn) > 0);
}

void ShowLogGroup(const Arns& arns, const LogGroup& group, v1::LogGroup& out) {
  out.set_log_group_name(group.name());
  out.set_creation_time(group.created_at() / 1000);
  if (group.retention_days() > 0) out.set_retention_in_days(group.retention_days());
  out.set_log_group_arn(ArnOf(arns, group));
  out.set_arn(out.log_group_arn() + ":*");
  out.set_log_group_class("STANDARD");
  out.set_deletion_protection_enabled(group.is_protected());
}

}  // namespace

absl::Status NoLogStore() { return absl::UnimplementedError("this engine has no log store"); }

template <typename Response, typename Read>
absl::Status LogQueries::Pass(const Call& call, Read read) {
  LogQuery query = [read = std::move(read),
                    reply = *call.wire_reply](const absl::StatusOr<const LogStore*>& store) {
    auto response = std::make_unique<Response>();
    if (absl::Status status = read(store, *response); !status.ok()) return reply(std::move(status));
    reply(std::move(response));
  };
  outbox_.Add([service = service_, query = std::move(query)]() mutable {
    service != nullptr ? service->Query(std::move(query)) : query(NoLogStore());
  });
  return absl::OkStatus();
}

template <typename Request, typename Response>
absl::Status LogQueries::PassToGroup(const Call& call, const Request& request, int32_t max_limit,
                                     absl::Status (GroupReader::*read)(const LogStore&,
                                                                       const Request&, Response&)
                                         const) {
  if (!request.log_group_name().empty() && !request.log_group_identifier().empty())
    return InvalidParameter("logGroupIdentifier",
                            "cannot be used with logGroupName; give one of them");
  if (request.has_limit()) RETURN_IF_ERROR(CheckRange("limit", request.limit(), 1, max_limit));
  ASSIGN_OR_RETURN(
      const LogGroup* group,
      groups_.Require(*call.caller, request.log_group_name() + request.log_group_identifier()));
  const GroupReader reader{group->name(), ArnOf(call.arns, *group), group->cleared_at(),
                           call.caller, call.transaction.wall_time()};
  return Pass<Response>(call, [reader, request, read](const auto& store, Response& response) {
    return store.ok() ? (reader.*read)(**store, request, response) : store.status();
  });
}

absl::Status LogQueries::DescribeLogGroups(Call& call, const v1::DescribeLogGroupsRequest& request,
                                           const Reply& /*reply*/) {
  const int32_t limit = request.has_limit() ? request.limit() : kMaxGroupsPerPage;
  RETURN_IF_ERROR(CheckRange("limit", limit, 1, kMaxGroupsPerPage));
  RETURN_IF_ERROR(CheckCount("logGroupIdentifiers", request.log_group_identifiers_size(), 0,
                             kMaxGroupsPerPage));
  const std::string& prefix = request.log_group_name_prefix();
  v1::DescribeLogGroupsResponse page;
  // A token is the name of the next page's first group.
  for (auto next = groups_.all().lower_bound(std::max(prefix, request.next_token()));
       next != groups_.all().end() && absl::StartsWith(next->first, prefix) &&
       page.next_token().empty();
       ++next) {
    if (!IsVisible(*call.caller, next->second) || !PassesGroupFilters(request, next->first))
      continue;
    page.log_groups_size() < limit ? ShowLogGroup(call.arns, next->second, *page.add_log_groups())
                                   : page.set_next_token(next->first);
  }
  // Groups can be managed while the log store is away. Their sizes then show as 0.
  const auto add_sizes = [page = std::move(page), caller = call.caller](const auto& store,
                                                                        auto& response) {
    response = page;
    const auto is_seen = [&](const std::string& cluster) { return caller->CanAccess(cluster); };
    for (v1::LogGroup& group : *response.mutable_log_groups()) {
      if (!store.ok()) break;
      group.set_stored_bytes((*store)->WithCatalog([&](const LogCatalog& catalog) {
        return catalog.StoredBytesOf(group.log_group_name(), is_seen);
      }));
    }
    return absl::OkStatus();
  };
  return Pass<v1::DescribeLogGroupsResponse>(call, add_sizes);
}

absl::Status LogQueries::DescribeLogStreams(Call& call,
                                            const v1::DescribeLogStreamsRequest& request,
                                            const Reply& /*reply*/) {
  return PassToGroup(call, request, GroupReader::kMaxStreamsPerPage,
                     &GroupReader::DescribeLogStreams);
}

absl::Status LogQueries::GetLogEvents(Call& call, const v1::GetLogEventsRequest& request,
                                      const Reply& /*reply*/) {
  if (request.log_stream_name().empty()) return InvalidParameter("logStreamName", "is required");
  return PassToGroup(call, request, GroupReader::kMaxEventsPerPage, &GroupReader::GetLogEvents);
}

absl::Status LogQueries::FilterLogEvents(Call& call, const v1::FilterLogEventsRequest& request,
                                         const Reply& /*reply*/) {
  RETURN_IF_ERROR(
      CheckCount("logStreamNames", request.log_stream_names_size(), 0, kMaxStreamsPerSearch));
  if (!request.log_stream_names().empty() && !request.log_stream_name_prefix().empty())
    return InvalidParameter("logStreamNamePrefix",
                            "cannot be used with logStreamNames; give one of them");
  if (request.has_start_from_head() && !request.start_from_head())
    return InvalidParameter("startFromHead",
                            "false is not served; leave it out, and give a later startTime");
  return PassToGroup(call, request, GroupReader::kMaxEventsPerPage, &GroupReader::FilterLogEvents);
}

absl::Status LogQueries::ListLoggedTasks(Call& call,
                                         const berth::v1::ListLoggedTasksRequest& request,
                                         const Reply& /*reply*/) {
  const std::array given{!request.service().empty(), !request.job().empty(),
                         !request.task().empty()};
  if (std::ranges::count(given, true) != 1)
    return InvalidParameter("service", "give exactly one of service, job and task");
  berth::v1::ListLoggedTasksRequest named = request;
  if (!request.service().empty()) {
    ASSIGN_OR_RETURN(const Cluster* cluster,
                     RequireClusterOf(call, request.service(), request.cluster()));
    named.set_cluster(cluster->name());
    named.set_service(std::string(NameIn(request.service(), "service")));
  }
  return Pass<berth::v1::ListLoggedTasksResponse>(
      call, [named, caller = call.caller, arns = call.arns](const auto& store, auto& response) {
        return store.ok() ? ListTasksInLogStore(**store, *caller, arns, named, response)
                          : store.status();
      });
}

}  // namespace berth::logs
