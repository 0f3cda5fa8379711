#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"
#include "model/ids.h"
#include "server/modules/discovery/endpoint_snapshot.h"

namespace berth {

enum class DnsTransport { kUdp, kTcp };

// Receives a query's response, or an empty string for no response. Call it once, from any thread.
using DnsReply = std::function<void(std::string)>;

// Answers DNS messages for the names in `serviceRegistries`, with authority and without recursion:
//
//   NAME.CLUSTER.berth           A and SRV records of the ready tasks, shuffled
//   TASK_ID.NAME.CLUSTER.berth   the A record of one of them, which its SRV record points to
//
// It has no socket, and is for one thread.
class DnsZone {
 public:
  // The TTL is well within the default deregistration delay. It also applies to unknown names.
  static constexpr uint32_t kTtlSeconds = 5;
  // A larger service is sampled. This many fit in one TCP message even with the longest names.
  static constexpr size_t kMaxTasksPerAnswer = 128;

  DnsZone(std::shared_ptr<const discovery::EndpointSnapshot> snapshot, const Random& random)
      : snapshot_(std::move(snapshot)), random_(random) {}

  // Returns the response to an untrusted message, or an empty string if none is to be sent.
  std::string Answer(absl::string_view message, DnsTransport transport);

 private:
  std::shared_ptr<const discovery::EndpointSnapshot> snapshot_;
  Random random_;
};

}  // namespace berth
