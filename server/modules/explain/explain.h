#pragma once

#include "berth/v1/explanation.pb.h"
#include "server/rpc/call.h"

namespace berth {

// Explains a task that has been placed or has stopped.
void ShowProgress(const Call& call, const Task& task, v1::Explanation& out);

}  // namespace berth
