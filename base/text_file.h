#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// Every text file that a person may have saved is read through these. Any thread may call them.
namespace berth {

// Returns the text of a file's bytes, without a byte-order mark. UTF-16 is converted to UTF-8 if it
// has a mark, as it does from PowerShell and Notepad. Other bytes and line ends are passed on as
// they are, for the file's parser to check. An error is INVALID_ARGUMENT, and quotes no contents.
absl::StatusOr<std::string> DecodeText(absl::string_view bytes);

// Reads and decodes a file. An error names the file, and is NOT_FOUND if there is none.
absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path);

// The same for a file of AWS's credentials. As AWS's tools do, it takes a lone CR for a line's end,
// and a no-break space for a space.
absl::StatusOr<std::string> ReadCredentialsFile(const std::filesystem::path& path);

}  // namespace berth
