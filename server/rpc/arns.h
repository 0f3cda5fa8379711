#pragma once

#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "model/ids.h"

namespace berth {

// Builds ARNs. The store holds none, so the region and the account can be changed at any time.
class Arns {
 public:
  Arns(absl::string_view region, absl::string_view account_id)
      : region_(region),
        account_id_(account_id),
        prefix_(absl::StrCat("arn:aws:ecs:", region, ":", account_id, ":")),
        batch_prefix_(absl::StrCat("arn:aws:batch:", region, ":", account_id, ":")),
        root_(absl::StrCat("arn:aws:iam::", account_id, ":root")) {}

  std::string OfCluster(absl::string_view name) const {
    return absl::StrCat(prefix_, "cluster/", name);
  }
  std::string OfProvider(absl::string_view name) const {
    return absl::StrCat(prefix_, "capacity-provider/", name);
  }
  std::string OfDefinition(absl::string_view family, int32_t revision) const {
    return absl::StrCat(prefix_, "task-definition/", family, ":", revision);
  }
  // `name` has the form "family:revision".
  std::string OfDefinition(absl::string_view name) const {
    return absl::StrCat(prefix_, "task-definition/", name);
  }
  std::string OfInstance(absl::string_view cluster, InstanceId id) const {
    return Of("container-instance", cluster, id.ToString());
  }
  std::string OfTask(absl::string_view cluster, TaskId id) const {
    return Of("task", cluster, id.ToString());
  }
  std::string Of(absl::string_view kind, absl::string_view cluster, absl::string_view id) const {
    return absl::StrCat(prefix_, kind, "/", cluster, "/", id);
  }

  // `kind` is "job", "job-queue" and so on.
  std::string OfBatch(absl::string_view kind, absl::string_view name) const {
    return absl::StrCat(batch_prefix_, kind, "/", name);
  }

  // `service` is "ssm", "ec2" and so on.
  std::string OfService(absl::string_view service, absl::string_view resource) const {
    return absl::StrCat("arn:aws:", service, ":", region_, ":", account_id_, ":", resource);
  }

  const std::string& region() const { return region_; }
  const std::string& account_id() const { return account_id_; }
  // Returns the ARN of the account's root, which is the principal of every caller.
  const std::string& root() const { return root_; }

 private:
  std::string region_;
  std::string account_id_;
  std::string prefix_;
  std::string batch_prefix_;
  std::string root_;
};

// The parts that follow the account in an ECS ARN. The region and the account are ignored, so files
// that were written for AWS work unchanged.
struct ArnParts {
  absl::string_view kind;     // "task", "cluster" and so on.
  absl::string_view cluster;  // Empty unless the ARN has the form kind/cluster/name.
  absl::string_view name;
};

std::optional<ArnParts> SplitArn(absl::string_view text);

// Returns the name in an ARN of this kind, or `text` itself if it is no such ARN.
absl::string_view NameIn(absl::string_view text, absl::string_view kind);

}  // namespace berth
