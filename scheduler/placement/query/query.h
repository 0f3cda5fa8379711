#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace berth {

// What a query can ask about one instance.
class QuerySubject {
 public:
  virtual ~QuerySubject() = default;

  // Returns nothing if the instance lacks the attribute, and "" if the attribute has no value.
  virtual std::optional<absl::string_view> Attribute(absl::string_view name) const = 0;
  // Returns the distinct groups of the tasks that use resources on the instance.
  virtual std::vector<absl::string_view> TaskGroups() const = 0;
  virtual bool AgentConnected() const = 0;
  virtual absl::string_view AgentVersion() const = 0;
  virtual absl::string_view Ec2InstanceId() const = 0;
  virtual int32_t RunningTasksCount() const = 0;
  virtual absl::Time RegisteredAt() const = 0;
};

// A parsed expression in ECS's cluster query language. It is immutable and cheap to copy.
class Query {
 public:
  static constexpr size_t kMaxLength = 2000;
  static constexpr int kMaxDepth = 32;

  // An error is INVALID_ARGUMENT, and starts with "column N: ".
  static absl::StatusOr<Query> Parse(absl::string_view expression);

  bool Matches(const QuerySubject& subject) const;

  // Returns whether the answer depends on attributes alone, and so is the same for all instances
  // with equal attributes.
  bool ReadsOnlyAttributes() const;

  // Returns whether the answer can change as tasks come and go.
  bool ReadsTasks() const;

  // The expression as it was written.
  const std::string& text() const;

 private:
  struct Tree;

  explicit Query(std::shared_ptr<const Tree> tree);

  std::shared_ptr<const Tree> tree_;
};

}  // namespace berth
