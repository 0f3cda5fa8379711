#include <cstdlib>

#include "absl/synchronization/mutex.h"
#include "cli/commands/commands.h"
#include "cli/framework/dispatch.h"

int main(int argc, char** argv) {
  // Debian builds Abseil with this debugging aid on, and gRPC then pays for it at every lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // gRPC's own resolver ignores the host's name service settings, and waits for a silent name
  // server even when /etc/hosts has the name.
  setenv("GRPC_DNS_RESOLVER", "native", /*overwrite=*/0);
  return berth::cli::Dispatch(berth::cli::RootCommand(), {argv + 1, argv + argc});
}
