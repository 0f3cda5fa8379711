#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

// Counts the faults and states that runs have reached, since a simulator proves nothing about what
// it never reaches.
namespace berth::sim {

enum class Fault {
  kServerCrash,
  kServerFreeze,
  kDiskStall,
  kClockForward,
  kClockWrong,
  kClockBack,
  kRestore,
  kRestoreWithHold,
  kFolderPutBack,
  kRequestLost,
  kReplyLost,
  kMessageDelayed,
  kMessageRepeated,
  kLinkCut,
  kPartition,
  kAgentRestart,
  kReboot,
  kHostRebuilt,
  kAgentWiped,
  kAgentCloned,
  kHostLost,
  kStartsFail,
  kEngineHangs,
  kHostClockStep,
  kContainerCrash,
  kContainerUnhealthy,
  kContainerMute,
  kGpuFault,
  kInterruption,
  kDriverFails,
  kDriverFailsAfterActing,
  kDriverHangs,
  kDriverPretends,
  kShortListing,
  kStaleListing,
  kMachineNeverBoots,
  kGroupEndsMachine,
  // The faults from here on need several servers.
  kLeaderDeposed,
  kFollowerCrash,
  kFollowerRebuilt,
  kEtcdOutage,
  kEtcdCallLost,
  kEtcdAnswerLost,
  kEtcdCallLate,
  kEtcdCallRepeated,
};

enum class CoveragePoint {
  kAudit,
  kCommit,
  kWritesDiscarded,
  kStartedAheadOfClock,
  kCallRetried,
  kTokenAnsweredTwice,
  kContainerStarted,
  kWaitExplained,
  kRoomReserved,
  kReservedRoomRestored,
  kInstanceLost,
  kLostTaskReplaced,
  kStoppedAtMinimumHealth,
  kRolledBack,
  kDaemonStartedInTurn,
  kDaemonStoppedInTurn,
  kMovedForDaemon,
  kDrainCompleted,
  kDrainForced,
  kDrainAbandoned,
  kMachineTerminated,
  kMachineAdopted,
  kMachineConsolidated,
  kLaunchFailed,
  kMachineVanished,
  kJobRetried,
  kGangPlaced,
  kLateHello,
  kTakeover,
  kCopyNoticed,
  kAgentDisowned,
  kJobTokenAnsweredTwice,
  kRolledBackByUser,
  kDeploymentStopped,
  kStoppedForNotAnswering,
  kEndpointChecked,
  kMuteTaskWithdrawn,
  kSilentHostWithdrawn,
  kSetAside,
  kBackInService,
  kEngineProblem,
  kAttemptUncounted,
  kRanBesideBrokenHost,
  kRunAfterFailure,
  kRunAfterGivingUp,
  kRunAfterRelease,
  kForgottenTaskBooked,
  kForgottenWorkFound,
  kWorkHeld,
  kOldCopyNoticed,
  kLeaderChanged,
  kTwoLeaders,
  kDeposedLeaderAsked,
  kDeposedLeaderWrote,
  kWriteGivenUp,
  kCommittedUnknowingly,
  kLogTrimmed,
  kLogFull,
  kCheckpointCopied,
  kReplicaCompared,
  kLostWorkTerminated,
  kStrayLeft,
  kCopyTookOver,
  kRunAgainUnseen,
  kUnseenWorkTerminated,
  kStartAwaitsEngine,

  kConverged,
};

inline constexpr size_t kFaults = static_cast<size_t>(Fault::kEtcdCallRepeated) + 1;
inline constexpr size_t kCoveragePoints = static_cast<size_t>(CoveragePoint::kConverged) + 1;

absl::string_view NameOfFault(Fault fault);

class Coverage {
 public:
  struct Row {
    bool operator==(const Row&) const = default;

    absl::string_view name;
    int64_t times = 0;
    int64_t seeds = 0;
  };

  Coverage();

  void Count(Fault fault) { Count(rows_[static_cast<size_t>(fault)]); }
  void Count(CoveragePoint point) { Count(rows_[kFaults + static_cast<size_t>(point)]); }

  // Adds the counts of other seeds.
  void Add(const Coverage& other);

  // Returns a row for each fault, followed by a row for each coverage point.
  const std::array<Row, kFaults + kCoveragePoints>& rows() const { return rows_; }
  // Returns the counts as Markdown tables.
  std::string Tables() const;

 private:
  static void Count(Row& row) {
    ++row.times;
    row.seeds = 1;
  }

  std::array<Row, kFaults + kCoveragePoints> rows_;
};

}  // namespace berth::sim
