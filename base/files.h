#pragma once

#include <unistd.h>

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/descriptor.h"

// Small files, whole. These block, and any thread may call them.
namespace berth {

// What WriteFile leaves behind if it is interrupted ends with this.
inline constexpr absl::string_view kUnfinishedSuffix = ".new";

// From the descriptor's position to the end. These two leave the cause of a failure in errno.
bool ReadAll(const Descriptor& file, std::string& contents);
bool WriteAll(const Descriptor& file, absl::string_view contents);

// NOT_FOUND if there is no such file.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path);
// After a crash the file has its old contents or the new. Only its owner can read it.
absl::Status WriteFile(const std::filesystem::path& path, absl::string_view contents);
// Makes the folder and its parents if need be. Only its owner can enter a new one.
absl::Status MakePrivateFolder(const std::filesystem::path& path);
// Makes the creation, renaming or removal of `path` durable.
absl::Status SyncFolderOf(const std::filesystem::path& path);
// It is no error if the file is missing.
absl::Status RemoveFile(const std::filesystem::path& path);

}  // namespace berth
