#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "berth/peer/v1/peer.pb.h"
#include "berth/store/v1/log.pb.h"

namespace berth {

// Everything that is needed to open a stream to another server.
struct PeerDialInfo {
  std::string address;
  store::v1::ServerPresence presence;  // As the other server announced it.
  peer::v1::Greeting greeting;
};

// The client's end of a berth.peer.v1.Peering stream. Its calls block. One thread may read while
// another writes.
class PeerStream {
 public:
  // Opens the stream and sends the greeting. The stream is cancelled when nothing has arrived for
  // `timeout`, or when `stop` is requested.
  static std::unique_ptr<PeerStream> Dial(const PeerDialInfo& call, absl::Duration timeout,
                                          const std::stop_token& stop);
  virtual ~PeerStream() = default;

  // Both return false once the stream has ended.
  virtual bool Read(peer::v1::OpenResponse& response) = 0;
  virtual bool Write(const peer::v1::OpenRequest& request) = 0;

  // Ends the stream. Any thread may call it.
  virtual void Cancel() = 0;
  // Returns the stream's final status, in which every error is UNAVAILABLE. Call it once, after
  // Read has failed and while nothing is being written.
  virtual absl::Status Finish() = 0;
};

}  // namespace berth
