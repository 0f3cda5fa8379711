#include "agent/runtime/docker/leftovers.h"

#include <map>
#include <optional>

#include "absl/strings/escaping.h"
#include "agent/core/inventory.h"
#include "base/waiting.h"

namespace berth::agent {
namespace {

constexpr absl::Duration kLeftoverRetryInterval = absl::Milliseconds(250);
constexpr absl::Duration kLeftoverPollInterval = absl::Seconds(2);

std::string LabelOf(const ContainerSummary& container, const std::string& name) {
  const auto found = container.labels.find(name);
  return found == container.labels.end() ? "" : found->second;
}

}  // namespace

std::string OutlineLabelValue(const TaskSpec& spec) {
  return absl::Base64Escape(OutlineOf(spec).SerializeAsString());
}

std::vector<v1::HeldTask> LeftoversAmong(const std::vector<ContainerSummary>& containers,
                                         const std::string& instance_id) {
  std::map<std::string, v1::HeldTask> by_id;
  for (const ContainerSummary& container : containers) {
    const std::string id = LabelOf(container, "berth.task");
    // Skip pause containers, which outlive a task's work and use no resources worth reserving.
    if (LabelOf(container, "berth.container").empty() || !IsValidTaskId(id) ||
        LabelOf(container, "berth.instance") == instance_id) {
      continue;
    }
    v1::HeldTask& held = by_id[id];
    std::string bytes;
    if (!absl::Base64Unescape(LabelOf(container, kOutlineLabel), &bytes) ||
        !held.ParseFromString(bytes)) {
      held.Clear();
    }
    held.set_leftover(true);
    held.mutable_status()->set_task_id(id);
    held.mutable_status()->set_phase(v1::PHASE_RUNNING);
    held.mutable_status()->set_started_at(container.created_at);
  }
  std::vector<v1::HeldTask> leftovers;
  leftovers.reserve(by_id.size());
  for (auto& [id, held] : by_id) leftovers.push_back(std::move(held));
  return leftovers;
}

void WatchLeftovers(DockerClient& engine, const std::string& instance_id,
                    const std::stop_token& stop,
                    const std::function<void(std::vector<v1::HeldTask>)>& emit) {
  std::optional<std::string> last_ids;
  do {
    const auto containers = engine.ListRunning("berth.task", stop);
    if (!containers.ok()) continue;
    std::vector<v1::HeldTask> leftovers = LeftoversAmong(*containers, instance_id);
    std::string ids;
    for (const v1::HeldTask& held : leftovers) ids += held.status().task_id() + " ";
    if (ids != last_ids) emit(std::move(leftovers));
    if (ids.empty()) return;
    last_ids = std::move(ids);
  } while (Sleep(last_ids ? kLeftoverPollInterval : kLeftoverRetryInterval, stop));
}

}  // namespace berth::agent
