#pragma once

#include <memory>

namespace grpc {
class ServerCredentials;
}

namespace berth {

class Certificates;

// Each handshake gets the certificate of the moment. `certificates` must outlive the server.
std::shared_ptr<grpc::ServerCredentials> TlsCredentials(const Certificates& certificates);

}  // namespace berth
