#include "agent/images/cleanup.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"

namespace berth::agent {
namespace {

struct Unused {
  absl::Time since;
  std::string id;
};

// Returns the names under which Berth pulled the image. If those now name other images and this one
// has no tag left, returns its id.
std::vector<std::string> WhatToRemove(const ImageInfo& image, const ImageLedger::Entries& entries) {
  std::vector<std::string> names;
  for (const v1::SavedImage& entry : entries) {
    if (entry.removable() && IsNameOf(image, entry.reference())) names.push_back(entry.reference());
  }
  if (names.empty() && image.tags.empty() &&
      std::ranges::all_of(entries, &v1::SavedImage::removable)) {
    names.push_back(image.id);
  }
  return names;
}

// Lists the unused images, longest unused first, and brings the ledger up to date with Docker.
absl::StatusOr<std::vector<Unused>> FindUnused(ImageServices& images, const std::stop_token& stop) {
  ImageLedger& ledger = images.ledger;
  RETURN_IF_ERROR(ledger.ResolveInterruptedPulls(
      [&](const std::string& name) { return images.engine.InspectImage(name, stop); }));
  const std::map<std::string, ImageLedger::Entries> known = ledger.ById();
  std::vector<Unused> unused;
  if (known.empty()) return unused;
  ASSIGN_OR_RETURN(const std::vector<std::string> in_use, images.engine.ImagesInUse(stop));
  for (const auto& [id, entries] : known) {
    const absl::Time now = absl::Now();
    const absl::StatusOr<ImageInfo> image = images.engine.InspectImage(id, stop);
    RETURN_IF_ERROR(IgnoreNotFound(image.status()));
    if (!image.ok()) {
      ledger.Forget(id, now);
    } else if (std::ranges::count(in_use, id) > 0 || ledger.IsLeased(*image)) {
      ledger.NoteUse(id, now);
    } else if (!WhatToRemove(*image, entries).empty()) {
      const auto latest = std::ranges::max_element(entries, {}, &v1::SavedImage::last_used_at);
      unused.push_back({absl::FromUnixMicros(latest->last_used_at()), id});
    }
  }
  std::ranges::sort(unused, {}, &Unused::since);
  return unused;
}

// Checks again that the image is unused, because removing earlier ones can have taken minutes.
absl::Status Remove(ImageServices& images, const Unused& unused, const std::stop_token& stop) {
  const MutexLock lock(images.ledger.removal);
  ASSIGN_OR_RETURN(const ImageInfo image, images.engine.InspectImage(unused.id, stop));
  ASSIGN_OR_RETURN(const std::vector<std::string> in_use, images.engine.ImagesInUse(stop));
  if (std::ranges::count(in_use, image.id) > 0 || images.ledger.IsLeased(image)) {
    return absl::OkStatus();
  }
  for (const std::string& name : WhatToRemove(image, images.ledger.ById()[image.id])) {
    // NOT_FOUND is expected, because Docker removes a digest with its repository's last tag.
    RETURN_IF_ERROR(IgnoreNotFound(images.engine.RemoveImage(name, stop)));
    images.ledger.ForgetName(image.id, name);
    Log(LogLevel::kInfo, "removed an unused image",
        {{"image", name}, {"unused_for", ShortDuration(absl::Now() - unused.since)}});
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RemoveUnusedImages(ImageServices& images, absl::FunctionRef<bool()> needs_room,
                                const std::stop_token& stop) {
  ASSIGN_OR_RETURN(const std::vector<Unused> candidates, FindUnused(images, stop));
  absl::Status failure;
  for (const Unused& unused : candidates) {
    if (absl::Now() - unused.since < images.options.keep_unused && !needs_room()) break;
    // Continue after an error, so that an image that Docker refuses to remove, such as the parent
    // of another, does not protect the rest.
    failure.Update(IgnoreNotFound(Remove(images, unused, stop)));
  }
  failure.Update(images.ledger.Save());
  return failure;
}

}  // namespace berth::agent
