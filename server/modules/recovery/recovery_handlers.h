#pragma once

#include "berth/v1/backup.pb.h"
#include "server/rpc/call.h"

// The handlers of the calls about backups, and about recovery after a restore.
namespace berth {

absl::Status ConfirmBackup(Call& call, const v1::ConfirmBackupRequest& request,
                           v1::ConfirmBackupResponse& response);
absl::Status DescribeStore(Call& call, const v1::DescribeStoreRequest& request,
                           v1::DescribeStoreResponse& response);
absl::Status ResumeScheduling(Call& call, const v1::ResumeSchedulingRequest& request,
                              v1::ResumeSchedulingResponse& response);
absl::Status StopUnknownTasks(Call& call, const v1::StopUnknownTasksRequest& request,
                              v1::StopUnknownTasksResponse& response);

void ShowUnknownTask(TaskId id, const UnknownTask& task, v1::UnknownTask& out);

}  // namespace berth
