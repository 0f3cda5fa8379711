#include "server/ha/leader_connection.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"

namespace berth {
namespace {

// A healthy leader accepts a stream within this time.
constexpr auto kWaitForAcceptance = std::chrono::milliseconds(20);

}  // namespace

absl::Status LeaderConnection::EnsureConnected(const PeerDialInfo& leader) {
  if (forwarder_ != nullptr && forwarder_->open()) return absl::OkStatus();
  if (forwarder_ != nullptr && !forwarder_->ended())
    return absl::UnavailableError(absl::StrCat("the server at ", leader_, " is stepping down"));
  if (!dialling_.valid()) {
    Close();
    if (std::exchange(leader_, leader.address) != leader.address || last_failure_.ok()) {
      last_failure_ =
          absl::UnavailableError(absl::StrCat("the server at ", leader_, " has yet to answer"));
    }
    dialling_ =
        std::async(std::launch::async, &Forwarder::Open, leader, timeout_, cut_.get_token());
    dialling_.wait_for(kWaitForAcceptance);
  }
  if (dialling_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return last_failure_;
  absl::StatusOr<std::shared_ptr<Forwarder>> opened = dialling_.get();
  last_failure_ = opened.status();
  if (!opened.ok()) return last_failure_;
  forwarder_ = *std::move(opened);
  Log(LogLevel::kInfo, "following", {{"leader", leader_}});
  router_.Connect(forwarder_);
  return absl::OkStatus();
}

void LeaderConnection::CloseUnlessTo(const std::string& leader) {
  if (leader != leader_) Close();
}

void LeaderConnection::Finish() {
  if (forwarder_ != nullptr) forwarder_->AwaitAnswers(timeout_);
  Close();
}

void LeaderConnection::Close() {
  if (forwarder_ == nullptr && !dialling_.valid()) return;
  std::exchange(cut_, std::stop_source()).request_stop();
  dialling_ = {};
  if (forwarder_ != nullptr) std::exchange(forwarder_, nullptr)->Close();
}

}  // namespace berth
