#pragma once

#include <atomic>
#include <filesystem>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "server/ha/peer_stream.h"

namespace berth {

// The master key's file, which must be the same on every server. etcd holds only a check value
// derived from the key, so a server that lacks the file copies it from a peer.
class SharedMasterKey {
 public:
  explicit SharedMasterKey(std::filesystem::path file) : file_(std::move(file)) {}

  // Returns the check value for a new log. It creates the key if there is none.
  absl::StatusOr<std::string> Propose();

  // Returns true if the file holds the key that `check` was derived from, and false if the key must
  // be fetched. It is an error if the file holds a different key that this server did not create.
  absl::StatusOr<bool> Verify(const std::string& check);
  absl::Status Fetch(const PeerDialInfo& source, const std::stop_token& stop);

  // Returns the file's contents for a peer, once they have been verified. Any thread may call it.
  absl::StatusOr<std::string> Share() const;

 private:
  bool exists() const;

  const std::filesystem::path file_;
  bool made_here_ = false;
  std::atomic<bool> verified_ = false;
};

}  // namespace berth
