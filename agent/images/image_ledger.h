#pragma once

#include <cstdint>
#include <filesystem>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "agent/docker/engine.h"
#include "berth/agent/v1/state.pb.h"

namespace berth::agent {

// What the engine does not record about its images: which of them Berth pulled, with whose
// credentials, and when a task last needed them. It has an entry for each name of each such image,
// for as long as the engine has the image. Any thread may use it.
class ImageLedger {
 public:
  // While one exists, the image of that name is not removed. It must not outlive the ledger.
  using Lease = std::shared_ptr<void>;
  using Entries = std::vector<v1::SavedImage>;

  // Who may use the host's copy of an image without asking its registry.
  struct Access {
    bool open = true;     // Any task: it did not come by a task's own credentials alone.
    bool proven = false;  // The credentials in question have pulled it.
  };

  // `key` is the host's own secret. A missing file is an empty ledger.
  static absl::StatusOr<std::unique_ptr<ImageLedger>> Load(std::filesystem::path file,
                                                           std::string key);

  // These two do not block.
  Lease Keep(const std::string& name);
  // Stands for a task's credentials, and does not give them away. Empty for none.
  std::string HashOf(const std::string& login) const;

  Access AccessTo(const ImageFacts& image, const std::string& hash) const;

  // Runs `pull`, which returns what the name then stands for, and records it. `before` is what the
  // name stands for now, or null. An image that arrives is covered from its first moment, even if
  // the agent is killed.
  absl::StatusOr<ImageFacts> Record(const std::string& name, const std::string& hash,
                                    const ImageFacts* before,
                                    absl::FunctionRef<absl::StatusOr<ImageFacts>()> pull);

  // The rest is for the one thread that cleans up.

  // Finds out what came of the pulls that were cut short.
  absl::Status SettlePulls(
      absl::FunctionRef<absl::StatusOr<ImageFacts>(const std::string&)> inspect);
  std::map<std::string, Entries> ById() const;
  bool IsKept(const ImageFacts& image) const;
  void NoteUse(const std::string& id, absl::Time now);
  // The engine did not have the image when it was asked at `asked_at`.
  void Forget(const std::string& id, absl::Time asked_at);
  void ForgetName(const std::string& id, const std::string& reference);
  // Writes the file, if anything has changed.
  absl::Status Save();

  // Held from the last look at an image's leases until it has been removed. So whoever has a lease,
  // and then gets this, sees either an image that will stay or none.
  std::mutex removal;

 private:
  struct Entry {
    v1::SavedImage saved;  // Without an id, it is a pull whose outcome is not known.
    bool pulling = false;
  };

  ImageLedger(std::filesystem::path file, std::string key)
      : file_(std::move(file)), key_(std::move(key)) {}

  // These require `mutex_`.
  Access Judge(const ImageFacts& image, const std::string& hash) const;
  v1::SavedImage* Find(const std::string& reference, const std::string& id);
  // Returns whether more than a time has changed.
  bool Merge(const v1::SavedImage& pulled);

  const std::filesystem::path file_;
  const std::string key_;
  mutable std::mutex mutex_;  // Never held during I/O.
  std::list<Entry> entries_;
  std::map<std::string, int> leases_;
  std::mutex save_mutex_;
  std::string saved_bytes_;
};

// Whether `reference`, which is a FullImageName, stands for the image now.
bool IsNameOf(const ImageFacts& image, const std::string& reference);

}  // namespace berth::agent
