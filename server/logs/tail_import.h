#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include <stop_token>

#include "berth/agent/v1/output.pb.h"
#include "model/table.h"
#include "server/logs/log_store.h"
#include "storage/store.h"

namespace berth {

// The last output of stopped tasks, which release 0.1.0 kept in the store. Nothing is added any
// more.
inline constexpr Table<agent::v1::TaskTail> kLogTailTable(
    {.id = 'T', .name = "log tail", .archived = true, .index_id = 'U'});

// Copies those tails into the log store, unless `objects` records that it has them. It blocks. The
// table is left to age out, so that another server's log store, or a restored one, gets them too.
absl::Status ImportLogTails(const StoreReader& store, ObjectStore& objects, LogStore& logs,
                            absl::Time now, const std::stop_token& stop);

}  // namespace berth
