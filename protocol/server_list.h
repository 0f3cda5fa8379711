#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "protocol/channel.h"

// A client is given a list of servers, any of which can take its calls.
namespace berth {

// Parses one HOST:PORT or a comma-separated list, and returns the addresses in order without
// repeats. An error is INVALID_ARGUMENT and names `field`.
absl::StatusOr<std::vector<std::string>> ParseServerList(absl::string_view field,
                                                         absl::string_view text);

// Chooses the server to dial: it stays with one until that fails, and then moves to the next. Only
// one thread may use it.
class ServerRing {
 public:
  // `servers` must not be empty. `first` is taken modulo their number.
  explicit ServerRing(std::vector<std::string> servers, size_t first = 0);

  const std::vector<std::string>& servers() const { return servers_; }
  const std::string& current() const { return servers_[index_]; }
  bool has_several() const { return servers_.size() > 1; }

  // Call Advance when the current server has failed, and RecordSuccess when it has answered.
  void Advance();
  void RecordSuccess() { failures_ = 0; }
  // Whether the next server is one that has not failed since the last success.
  bool has_untried() const { return failures_ + 1 < servers_.size(); }

  // Returns how long the current server may take to accept a connection, or nothing if there is
  // only one server. The timeout starts short, and grows each time that all servers have failed, in
  // case they are all just slow.
  std::optional<absl::Duration> handshake_timeout() const;
  // Opens a channel to the current server. Its calls fail, unsent, after handshake_timeout().
  std::shared_ptr<grpc::Channel> Open(const ChannelSecurity& security,
                                      grpc::ChannelArguments& arguments) const;

 private:
  std::vector<std::string> servers_;
  size_t index_;
  size_t failures_ = 0;  // The number of consecutive failures.
};

}  // namespace berth
