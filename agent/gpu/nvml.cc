#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "agent/gpu/gpu_driver.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "base/waiting.h"

// NVIDIA's management library comes with the driver, so it is loaded at run time, and the little of
// its interface that is needed is declared here.
namespace berth::agent {
namespace {

constexpr char kLibrary[] = "libnvidia-ml.so.1";
constexpr int kSuccess = 0;
constexpr int kNotSupported = 3;
constexpr unsigned kRecoveryActionField = 230;
constexpr int kTimeout = 10;
constexpr unsigned long long kXidEvents = 8;
constexpr unsigned kMaxTextBytes = 96;
constexpr unsigned kWaitMillis = 1000;

using Handle = void*;

struct Memory {
  unsigned long long total_bytes = 0;
  unsigned long long free_bytes = 0;
  unsigned long long used_bytes = 0;
};

struct Utilization {
  unsigned gpu_percent = 0;
  unsigned memory_percent = 0;
};

struct Event {
  Handle device = nullptr;
  unsigned long long type = 0;
  unsigned long long data = 0;
  unsigned gpu_instance = 0;
  unsigned compute_instance = 0;
};

struct FieldValue {
  unsigned field = 0;
  unsigned scope = 0;
  long long time = 0;
  long long latency = 0;
  int type = 0;
  int result = -1;
  unsigned long long value = 0;
};

class Nvml final : public GpuDriver {
 public:
  // The library stays loaded, since it has threads of its own.
  explicit Nvml(void* library) : library_(library) {}
  ~Nvml() override {
    if (events_ != nullptr) Call("nvmlEventSetFree", events_).IgnoreError();
    Call("nvmlShutdown").IgnoreError();
  }

  absl::Status Open() {
    unsigned count = 0;
    RETURN_IF_ERROR(Call("nvmlInit_v2"));
    RETURN_IF_ERROR(Call("nvmlDeviceGetCount_v2", &count));
    for (unsigned index = 0; index < count; ++index) {
      if (const absl::Status added = AddDevice(index); !added.ok()) {
        Log(LogLevel::kError, "leaving out a GPU that does not answer",
            {{"index", index}, {"error", added.message()}});
      }
    }
    absl::Status watching = Call("nvmlEventSetCreate", &events_);
    for (Handle handle : handles_) {
      if (events_ == nullptr) break;
      watching.Update(Call("nvmlDeviceRegisterEvents", handle, kXidEvents, events_));
    }
    if (!watching.ok()) {
      Log(LogLevel::kWarning, "Xid errors will go unnoticed", {{"error", watching.message()}});
    }
    return absl::OkStatus();
  }

  const std::vector<v1::Gpu>& devices() const override { return devices_; }

  absl::Status Probe(size_t device, const std::stop_token&) override {
    return MemoryMibOf(handles_[device]).status();
  }

  std::vector<GpuNode> nodes() const override {
    std::vector<GpuNode> nodes{
        {"", "/dev/nvidiactl"}, {"", "/dev/nvidia-uvm"}, {"", "/dev/nvidia-uvm-tools"}};
    for (size_t device = 0; device < handles_.size(); ++device) {
      if (unsigned minor = 0; Call("nvmlDeviceGetMinorNumber", handles_[device], &minor).ok())
        nodes.push_back({devices_[device].id(), absl::StrCat("/dev/nvidia", minor)});
    }
    return nodes;
  }

  std::vector<GpuReading> Measure(const std::stop_token&) const override {
    std::vector<GpuReading> readings;
    for (size_t device = 0; device < handles_.size(); ++device) {
      Utilization busy;
      if (!Call("nvmlDeviceGetUtilizationRates", handles_[device], &busy).ok()) continue;
      // A device with unified memory has none of its own, so none is in use.
      Memory memory;
      Call("nvmlDeviceGetMemoryInfo", handles_[device], &memory).IgnoreError();
      readings.push_back({.id = devices_[device].id(),
                          .percent = static_cast<int32_t>(busy.gpu_percent),
                          .memory_mib = static_cast<int32_t>(memory.used_bytes >> 20)});
    }
    return readings;
  }

