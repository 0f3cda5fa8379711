#pragma once

#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace berth::agent {

struct ImageName {
  std::string repository;  // As it was written, with its registry if it had one.
  std::string version;     // A digest, or else a tag, which is "latest" by default.
  std::string registry;    // HOST or HOST:PORT.
  bool is_pinned = false;  // The version is a digest.
};

inline constexpr char kDefaultRegistry[] = "docker.io";

// Splits an image name into its parts. It accepts any text, and leaves validation to Docker.
inline ImageName ParseImageName(absl::string_view image) {
  constexpr size_t kNone = absl::string_view::npos;
  ImageName name{.version = "latest", .registry = kDefaultRegistry};
  if (const size_t at = image.find('@'); at != kNone) {
    name.version = std::string(image.substr(at + 1));
    name.is_pinned = true;
    image = image.substr(0, at);
  }
  // A colon before the last slash belongs to a port. An empty tag would mean every tag.
  if (const size_t mark = image.find_last_of(":/");
      mark != kNone && image[mark] == ':' && mark + 1 < image.size()) {
    if (!name.is_pinned) name.version = std::string(image.substr(mark + 1));
    image = image.substr(0, mark);
  }
  name.repository = std::string(image);
  const absl::string_view first = image.substr(0, image.find('/'));
  if (first != image && (first.find_first_of(".:") != kNone || first == "localhost")) {
    name.registry = std::string(first);
  }
  return name;
}

// Returns the canonical name of a repository: "busybox:1" gives "docker.io/library/busybox".
inline std::string FullRepository(absl::string_view image) {
  const ImageName name = ParseImageName(image);
  absl::string_view path = name.repository;
  if (absl::StartsWith(path, name.registry + "/")) path.remove_prefix(name.registry.size() + 1);
  const bool on_hub = name.registry == kDefaultRegistry || name.registry == "index.docker.io";
  return absl::StrCat(on_hub ? kDefaultRegistry : name.registry,
                      on_hub && !absl::StrContains(path, '/') ? "/library/" : "/", path);
}

// Returns the canonical name of the repository, followed by the tag or the digest.
inline std::string FullImageName(absl::string_view image) {
  const ImageName name = ParseImageName(image);
  return absl::StrCat(FullRepository(image), name.is_pinned ? "@" : ":", name.version);
}

}  // namespace berth::agent
