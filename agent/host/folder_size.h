#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>

namespace berth::agent {

// Returns the bytes of disk that a folder's contents take, or nothing if it cannot be opened. A
// file with several names counts once. The folder may be a task's, which can change it meanwhile,
// so no link is followed and no other file system is entered. It blocks.
std::optional<int64_t> FolderSize(const std::string& folder, const std::stop_token& stop);

}  // namespace berth::agent