  std::string NeededRecovery(size_t device) override {
    constexpr std::array kActions{"", "a reset", "a reboot of its host",
                                  "its peer-to-peer traffic to be drained",
                                  "to be drained and reset"};
    FieldValue action{.field = kRecoveryActionField};
    if (!Call("nvmlDeviceGetFieldValues", handles_[device], 1, &action).ok() ||
        action.result != kSuccess)
      return "";
    const auto number = static_cast<unsigned>(action.value);
    return number < kActions.size() ? kActions[number] : absl::StrCat("recovery action ", number);
  }

  std::optional<Xid> AwaitXid(const std::stop_token& stop) override {
    Event event;
    const auto wait = Find<int, Handle, Event*, unsigned>("nvmlEventSetWait_v2");
    const int result =
        wait != nullptr && events_ != nullptr ? wait(events_, &event, kWaitMillis) : -1;
    // With a device gone the wait can fail at once, every time.
    if (result != kSuccess && result != kTimeout) Sleep(absl::Milliseconds(kWaitMillis), stop);
    const auto found = std::ranges::find(handles_, event.device);
    if (result != kSuccess || event.type != kXidEvents || found == handles_.end()) {
      return std::nullopt;
    }
    return Xid{.device = static_cast<size_t>(found - handles_.begin()), .code = event.data};
  }

 private:
  template <typename Result, typename... Arguments>
  auto Find(const char* name) const -> Result (*)(Arguments...) {
    return reinterpret_cast<Result (*)(Arguments...)>(dlsym(library_, name));
  }

  // The arguments must have exactly the types of the function's parameters.
  template <typename... Arguments>
  absl::Status Call(const char* name, Arguments... arguments) const {
    const auto function = Find<int, Arguments...>(name);
    const auto explain = Find<const char*, int>("nvmlErrorString");
    if (function == nullptr || explain == nullptr) {
      return absl::UnimplementedError(absl::StrCat(kLibrary, " has no ", name));
    }
    const int result = function(arguments...);
    if (result == kSuccess) return absl::OkStatus();
    return {result == kNotSupported ? absl::StatusCode::kUnimplemented : absl::StatusCode::kUnknown,
            absl::StrCat(name, ": ", explain(result))};
  }

  absl::StatusOr<int32_t> MemoryMibOf(Handle handle) const {
    Memory memory;
    const absl::Status read = Call("nvmlDeviceGetMemoryInfo", handle, &memory);
    if (absl::IsUnimplemented(read)) return HostMemoryMib();
    RETURN_IF_ERROR(read);
    return static_cast<int32_t>(memory.total_bytes >> 20);
  }

  bool IsInMigMode(Handle handle) const {
    unsigned now = 0;
    unsigned after_reset = 0;
    return Call("nvmlDeviceGetMigMode", handle, &now, &after_reset).ok() && now != 0;
  }

  absl::Status AddDevice(unsigned index) {
    Handle handle = nullptr;
    char id[kMaxTextBytes + 1] = {};
    char model[kMaxTextBytes + 1] = {};
    RETURN_IF_ERROR(Call("nvmlDeviceGetHandleByIndex_v2", index, &handle));
    RETURN_IF_ERROR(Call("nvmlDeviceGetUUID", handle, id, kMaxTextBytes));
    RETURN_IF_ERROR(Call("nvmlDeviceGetName", handle, model, kMaxTextBytes));
    const bool is_split = IsInMigMode(handle);
    // Only root may ask for the memory of a device in MIG mode.
    ASSIGN_OR_RETURN(const int32_t memory_mib, is_split ? 0 : MemoryMibOf(handle));
    handles_.push_back(handle);
    v1::Gpu& gpu = devices_.emplace_back();
    gpu.set_id(Printable(id));
    gpu.set_model(Printable(model));
    gpu.set_memory_mib(memory_mib);
    if (is_split) gpu.set_obstacle(kInMigMode);
    return absl::OkStatus();
  }

  void* const library_;
  Handle events_ = nullptr;
  std::vector<Handle> handles_;
  std::vector<v1::Gpu> devices_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GpuDriver>> OpenNvml() {
  void* library = dlopen(kLibrary, RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return absl::NotFoundError(kLibrary);
  auto nvml = std::make_unique<Nvml>(library);
  RETURN_IF_ERROR(nvml->Open());
  return nvml;
}

}  // namespace berth::agent
