#include "agent/images/disk_monitor.h"

#include <algorithm>
#include <vector>

#include "agent/host/disk_space.h"
#include "agent/images/cleanup.h"
#include "agent/images/engine_folders.h"
#include "base/log.h"
#include "base/waiting.h"

namespace berth::agent {
namespace {

constexpr absl::Duration kDiskPollInterval = absl::Seconds(1);
constexpr absl::Duration kCleanupInterval = absl::Minutes(1);
constexpr absl::Duration kCleanupIntervalWhenShort = absl::Seconds(3);
// A continuing shortage is updated only this often, because each update is a write on the server.
constexpr absl::Duration kShortageReportInterval = absl::Minutes(1);

// Elapsed time is counted in polls, so that setting the clock back delays nothing.
class DiskMonitor {
 public:
  DiskMonitor(const HostOptions& options, ImageServices& images, const std::stop_token& stop,
              const std::function<void(DiskUpdate)>& emit)
      : options_(options), images_(images), stop_(stop), emit_(emit) {}

  void Run() {
    RetryWhileUnavailable(stop_, [this] { return FindEngineFolders(); }).IgnoreError();
    ReportShortage(Shortage());
    for (; Sleep(kDiskPollInterval, stop_);
         since_cleanup_ += kDiskPollInterval, since_report_ += kDiskPollInterval) {
      const bool is_low = !EngineShortage(is_short()).empty();
      const absl::Duration interval =
          is_low ? (is_short() ? kCleanupIntervalWhenShort : absl::ZeroDuration())
                 : std::min(kCleanupInterval, images_.options.keep_unused);
      if (since_cleanup_ >= interval) CleanUp(is_low);
      const std::string shortage = Shortage();
      if (shortage.empty() == is_short() ||
          (shortage != shortage_ && since_report_ >= kShortageReportInterval)) {
        ReportShortage(shortage);
      }
    }
  }

 private:
  bool is_short() const { return !shortage_.empty(); }

  absl::Status FindEngineFolders() {
    const absl::StatusOr<DockerInfo> engine = images_.engine.Describe(stop_);
    if (!engine.ok()) return engine.status();
    std::vector<std::string> folders = EngineFolders(*engine);
    if (folders == engine_folders_) return absl::OkStatus();
    engine_folders_ = std::move(folders);
    if (const absl::Status seen = MeasureDisk(engine->data_folder).status(); !seen.ok()) {
      Log(LogLevel::kWarning, "the engine's disk is not watched", {{"error", seen.message()}});
    }
    return absl::OkStatus();
  }

  static std::string ShortageIn(const std::string& folder, int64_t needed_mib, bool recovering) {
    const absl::StatusOr<DiskSpace> disk = MeasureDisk(folder);
    return disk.ok() ? ShortageOn(*disk, needed_mib, recovering) : "";
  }

  std::string EngineShortage(bool recovering) const {
    for (const std::string& folder : engine_folders_) {
      std::string shortage = ShortageIn(folder, options_.min_free_disk_mib, recovering);
      if (!shortage.empty()) return shortage;
    }
    return "";
  }

  std::string Shortage() const {
    const std::string shortage = EngineShortage(is_short());
    if (!shortage.empty()) return shortage;
    return ShortageIn(options_.state_dir, StateFolderNeedMib(options_.min_free_disk_mib),
                      is_short());
  }

  // Images are removed first, because they can be pulled again and a stopped task's output cannot.
  void CleanUp(bool is_low) {
    since_cleanup_ = absl::ZeroDuration();
    // The engine may have been restarted with another folder.
    if (!FindEngineFolders().ok()) return;
    const absl::Status result = RemoveUnusedImages(
        images_, [&] { return is_low && !EngineShortage(/*recovering=*/true).empty(); }, stop_);
    if (!result.ok() && result != last_failure_ && !stop_.stop_requested()) {
      Log(LogLevel::kWarning, "could not clean up all images", {{"error", result.message()}});
    }
    last_failure_ = result;
    if (is_low && !EngineShortage(is_short()).empty()) {
      emit_({.shortage = shortage_, .remove_stopped_tasks = true});
    }
  }

  void ReportShortage(const std::string& shortage) {
    if (shortage.empty() == is_short()) {
      if (is_short()) {
        Log(LogLevel::kInfo, "the disk has room again, so this host takes work");
      } else {
        Log(LogLevel::kWarning, "this host is short of disk, and takes no new work",
            {{"reason", shortage}});
      }
    }
    shortage_ = shortage;
    since_report_ = absl::ZeroDuration();
    emit_({.shortage = shortage_});
  }

  const HostOptions& options_;
  ImageServices& images_;
  const std::stop_token& stop_;
  const std::function<void(DiskUpdate)>& emit_;
  std::vector<std::string> engine_folders_;
  std::string shortage_;  // The shortage that was last reported.
  absl::Duration since_cleanup_ = absl::InfiniteDuration();
  absl::Duration since_report_;
  absl::Status last_failure_;
};

}  // namespace

void MonitorDisk(const HostOptions& options, ImageServices& images, const std::stop_token& stop,
                 const std::function<void(DiskUpdate)>& emit) {
  DiskMonitor(options, images, stop, emit).Run();
}

}  // namespace berth::agent
