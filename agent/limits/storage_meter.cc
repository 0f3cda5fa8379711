#include "agent/limits/storage_meter.h"

#include "agent/host/folder_size.h"

namespace berth::agent {

int64_t StorageMeter::BytesUsedBy(const TaskStorage& task) {
  int64_t bytes = 0;
  std::map<std::string, std::string> volumes;
  for (const std::string& name : task.containers) {
    ContainerStorage container = engine_.LocateStorage(name, stop_).value_or(ContainerStorage());
    const std::optional<int64_t> layer = FolderSize(container.layer_folder, stop_);
    bytes += layer ? *layer : engine_.MeasureLayer(name, stop_).value_or(0);
    volumes.merge(container.volume_folders);
  }
  for (const auto& [name, folder] : volumes) {
    if (!task.other_volumes.contains(name)) bytes += BytesInVolume(name, folder);
  }
  for (const std::string& folder : task.folders) bytes += FolderSize(folder, stop_).value_or(0);
  return bytes;
}

// The engine can only measure all of the host's volumes at once. So it is asked only if the agent
// cannot read the folder, as when the agent is not root or runs in a container.
int64_t StorageMeter::BytesInVolume(const std::string& name, const std::string& folder) {
  if (const std::optional<int64_t> bytes = FolderSize(folder, stop_)) return *bytes;
  if (!sizes_from_engine_) {
    sizes_from_engine_ = engine_.MeasureVolumes(stop_).value_or(std::map<std::string, int64_t>());
  }
  return (*sizes_from_engine_)[name];
}

}  // namespace berth::agent
