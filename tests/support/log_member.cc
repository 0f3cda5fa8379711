#include "tests/support/log_member.h"

#include "absl/strings/str_cat.h"
#include "base/check.h"
#include "base/status.h"

namespace berth {

LogMember::LogMember(const EtcdLog& log, std::string name) : log_(log), name_(std::move(name)) {
  Restart();
}

void LogMember::Restart() {
  leadership_ = nullptr;
  lease_ = 0;
  presence_.set_token_digest(absl::StrCat("run ", ++runs_));
  disk_.Reopen();
  BERTH_CHECK(replica_.emplace(disk_, log_, name_).Load().ok());
}

void LogMember::Replace(const MemoryDisk& checkpoint) {
  BERTH_CHECK(leadership_ == nullptr);
  disk_ = checkpoint;
  disk_.Reopen();
  BERTH_CHECK(replica_->Load().ok());
}

absl::Status LogMember::Join(uint64_t id) {
  if (lease_ == 0) {
    ASSIGN_OR_RETURN(lease_, log_.etcd().Grant(absl::Seconds(3)));
    announced_ = false;
  }
  ASSIGN_OR_RETURN(log_state_, log_.ReadState());
  if (announced_ && log_state_.present.contains(name_) && log_state_.identity)
    return absl::OkStatus();
  ASSIGN_OR_RETURN(announced_, log_.Announce(name_, presence_, lease_));
  if (!announced_) return absl::UnavailableError("an earlier run still has the address");
  if (!log_state_.identity) RETURN_IF_ERROR(replica_->Bootstrap(id, "key check"));
  ASSIGN_OR_RETURN(log_state_, log_.ReadState());
  return absl::OkStatus();
}

absl::StatusOr<Replica::Progress> LogMember::Step(uint64_t id) {
  RETURN_IF_ERROR(Join(id));
  Replica::Progress progress = Replica::kCaughtUp;
  if (leadership_ == nullptr) {
    ASSIGN_OR_RETURN(progress, replica_->Follow(log_state_));
  }
  const auto reported = log_state_.synced.find(name_);
  if (reported == log_state_.synced.end() || reported->second.offset() != position().offset())
    RETURN_IF_ERROR(log_.Report(name_, presence_, position()));
  return progress;
}

absl::StatusOr<bool> LogMember::Campaign(FencedStore::Options options) {
  ASSIGN_OR_RETURN(const std::optional<Fence> fence, log_.Campaign(name_, lease_, position()));
  if (fence) leadership_ = std::make_unique<FencedStore>(*replica_, *fence, log_state_, options);
  return fence.has_value();
}

void LogMember::Resign() {
  leadership_ = nullptr;
  if (lease_ != 0) log_.etcd().Revoke(std::exchange(lease_, 0)).IgnoreError();
}

std::map<std::string, std::string> LogMember::Records() const {
  const std::map<std::string, std::string>& rows = disk_.contents().rows();
  return {rows.lower_bound("A"), rows.end()};
}

}  // namespace berth
