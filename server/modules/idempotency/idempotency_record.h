#pragma once

#include <google/protobuf/message.h>

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "berth/store/v1/archive.pb.h"
#include "model/table.h"
#include "server/rpc/call.h"
#include "storage/archive_table.h"

// The stored results of calls that had a client token.
namespace berth::idempotency {

// RunTask's record is named by its cluster and token. Any other has an empty cluster, and then a
// digest of its method, its caller and its token.
inline constexpr Table<store::v1::IdempotencyRecord> kIdempotencyRecordTable(
    {.id = 'K', .name = "idempotency record", .archived = true, .index_id = 'L'});
inline constexpr absl::Duration kIdempotencyRecordLife = absl::Hours(24);

absl::Status CheckClientToken(absl::string_view token);

// Returns the SHA-256 of a request, which does not depend on the order of its maps.
std::string FingerprintOf(const google::protobuf::Message& request);

// Returns the entry with this name, if there is one, and decodes it into `record`. A damaged entry
// is an error, because to take it for none would do the call's work twice. So is a new name
// while the table is full, since no entry may be dropped before its time.
absl::StatusOr<std::optional<ArchiveEntry>> FindRecord(const Call& call, absl::string_view name,
                                                       store::v1::IdempotencyRecord& record);

// Returns the error for a token that is used again with another request. `resources` are the ARNs
// of what the first request made, if they are known.
absl::Status UsedForAnotherRequest(absl::string_view token,
                                   const std::vector<std::string>& resources = {});

}  // namespace berth::idempotency
