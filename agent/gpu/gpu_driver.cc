#include "agent/gpu/gpu_driver.h"

#include <unistd.h>

namespace berth::agent {

int32_t HostMemoryMib() {
  return static_cast<int32_t>((sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) >> 20);
}

}  // namespace berth::agent
