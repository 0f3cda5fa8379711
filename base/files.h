#pragma once

#include <unistd.h>

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/file_descriptor.h"

// These functions read and write small files whole. They block, and any thread may call them.
namespace berth {

// An interrupted WriteFile leaves a temporary file whose name ends with this suffix.
inline constexpr absl::string_view kUnfinishedSuffix = ".new";

// These two start at the descriptor's position, and leave the cause of a failure in errno.
bool ReadAll(const FileDescriptor& file, std::string& contents);
bool WriteAll(const FileDescriptor& file, absl::string_view contents);

// Returns NOT_FOUND if there is no such file.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path);
// Replaces the file atomically, so that a crash leaves the old contents or the new. Only its owner
// can read it.
absl::Status WriteFile(const std::filesystem::path& path, absl::string_view contents);
// Makes the folder and its parents if need be. Only its owner can enter a new one.
absl::Status MakePrivateFolder(const std::filesystem::path& path);
// Makes the creation, renaming or removal of `path` durable.
absl::Status SyncFolderOf(const std::filesystem::path& path);
// Removes the file durably. A missing file is not an error.
absl::Status RemoveFile(const std::filesystem::path& path);

}  // namespace berth
