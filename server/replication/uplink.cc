#include "server/replication/uplink.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"

namespace berth {
namespace {

// A healthy leader accepts a stream within this time.
constexpr auto kWaitForAcceptance = std::chrono::milliseconds(20);

}  // namespace

absl::Status Uplink::Keep(const PeerCall& leader) {
  if (relay_ != nullptr && relay_->open()) return absl::OkStatus();
  if (relay_ != nullptr && !relay_->ended())
    return absl::UnavailableError(absl::StrCat("the server at ", leader_, " is stepping down"));
  if (!dialling_.valid()) {
    Close();
    if (std::exchange(leader_, leader.address) != leader.address || last_failure_.ok()) {
      last_failure_ =
          absl::UnavailableError(absl::StrCat("the server at ", leader_, " has yet to answer"));
    }
    dialling_ = std::async(std::launch::async, &Relay::Open, leader, patience_, cut_.get_token());
    dialling_.wait_for(kWaitForAcceptance);
  }
  if (dialling_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return last_failure_;
  absl::StatusOr<std::shared_ptr<Relay>> opened = dialling_.get();
  last_failure_ = opened.status();
  if (!opened.ok()) return last_failure_;
  relay_ = *std::move(opened);
  Log(LogLevel::kInfo, "following", {{"leader", leader_}});
  switchboard_.Connect(relay_);
  return absl::OkStatus();
}

void Uplink::CloseUnlessTo(const std::string& leader) {
  if (leader != leader_) Close();
}

void Uplink::Finish() {
  if (relay_ != nullptr) relay_->AwaitAnswers(patience_);
  Close();
}

void Uplink::Close() {
  if (relay_ == nullptr && !dialling_.valid()) return;
  std::exchange(cut_, std::stop_source()).request_stop();
  dialling_ = {};
  if (relay_ != nullptr) std::exchange(relay_, nullptr)->Close();
}

}  // namespace berth
