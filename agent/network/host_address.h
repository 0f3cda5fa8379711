#pragma once

#include <string>

#include "absl/status/status.h"

namespace berth::agent {

// The first IPv4 address of one of this host's interfaces; empty if it has none.
std::string AddressOn(const std::string& interface);

// Whether a program on this host could listen on that IPv4 address.
bool IsOwnAddress(const std::string& address);

// Fails unless `address` is an IPv4 address that one host could have.
absl::Status CheckAdvertisedAddress(const std::string& address);

// The IPv4 address at which others are most likely to reach this host: that of its default route's
// interface, or else the one from which it would reach `server`, if that is given by address. Empty
// if there is neither. It only asks the kernel, sends nothing and does not block.
std::string FindHostAddress(const std::string& server);

}  // namespace berth::agent
