#include "model/restore.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace berth {

bool WasPlacedBeforeRestore(const State& state, const Task& task) {
  return task.placement && absl::ToUnixMicros(task.placed_at) <= state.meta().restore().backup_at();
}

std::string SchedulingPauseReason(const State& state) {
  if (!state.scheduling_paused()) return "";
  if (state.meta().restore().manual()) {
    return "The store was restored with --hold, so nothing is scheduled until `berth store "
           "resume`.";
  }
  int64_t awaited = 0;
  for (const auto& [name, cluster] : state.clusters()) {
    awaited += cluster->totals.unaccounted_instances;
  }
  if (awaited == 0) return "The store was just restored, and scheduling resumes in a few seconds.";
  return absl::StrCat("The store was just restored, and nothing is scheduled until every host has ",
                      "said what it runs or is lost. It awaits ", Counted(awaited, "instance"),
                      "; `berth store resume` goes on without them.");
}

}  // namespace berth
