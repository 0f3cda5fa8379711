#include "agent/core/runtime.h"

namespace berth::agent {

std::unique_ptr<VolumeWatch> Runtime::WatchVolumes(const v1::VolumeList& list,
                                                   const VolumeWatch::OnReport& on_report) {
  v1::VolumeReport report;
  for (const v1::HostVolume& volume : list.volumes()) {
    v1::VolumeState& state = *report.add_volumes();
    state.set_name(volume.name());
    state.set_host_path(volume.host_path());
  }
  on_report(report);
  return nullptr;
}

}  // namespace berth::agent
