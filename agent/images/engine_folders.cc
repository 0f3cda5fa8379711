#include "agent/images/engine_folders.h"

#include <system_error>

#include "base/text_file.h"
#include "re2/re2.h"

namespace berth::agent {

std::vector<std::string> EngineFolders(const DockerInfo& engine,
                                       const std::filesystem::path& containerd_config) {
  std::vector<std::string> folders{engine.data_folder};
  if (!engine.keeps_images_in_containerd) return folders;
  // Docker's API names neither. The keys at the top of the config come before its first table.
  const std::string config = ReadTextFile(containerd_config).value_or("");
  std::string of_system = "/var/lib/containerd";
  RE2::PartialMatch(config, R"re(\A(?:[ \t]*(?:[^[\s].*)?\r?\n)*?[ \t]*root\s*=\s*["'](.+?)["'])re",
                    &of_system);
  const std::string of_docker = engine.data_folder + "/containerd/daemon";
  for (const std::string& folder : {of_system, of_docker}) {
    if (std::error_code ignored; std::filesystem::is_directory(folder, ignored))
      folders.push_back(folder);
  }
  return folders;
}

}  // namespace berth::agent
