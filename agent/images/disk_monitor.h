#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "agent/images/pull.h"
#include "agent/options.h"

namespace berth::agent {

struct DiskUpdate {
  std::string shortage;  // As ShortageOn gives it.
  bool remove_stopped_tasks = false;
};

// Removes old images and watches the disk, until `stop` is requested. The first update comes as
// soon as Docker has answered. After that, a disk that runs low is cleaned before a shortage is
// reported.
void MonitorDisk(const HostOptions& options, ImageServices& images, const std::stop_token& stop,
                 const std::function<void(DiskUpdate)>& emit);

}  // namespace berth::agent
