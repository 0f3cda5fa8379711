#pragma once

#include "berth/logs/v1/logs.pb.h"
#include "berth/v1/streams.pb.h"
#include "server/logs/group_reader.h"
#include "server/modules/logs/log_groups.h"

namespace berth::logs {

// Handles the calls that read the log store. The engine only checks each call, and the log service
// then reads and answers on its own threads.
class LogQueries final : public Component {
 public:
  LogQueries(const LogGroups& groups, Outbox& outbox, LogService* service)
      : groups_(groups), outbox_(outbox), service_(service) {}

  absl::Status DescribeLogGroups(Call& call, const v1::DescribeLogGroupsRequest& request,
                                 const Reply& reply);
  absl::Status DescribeLogStreams(Call& call, const v1::DescribeLogStreamsRequest& request,
                                  const Reply& reply);
  absl::Status GetLogEvents(Call& call, const v1::GetLogEventsRequest& request, const Reply& reply);
  absl::Status FilterLogEvents(Call& call, const v1::FilterLogEventsRequest& request,
                               const Reply& reply);
  absl::Status ListLoggedTasks(Call& call, const berth::v1::ListLoggedTasksRequest& request,
                               const Reply& reply);

 private:
  // Calls `read` with the store and a response, on another thread, and answers the call with that.
  template <typename Response, typename Read>
  absl::Status Pass(const Call& call, Read read);
  template <typename Request, typename Response>
  absl::Status PassToGroup(const Call& call, const Request& request, int32_t max_limit,
                           absl::Status (GroupReader::*read)(const LogStore&, const Request&,
                                                             Response&) const);

  const LogGroups& groups_;
  Outbox& outbox_;
  LogService* const service_;
};

absl::Status NoLogStore();

}  // namespace berth::logs
