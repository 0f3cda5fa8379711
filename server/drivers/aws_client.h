#pragma once

#include <pugixml.hpp>

#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/http/http_client.h"
#include "server/drivers/group_driver.h"

namespace berth {

// A client of EC2 Auto Scaling's Query API, which lives for one driver call and on its thread. A
// failure that is worth retrying is RESOURCE_EXHAUSTED if it is throttling, and otherwise
// UNAVAILABLE.
class AwsClient {
 public:
  using Parameters = std::vector<std::pair<std::string, std::string>>;

  // The arguments must outlive the client.
  AwsClient(const std::string& endpoint, const std::string& region, const CallDeadline& deadline)
      : endpoint_(endpoint), region_(region), deadline_(deadline) {}

  // Makes one signed request. Returns its ACTIONResult element, if the action has one, which is
  // valid until the next request.
  absl::StatusOr<pugi::xml_node> Request(const std::string& action, const Parameters& parameters);

  // Repeats `attempt` as the AWS SDKs' standard mode does: exponential back-off with full jitter.
  absl::Status Retry(absl::FunctionRef<absl::Status()> attempt);

  // Gives each page of a Describe action to `read`, until the last or until that returns false.
  // Each page is retried by itself.
  absl::Status ForEachPage(const std::string& action, const Parameters& parameters,
                           absl::FunctionRef<bool(pugi::xml_node)> read);

 private:
  absl::StatusOr<HttpClientResponse> Post(std::string form) const;

  const std::string& endpoint_;
  const std::string& region_;
  const CallDeadline& deadline_;
  pugi::xml_document reply_;
};

}  // namespace berth
