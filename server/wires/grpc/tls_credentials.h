#pragma once

#include <memory>

namespace grpc {
class ServerCredentials;
}

namespace berth {

class Certificates;

// Returns credentials that use the current certificate for each new handshake. `certificates` must
// outlive the server.
std::shared_ptr<grpc::ServerCredentials> TlsCredentials(const Certificates& certificates);

}  // namespace berth
