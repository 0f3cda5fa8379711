#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <string>

namespace berth {

// Accepts gRPC's connections, on a thread of its own. gRPC's listener takes every connection until
// the process has no file descriptor left, and then stops listening for good.
class GrpcListener {
 public:
  // Takes over the descriptor of a new connection.
  using Handler = std::function<void(int descriptor)>;

  // `address` is HOST:PORT; port 0 picks a free one. It listens on each address that the host has.
  static absl::StatusOr<std::unique_ptr<GrpcListener>> Bind(const std::string& address);

  virtual ~GrpcListener() = default;

  virtual int port() const = 0;
  virtual void Start(Handler handler) = 0;
};

}  // namespace berth
