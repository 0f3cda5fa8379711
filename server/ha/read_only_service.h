#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "server/ha/membership_view.h"
#include "server/ha/routed_request.h"
#include "server/term/term.h"
#include "storage/replication/replica.h"

namespace berth {

// Answers reads from this server's replica while etcd is full, when nobody can lead or write. Its
// engine decides nothing and takes no agent, and changes are refused with the remedy. Each answer
// waits until etcd has confirmed that there is still no leader and that the log has not moved, so
// no read is stale.
class ReadOnlyService : public LeaderTarget {
 public:
  // The replica must be at the head of the log, and must not change until Close has returned.
  static absl::StatusOr<std::shared_ptr<ReadOnlyService>> Start(ServerContext& context,
                                                                const Replica& replica,
                                                                const MembershipView& view);
  virtual void Close() = 0;
};

}  // namespace berth
