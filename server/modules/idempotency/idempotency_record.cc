#include "server/modules/idempotency/idempotency_record.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/crypto.h"
#include "base/text.h"
#include "server/rpc/errors.h"
#include "storage/archive.h"

namespace berth::idempotency {
namespace {

constexpr size_t kMaxTokenBytes = 64;

}  // namespace

absl::Status CheckClientToken(absl::string_view token) {
  if (token.size() <= kMaxTokenBytes && std::ranges::all_of(token, absl::ascii_isgraph)) {
    return absl::OkStatus();
  }
  return InvalidParameter("clientToken", Quote(token), " is not valid; use up to ", kMaxTokenBytes,
                          " ASCII characters with no space, such as a UUID");
}

std::string FingerprintOf(const google::protobuf::Message& request) {
  std::string encoded(request.ByteSizeLong(), '\0');
  {
    google::protobuf::io::ArrayOutputStream bytes(encoded.data(), static_cast<int>(encoded.size()));
    google::protobuf::io::CodedOutputStream stream(&bytes);
    stream.SetSerializationDeterministic(true);
    request.SerializeWithCachedSizes(&stream);
  }
  return Sha256(encoded);
}

absl::StatusOr<std::optional<ArchiveEntry>> FindRecord(const Call& call, absl::string_view name,
                                                       store::v1::IdempotencyRecord& record) {
  const ArchiveTable& table = call.archive.Of(kIdempotencyRecordTable);
  absl::StatusOr<std::optional<ArchiveEntry>> found = table.FindEvenIfDamaged(name);
  if (found.ok() && !found->has_value() && table.bytes() >= table.max_bytes()) {
    return absl::ResourceExhaustedError(
        "clientToken: the results of the last 24 hours' calls fill their share of the history, and "
        "none may be "
        "forgotten early; raise historyMaxMib and reload the config, or wait");
  }
  if (!found.ok() || !found->has_value()) return found;
  const ArchiveEntry& entry = **found;
  if (!entry.damaged && table.IsSound(entry, ParseRecord(entry.record, record))) return found;
  return absl::FailedPreconditionError(
      "clientToken: this call was made before, and the record of its result is damaged; look for "
      "what it made, and use a new token if it must be made again");
}

absl::Status UsedForAnotherRequest(absl::string_view token,
                                   const std::vector<std::string>& resources) {
  return Conflict(absl::StrCat("clientToken: ", Quote(token), " was used for a different request; ",
                               "repeat that one exactly, or use a new token"),
                  resources);
}

}  // namespace berth::idempotency
