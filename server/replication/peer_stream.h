#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "berth/peer/v1/peer.pb.h"
#include "berth/store/v1/log.pb.h"

namespace berth {

// What it takes to dial another server.
struct PeerCall {
  std::string address;
  store::v1::ServerPresence presence;  // That server's.
  peer::v1::Greeting greeting;
};

// A stream of berth.peer.v1.Peering, from the end that dials. Its calls block. One thread may read
// while another writes.
class PeerStream {
 public:
  // Sends the greeting. The stream is cut once nothing has come for `patience`, or at a stop.
  static std::unique_ptr<PeerStream> Dial(const PeerCall& call, absl::Duration patience,
                                          const std::stop_token& stop);
  virtual ~PeerStream() = default;

  // Both are false once the stream has ended.
  virtual bool Read(peer::v1::OpenResponse& response) = 0;
  virtual bool Write(const peer::v1::OpenRequest& request) = 0;

  // From any thread.
  virtual void Cut() = 0;
  // Call it once, when Read has failed and nothing is being written. Every error is UNAVAILABLE.
  virtual absl::Status Finish() = 0;
};

}  // namespace berth
