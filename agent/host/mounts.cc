#include "agent/host/mounts.h"

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/files.h"

namespace berth::agent {

std::vector<Mount> ParseMounts(absl::string_view table) {
  std::vector<Mount> mounts;
  for (const absl::string_view line : absl::StrSplit(table, '\n')) {
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    if (fields.size() < 3 || fields[0].starts_with('#') || !fields[1].starts_with('/')) continue;
    std::string folder = absl::StrReplaceAll(
        fields[1], {{"\\040", " "}, {"\\011", "\t"}, {"\\012", "\n"}, {"\\134", "\\"}});
    while (folder.size() > 1 && folder.ends_with('/')) folder.pop_back();
    Mount& mount = mounts.emplace_back(Mount{.folder = folder, .type = fields[2]});
    if (fields.size() > 3) mount.options = absl::StrSplit(fields[3], ',');
  }
  return mounts;
}

std::vector<Mount> ReadMounts(const std::filesystem::path& file) {
  return ParseMounts(ReadFile(file).value_or(""));
}

}  // namespace berth::agent
