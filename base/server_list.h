#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/channel.h"

// The servers that a client is given, any of which can take its calls.
namespace berth {

// How the message of an UNAVAILABLE begins if the request was passed to no leader, and so did
// nothing.
inline constexpr absl::string_view kNoLeaderRefusal = "this server has no leader";

// One HOST:PORT, or several with commas between them; each is returned once, in the order given.
// Otherwise INVALID_ARGUMENT, naming `field`.
absl::StatusOr<std::vector<std::string>> ParseServerList(absl::string_view field,
                                                         absl::string_view text);

// Which server to dial: the same until it fails, and then the next. For one thread.
class ServerRing {
 public:
  // `servers` is not empty. `first` may be any number.
  explicit ServerRing(std::vector<std::string> servers, size_t first = 0);

  const std::vector<std::string>& servers() const { return servers_; }
  const std::string& current() const { return servers_[index_]; }
  bool has_several() const { return servers_.size() > 1; }

  // The current server has failed, or has answered.
  void MoveOn();
  void NoteAnswer() { failures_ = 0; }
  // Whether the next server has yet to fail since the last answer.
  bool has_untried() const { return failures_ + 1 < servers_.size(); }

  // How long the current server may take to accept a connection. It is short while another might do
  // better, and grows when all have failed, in case all are slow. Nothing for a lone server.
  std::optional<absl::Duration> handshake_patience() const;
  // A channel to the current server, whose calls fail unsent once that patience has run out.
  std::shared_ptr<grpc::Channel> Open(const ChannelSecurity& security,
                                      grpc::ChannelArguments& arguments) const;

 private:
  std::vector<std::string> servers_;
  size_t index_;
  size_t failures_ = 0;  // In a row.
};

}  // namespace berth
