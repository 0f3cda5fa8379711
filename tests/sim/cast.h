#pragma once

#include "tests/sim/client.h"
#include "tests/sim/cloud.h"
#include "tests/sim/host.h"
#include "tests/sim/server.h"
#include "tests/sim/workload.h"

namespace berth::sim {

// Everything that takes part in a run.
struct Cast {
  explicit Cast(const Options& options) : stage(options) {}

  Stage stage;
  Server server{stage, Workload::Config(stage.dice)};
  Fleet fleet{stage, server};
  Cloud cloud{stage, server, fleet};
  Client client{stage, server};
  Workload workload{stage, server, client, fleet};
};

// Lets one of the seed's faults strike, of those that do not wait for a message or a call.
void Disturb(Cast& cast);

}  // namespace berth::sim
