#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "agent/core/clock.h"
#include "agent/core/link.h"
#include "protocol/channel.h"

namespace berth::agent {

// The event loop of the agent's thread. It runs timers, the streams to the server, and callbacks
// from other threads. Only Post may be called from another thread. Links must be destroyed before
// their loop.
class EventLoop : public Clock {
 public:
  // Links are spread over `connections` TCP connections. Each begins with any of `servers`, and
  // takes the next after each failure.
  static std::unique_ptr<EventLoop> Create(const std::vector<std::string>& servers,
                                           const ChannelSecurity& security, int connections);

  virtual std::unique_ptr<Link> NewLink() = 0;
  // Has the loop call `callback`, unless it stops first.
  virtual void Post(std::function<void()> callback) = 0;
  // Returns when `stop` is requested or Quit is called.
  virtual void Run(std::stop_token stop) = 0;
  virtual void Quit() = 0;
};

}  // namespace berth::agent
