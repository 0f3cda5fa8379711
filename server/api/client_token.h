#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "berth/store/v1/archive.pb.h"
#include "berth/v1/task.pb.h"
#include "server/api/call.h"
#include "storage/shelf.h"

namespace berth {

// The SHA-256 of a request that has no maps, so that equal ones are encoded alike.
std::string FingerprintOf(const google::protobuf::Message& request);

// Makes a RunTask call safe to repeat. Its receipt is written in the same batches as its tasks, so
// after a crash the receipt lists exactly the tasks that exist, and a repeat can finish the call.
class ClientToken {
 public:
  // Finds the receipt of an earlier call, if there was one. It is a conflict if that call differed.
  static absl::StatusOr<ClientToken> Look(const Call& call, const Cluster& cluster,
                                          const v1::RunTaskRequest& request);

  // Unique among all clusters.
  const std::string& name() const { return name_; }
  bool is_repeat() const { return stored_.has_value(); }
  const store::v1::Receipt& receipt() const { return receipt_; }

  void Save(const Call& call, store::v1::Receipt receipt);

 private:
  std::string name_;
  std::string fingerprint_;
  store::v1::Receipt receipt_;
  std::optional<ShelfEntry> stored_;
};

}  // namespace berth
