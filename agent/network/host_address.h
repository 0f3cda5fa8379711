#pragma once

#include <span>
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
// interface, or else the one from which it would reach the first of `servers` that is given by
// address and has a route. Empty if there is neither. It only asks the kernel, sends nothing and
// does not block.
std::string FindHostAddress(std::span<const std::string> servers);

}  // namespace berth::agent
