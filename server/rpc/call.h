#pragma once

#include "model/transaction.h"
#include "server/rpc/arns.h"
#include "server/rpc/method.h"

namespace berth {

class Archive;
class Scheduler;
class Steps;

// The context of one request, on the engine's thread: who made it, over which wire, and the records
// that it reads and changes. It holds nothing of any module.
//
// A handler checks the whole request before it changes anything, because a transaction cannot be
// rolled back. That includes reading the history: a handler that returns such a read's error
// may be run again. A handler that answers in a later turn may keep a copy of its Call.
struct Call {
  absl::Time now() const { return transaction.now(); }

  CallerPtr caller;
  Wire wire = Wire::kGrpc;
  const State& state;
  Transaction& transaction;
  Archive& archive;
  Scheduler& scheduler;
  const Arns& arns;
  Steps& steps;
  // While the handler runs, this is the wire's own reply, which any thread may call. It is for a
  // handler that passes its work to another thread, so that the result goes round the engine too.
  const Reply* wire_reply = nullptr;
};

}  // namespace berth
