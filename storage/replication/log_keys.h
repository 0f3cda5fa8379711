#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

// The keys that the servers use in etcd, without the configured prefix. They are part of the
// store's format, and proto/berth/store/v1/log.proto defines their values.
namespace berth::log_keys {

inline constexpr absl::string_view kIdentity = "identity";  // A LogIdentity.
inline constexpr absl::string_view kHead = "head";          // The LogPosition after the last entry.
inline constexpr absl::string_view kFloor = "floor";        // The first offset kept, in decimal.
inline constexpr absl::string_view kLeader = "leader";      // Its address, under its lease.

// These are followed by a server's address.
inline constexpr absl::string_view kServers = "servers/";  // The LogPosition that it has synced.
inline constexpr absl::string_view kPresent = "present/";  // A ServerPresence, under its lease.

// A LogPart is keyed by its offset, so that a range of keys has a known size in bytes.
inline constexpr absl::string_view kParts = "log/";
inline std::string Part(uint64_t offset) {
  return absl::StrCat(kParts, absl::Dec(offset, absl::kZeroPad20));
}

}  // namespace berth::log_keys
