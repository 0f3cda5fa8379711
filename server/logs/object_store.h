#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>
#include <absl/time/time.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

namespace berth {

namespace config::v1 {
class LogBucket;
}

// Named runs of bytes, which are written whole and never changed. A name has the form FOLDER/FILE.
// Every call blocks, and any thread may make one.
class ObjectStore {
 public:
  struct Range {
    size_t offset = 0;
    size_t size = 0;
  };

  virtual ~ObjectStore() = default;

  // The object is durable when this succeeds. After an error it may exist or not, but never in
  // part.
  virtual absl::Status Put(const std::string& name, std::string bytes) = 0;
  // Returns NOT_FOUND if there is no such object. Without a range, it returns all of it.
  virtual absl::StatusOr<std::string> Get(const std::string& name,
                                          std::optional<Range> range) const = 0;
  // A missing object is not an error.
  virtual absl::Status Delete(const std::string& name) = 0;
  // Returns the whole names of a folder's objects, sorted.
  virtual absl::StatusOr<std::vector<std::string>> List(const std::string& folder) const = 0;

  // The most that should be kept here in all.
  virtual int64_t capacity() const { return INT64_MAX; }
  // Small writes are gathered for this long, because each costs a sync or a fee.
  virtual absl::Duration write_interval() const = 0;
};

// The folder may share its disk with the server's store. So it offers only half of that disk, and
// refuses to write while little is free.
std::unique_ptr<ObjectStore> ObjectsInFolder(std::filesystem::path path);

// The bucket's prefix and region must be filled in. Calls fail soon after `stop` is requested.
std::unique_ptr<ObjectStore> ObjectsInBucket(const config::v1::LogBucket& bucket,
                                             std::stop_token stop);

}  // namespace berth
