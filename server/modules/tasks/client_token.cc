#include "server/modules/tasks/client_token.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/check.h"
#include "base/status.h"
#include "base/text.h"
#include "berth/store/v1/archive.pb.h"
#include "model/encoding.h"
#include "server/rpc/errors.h"
#include "storage/archive.h"

namespace berth::tasks {
namespace {

constexpr size_t kMaxTokenBytes = 64;

v1::RunTaskRequest Normalized(v1::RunTaskRequest request) {
  request.clear_cluster();
  if (!request.has_count()) request.set_count(1);
  return request;
}

}  // namespace

std::string FingerprintOf(const google::protobuf::Message& request) {
  const std::string encoded = request.SerializeAsString();
  static const EVP_MD* const sha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  BERTH_CHECK(EVP_Digest(encoded.data(), encoded.size(),
                         reinterpret_cast<unsigned char*>(digest.data()), nullptr, sha256,
                         nullptr) == 1);
  return digest;
}

absl::StatusOr<ClientToken> ClientToken::Find(const Call& call, const Cluster& cluster,
                                              const v1::RunTaskRequest& request) {
  const std::string& text = request.client_token();
  if (text.size() > kMaxTokenBytes || !std::ranges::all_of(text, absl::ascii_isgraph)) {
    return InvalidParameter("clientToken", Quote(text), " is not valid; use up to ", kMaxTokenBytes,
                            " ASCII characters with no space, such as a UUID");
  }
  ClientToken token;
  token.name_ = Joined(cluster.name(), text);
  token.fingerprint_ = FingerprintOf(Normalized(request));
  ASSIGN_OR_RETURN(token.stored_, call.archive.Of(kIdempotencyRecordTable).Find(token.name_));
  if (!token.stored_) return token;
  RETURN_IF_ERROR(ParseRecord(token.stored_->record, token.receipt_));
  if (token.receipt_.fingerprint() == token.fingerprint_) return token;
  std::vector<std::string> tasks;
  for (const std::string& id : token.receipt_.task_ids()) {
    tasks.push_back(call.arns.Of("task", cluster.name(), absl::BytesToHexString(id)));
  }
  return Conflict(absl::StrCat("clientToken: ", Quote(text), " was used for a different request; ",
                               "repeat that one exactly, or use a new token"),
                  tasks);
}

void ClientToken::Save(const Call& call, store::v1::IdempotencyRecord receipt) {
  ArchiveTable& table = call.archive.Of(kIdempotencyRecordTable);
  // A rewritten record becomes the newest, so its old entry is removed if the archive still has it.
  if (stored_ && stored_->number > table.last_dropped()) table.Remove(*stored_);
  receipt_ = std::move(receipt);
  receipt_.set_fingerprint(fingerprint_);
  stored_ = {table.last_number() + 1, call.now(), name_, receipt_.SerializeAsString()};
  table.Add(*stored_);
}

}  // namespace berth::tasks
