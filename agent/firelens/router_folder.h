#pragma once

#include <filesystem>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace berth::agent {

// The files on the host of one task's FireLens router:
//
//   config  the generated config, which the router mounts read-only
//   run/    the router's /var/run, in which it makes its socket
//   socket  a hard link to that socket, which is what Docker dials
//
// Docker dials as root on the host, and follows symbolic links. If it dialled a path in run/, the
// router could put a link there, and have its task's output written to any socket of the host. The
// router cannot touch `socket`, and a hard link needs no agent to keep working.
//
// The methods block, are safe to repeat, and may run on several threads at once.
class RouterFolder {
 public:
  // `parent` holds the folders of all the host's routers. It must be an absolute path.
  RouterFolder(const std::filesystem::path& parent, const std::string& task_id)
      : path_(parent / task_id) {}

  std::filesystem::path config_path() const { return path_ / "config"; }
  std::filesystem::path run_path() const { return path_ / "run"; }
  std::filesystem::path socket_path() const { return path_ / "socket"; }

  absl::Status Create(absl::string_view config) const;
  // Makes `socket` the router's present socket. Returns false if the router has none.
  absl::StatusOr<bool> LinkSocket() const;
  // Calls LinkSocket until `stop`, since a router makes a new socket when it restarts or reloads.
  void KeepSocketLinked(const std::stop_token& stop) const;
  // The router's container must be gone. A missing folder is not an error.
  absl::Status Remove() const;

 private:
  std::filesystem::path path_;
};

}  // namespace berth::agent
