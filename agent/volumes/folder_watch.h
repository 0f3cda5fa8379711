#pragma once

#include <memory>

#include "agent/core/runtime.h"
#include "agent/host/worker_pool.h"
#include "agent/volumes/volume_checker.h"

namespace berth::agent {

// Does what Runtime::WatchVolumes promises, by checking the folders every few seconds. `checker`
// must outlive the workers.
std::unique_ptr<VolumeWatch> WatchVolumeFolders(WorkerPool& workers, VolumeChecker& checker,
                                                const v1::VolumeList& list,
                                                VolumeWatch::OnReport on_report);

}  // namespace berth::agent
