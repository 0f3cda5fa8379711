#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/host_and_port.h"

namespace berth {

// Whether only this machine can reach `address`. INVALID_ARGUMENT, naming `flag`, unless it is
// HOST:PORT, where HOST is an IP address or localhost.
absl::StatusOr<bool> ListensOnLoopback(absl::string_view flag, absl::string_view address);

// Nothing if `host` is neither localhost nor an IP address, with IPv6 in brackets.
std::optional<bool> IsLoopback(absl::string_view host);

// Returns `address` with another port.
std::string WithPort(absl::string_view address, int port);

// How this machine reaches a server that listens on `address`, which may be a wildcard.
std::string FromThisMachine(absl::string_view address);

// How another machine does: a wildcard becomes this host's name.
std::string Dialable(absl::string_view address);

// INVALID_ARGUMENT, naming `field`, unless `address` is a HOST:PORT that can be dialled.
absl::Status CheckDialable(absl::string_view field, absl::string_view address,
                           absl::string_view example);

}  // namespace berth
