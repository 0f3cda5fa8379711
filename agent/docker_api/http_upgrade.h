#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/file_descriptor.h"

// An HTTP request after which the connection carries plain bytes both ways, which libcurl cannot
// make. These block, and any thread may call them.
namespace berth::agent {

// Posts a JSON body over a Unix socket, and returns the socket at the first byte after the answer.
absl::StatusOr<FileDescriptor> PostAndUpgrade(const std::string& socket_path,
                                              const std::string& target, const std::string& body);

// Returns false if the other side has gone.
bool SendAll(const FileDescriptor& socket, absl::string_view bytes);
// Waits for data, and returns up to `max_bytes` of it. The result is empty at the end of the
// stream.
std::string ReceiveSome(const FileDescriptor& socket, size_t max_bytes);

}  // namespace berth::agent
