#pragma once

#include <atomic>
#include <filesystem>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "server/replication/peer_stream.h"

namespace berth {

// The master key's file, which must be the same on every server. etcd holds only a check of it, so
// a server that lacks the file copies a peer's.
class SharedKey {
 public:
  explicit SharedKey(std::filesystem::path file) : file_(std::move(file)) {}

  // The check for a new log. Makes the key if there is none.
  absl::StatusOr<std::string> Propose();

  // Whether the file holds the key that `check` is of. False if it must be fetched, and an error if
  // it holds another, which this server did not make.
  absl::StatusOr<bool> Verify(const std::string& check);
  absl::Status Fetch(const PeerCall& source, const std::stop_token& stop);

  // From any thread: the file's contents, once they have been verified.
  absl::StatusOr<std::string> Share() const;

 private:
  bool exists() const;

  const std::filesystem::path file_;
  bool made_here_ = false;
  std::atomic<bool> verified_ = false;
};

}  // namespace berth
