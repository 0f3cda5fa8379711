#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "agent/gpu/gpu_driver.h"
#include "agent/host/subprocess.h"
#include "base/spawn.h"
#include "base/status.h"
#include "base/text.h"
#include "base/waiting.h"

// The fallback for hosts where NVML cannot be loaded. It notices a lost device, but sees no Xids.
namespace berth::agent {
namespace {

constexpr absl::Duration kProbeInterval = absl::Seconds(5);

// Parses the lines that describe a device. A failed device has an error line, which is skipped.
std::vector<v1::Gpu> ParseDevices(const std::string& output) {
  std::vector<v1::Gpu> devices;
  for (const absl::string_view line : absl::StrSplit(output, '\n')) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, ", ");
    if (fields.size() != 4 || !absl::StartsWith(fields[0], "GPU-")) continue;
    const bool is_split = fields[3] == "Enabled";
    int32_t memory_mib = 0;
    if (fields[2] == "[N/A]" || fields[2] == "[Not Supported]") {
      memory_mib = HostMemoryMib();
    } else if (!absl::SimpleAtoi(fields[2], &memory_mib) && !is_split) {
      continue;
    }
    v1::Gpu& gpu = devices.emplace_back();
    gpu.set_id(Printable(fields[0]));
    gpu.set_model(Printable(fields[1]));
    gpu.set_memory_mib(memory_mib);
    if (is_split) gpu.set_obstacle(kInMigMode);
  }
  return devices;
}

std::vector<GpuReading> ParseGpuReadings(const std::string& output) {
  std::vector<GpuReading> readings;
  for (const absl::string_view line : absl::StrSplit(output, '\n')) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, ", ");
    GpuReading gpu{.id = Printable(fields[0])};
    if (fields.size() != 3 || !absl::SimpleAtoi(fields[1], &gpu.percent)) continue;
    // A device with unified memory has none of its own, and gives "[N/A]".
    if (!absl::SimpleAtoi(fields[2], &gpu.memory_mib)) gpu.memory_mib = 0;
    readings.push_back(std::move(gpu));
  }
  return readings;
}

// Queries the device with this id, or all devices if `id` is empty.
absl::StatusOr<std::vector<v1::Gpu>> Query(const std::string& program, const std::string& id,
                                           const std::stop_token& stop) {
  Command command{.arguments = {program, "--query-gpu=uuid,name,memory.total,mig.mode.current",
                                "--format=csv,noheader,nounits"}};
  if (!id.empty()) command.arguments.push_back("--id=" + id);
  ASSIGN_OR_RETURN(const CommandResult result, RunCommand(command, stop));
  std::vector<v1::Gpu> devices = ParseDevices(result.output);
  if (!id.empty()) std::erase_if(devices, [&](const v1::Gpu& gpu) { return gpu.id() != id; });
  if (!devices.empty()) return devices;
  return absl::UnknownError(absl::StripAsciiWhitespace("nvidia-smi lists no such device. " +
                                                       result.output + result.errors));
}

class NvidiaSmi final : public GpuDriver {
 public:
  NvidiaSmi(std::string program, std::vector<v1::Gpu> devices)
      : program_(std::move(program)), devices_(std::move(devices)) {}

  const std::vector<v1::Gpu>& devices() const override { return devices_; }

  std::vector<GpuReading> Measure(const std::stop_token& stop) const override {
    const absl::StatusOr<CommandResult> result =
        RunCommand({.arguments = {program_, "--query-gpu=uuid,utilization.gpu,memory.used",
                                  "--format=csv,noheader,nounits"}},
                   stop);
    return ParseGpuReadings(result.ok() ? result->output : "");
  }

  // Devices are probed one by one, because a query of all can fail as a whole when one is gone.
  absl::Status Probe(size_t device, const std::stop_token& stop) override {
    return Query(program_, devices_[device].id(), stop).status();
  }

  std::optional<Xid> AwaitXid(const std::stop_token& stop) override {
    Sleep(kProbeInterval, stop);
    return std::nullopt;
  }

 private:
  const std::string program_;
  const std::vector<v1::Gpu> devices_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GpuDriver>> OpenNvidiaSmi(const std::stop_token& stop) {
  const std::optional<std::string> program = FindProgram("nvidia-smi");
  if (!program) return absl::NotFoundError("nvidia-smi");
  ASSIGN_OR_RETURN(std::vector<v1::Gpu> devices, Query(*program, "", stop));
  return std::make_unique<NvidiaSmi>(*program, std::move(devices));
}

}  // namespace berth::agent
