#include "agent/gpu/gpu_watch.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/text.h"

namespace berth::agent {
namespace {

constexpr int kMissesUntilLost = 2;
constexpr size_t kMaxFaultBytes = 300;

struct HardwareXid {
  uint64_t code;
  const char* meaning;
};

// The Xids after which a device needs a reset or a repair. A program can cause any other, such as
// 13 or 31, and a program must not be able to take a device out of service.
constexpr HardwareXid kHardwareXids[] = {
    {46, "the GPU stopped processing"},
    {48, "double-bit ECC error"},
    {62, "an internal micro-controller halted"},
    {64, "failed memory could not be retired or remapped"},
    {74, "NVLink error"},
    {79, "the GPU has fallen off the bus"},
    {95, "uncontained memory error"},
    {110, "security fault"},
    {119, "the GPU's system processor timed out"},
    {120, "error in the GPU's system processor"},
    {136, "NVLink training failed"},
    {140, "unrecovered ECC error"},
    {143, "the GPU failed to initialise"},
    {150, "error in NVLink's management engine"},
    {151, "key rotation failed"},
    {155, "an NVLink went down"},
    {156, "a part of the GPU was retired"},
    {158, "fatal timeout"},
};

// Returns why the Xid takes its device out of service, or an empty string. Whether one of NVLink
// 5's (144 to 149) does depends on a status that the event lacks, and 154 only says that the
// driver's advice has changed. So after any Xid that is not listed, the driver is asked.
std::string FaultAfter(GpuDriver& driver, const Xid& xid) {
  const auto* known = std::ranges::find(kHardwareXids, xid.code, &HardwareXid::code);
  if (known != std::end(kHardwareXids)) return absl::StrCat("Xid ", xid.code, ": ", known->meaning);
  const std::string needed = driver.NeededRecovery(xid.device);
  return needed.empty()
             ? ""
             : absl::StrCat("Xid ", xid.code, ": the driver says that the GPU needs ", needed);
}

}  // namespace

absl::StatusOr<std::unique_ptr<GpuDriver>> OpenGpuDriver(const std::stop_token& stop) {
  absl::StatusOr<std::unique_ptr<GpuDriver>> nvml = OpenNvml();
  if (nvml.ok()) return nvml;
  absl::StatusOr<std::unique_ptr<GpuDriver>> smi = OpenNvidiaSmi(stop);
  if (smi.ok() || absl::IsNotFound(nvml.status())) return smi;
  return nvml;
}

std::unique_ptr<GpuDriver> FindGpuDriver(const std::stop_token& stop) {
  absl::StatusOr<std::unique_ptr<GpuDriver>> driver = OpenGpuDriver(stop);
  if (driver.ok()) return *std::move(driver);
  if (!absl::IsNotFound(driver.status())) {
    Log(LogLevel::kWarning, "NVIDIA's driver does not answer, so this host offers no GPUs",
        {{"error", driver.status().message()}});
  }
  return nullptr;
}

void WatchGpus(GpuDriver& driver, const std::stop_token& stop,
               const std::function<void(v1::GpuFault)>& on_fault) {
  std::vector<int> misses(driver.devices().size());
  const auto report = [&](size_t device, const std::string& reason) {
    // A device that goes silent after an Xid has not failed a second time.
    misses[device] = kMissesUntilLost;
    v1::GpuFault fault;
    fault.set_gpu_id(driver.devices()[device].id());
    fault.set_reason(Excerpt(reason, kMaxFaultBytes));
    on_fault(std::move(fault));
  };
  while (!stop.stop_requested()) {
    if (const std::optional<Xid> xid = driver.AwaitXid(stop)) {
      Log(LogLevel::kWarning, "NVIDIA's driver has raised an Xid",
          {{"gpu", driver.devices()[xid->device].id()}, {"xid", xid->code}});
      if (const std::string fault = FaultAfter(driver, *xid); !fault.empty())
        report(xid->device, fault);
    }
    for (size_t device = 0; device < misses.size(); ++device) {
      if (!driver.devices()[device].obstacle().empty()) continue;

      const absl::Status answer = driver.Probe(device, stop);
      if (stop.stop_requested()) return;
      if (answer.ok()) {
        misses[device] = 0;
      } else if (misses[device] < kMissesUntilLost && ++misses[device] == kMissesUntilLost) {
        report(device, absl::StrCat("the device has vanished: ", answer.message()));
      }
    }
  }
}

}  // namespace berth::agent
