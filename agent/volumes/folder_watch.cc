#include "agent/volumes/folder_watch.h"

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "base/log.h"
#include "base/waiting.h"

namespace berth::agent {
namespace {

constexpr absl::Duration kVolumeCheckInterval = absl::Seconds(3);

void KeepCheckingVolumes(VolumeChecker& checker, const v1::VolumeList& list,
                         const std::stop_token& stop,
                         const std::function<void(v1::VolumeReport)>& emit) {
  std::optional<std::string> last_report;
  do {
    v1::VolumeReport report = checker.Check(list, stop);
    const std::string bytes = report.SerializeAsString();
    if (std::exchange(last_report, bytes) != bytes) emit(std::move(report));
  } while (!list.volumes().empty() && Sleep(kVolumeCheckInterval, stop));
}

class FolderWatch final : public VolumeWatch {
 public:
  FolderWatch(WorkerPool& workers, VolumeChecker& checker, const v1::VolumeList& list,
              OnReport on_report)
      : background_(workers) {
    background_.RunStreaming<v1::VolumeReport>(
        std::bind_front(KeepCheckingVolumes, std::ref(checker), list),
        [this, on_report = std::move(on_report)](const v1::VolumeReport& report) {
          LogChanges(report);
          on_report(report);
        });
  }

 private:
  void LogChanges(const v1::VolumeReport& report) {
    for (const v1::VolumeState& state : report.volumes()) {
      if (std::exchange(problems_[state.name()], state.problem()) == state.problem()) continue;
      if (state.problem().empty()) {
        Log(LogLevel::kInfo, "this host has a named volume now", {{"volume", state.name()}});
      } else {
        Log(LogLevel::kInfo, "this host lacks a named volume, and gets no task that mounts it",
            {{"volume", state.name()}, {"reason", state.problem()}});
      }
    }
  }

  std::map<std::string, std::string> problems_;  // By the volume's name.
  BackgroundWork background_;
};

}  // namespace

std::unique_ptr<VolumeWatch> WatchVolumeFolders(WorkerPool& workers, VolumeChecker& checker,
                                                const v1::VolumeList& list,
                                                VolumeWatch::OnReport on_report) {
  return std::make_unique<FolderWatch>(workers, checker, list, std::move(on_report));
}

}  // namespace berth::agent
