#pragma once

#include "tests/sim/client.h"
#include "tests/sim/cloud.h"
#include "tests/sim/host.h"
#include "tests/sim/server.h"
#include "tests/sim/workload.h"

namespace berth::sim {

// All the parts of one simulated cluster.
struct Cast {
  explicit Cast(const Options& options) : stage(options) {}

  Stage stage;
  Server server{stage, Workload::Config(stage.dice)};
  Fleet fleet{stage, server};
  Cloud cloud{stage, server, fleet};
  Client client{stage, server};
  Workload workload{stage, server, client, fleet};
};

// Injects one of the seed's faults. Faults in messages and calls are injected where those are sent.
void Disturb(Cast& cast);

}  // namespace berth::sim
