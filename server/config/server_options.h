#pragma once

#include <string>

#include "berth/config/v1/config.pb.h"

namespace berth {

// What the command line and the config file tell a server.
struct ServerOptions {
  std::string data_dir;
  std::string grpc_address = "127.0.0.1:7400";  // Port 0 picks a free one.
  std::string http_address = "127.0.0.1:7401";
  std::string dns_address;      // Empty for no DNS.
  std::string peer_address;     // With etcd, where other servers dial gRPC. Empty for its own.
  bool insecure = false;        // Allows addresses beyond loopback without TLS and keys.
  bool discard_sealed = false;  // Gives up what the master key does not open.
  bool reset_clock = false;     // Lets the server's time go back to the system clock's.
  config::v1::ServerConfig config;
};

}  // namespace berth
