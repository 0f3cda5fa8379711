#pragma once

#include <filesystem>

namespace berth {

// What `berth init` writes, and where a server looks for what its config does not name. Backups
// leave it out.
struct KeyFolder {
  explicit KeyFolder(const std::filesystem::path& data_dir) : path(data_dir / "keys") {}

  std::filesystem::path path;
  std::filesystem::path ca_certificate = path / "ca.crt";
  std::filesystem::path ca_key = path / "ca.key";  // Only `berth init` reads it.
  std::filesystem::path certificate = path / "server.crt";
  std::filesystem::path key = path / "server.key";
  std::filesystem::path master_key = path / "master.key";
  std::filesystem::path admin_key = path / "admin.credentials";
};

}  // namespace berth
