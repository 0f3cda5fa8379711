#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "model/instance.h"
#include "model/reservation.h"

namespace berth {

// Returns the most that `needs` must find in one piece: all of their whole devices, or else their
// largest share. "ALL" counts as one device.
int32_t LargestPieceMilli(const std::vector<GpuNeed>& needs);

// What is free of each GPU of one instance. A device that is out of service has nothing free.
class FreeGpus {
 public:
  FreeGpus(const Instance& instance, const Usage& usage);

  // Takes what `needs` ask for, and appends it to `grants` if that is not null. Whole devices are
  // taken in order, and a share from the fullest device that has room for it. After a failure, some
  // of the needs may have been taken.
  bool Take(const std::vector<GpuNeed>& needs, std::vector<GpuGrant>* grants = nullptr);

  int32_t whole_devices() const;
  int32_t largest_share_milli() const;
  int32_t total_milli() const { return MilliOnDevicesWith(0); }
  // Returns the total that is free on the devices that each have at least `milli` free.
  int32_t MilliOnDevicesWith(int32_t milli) const;
  // Returns whether every device in service is entirely free.
  bool untouched() const { return whole_devices() == instance_.GpusInService(); }

 private:
  const Instance& instance_;
  absl::InlinedVector<int32_t, 16> free_milli_;
};

}  // namespace berth
