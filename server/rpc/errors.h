#pragma once

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

#include <string>
#include <vector>

// One absl::Status serves both gRPC and the AWS protocol: its code is gRPC's, and it can carry the
// name of ECS's exception. A message gives the field's JSON path, then the value, then the remedy.
namespace berth {

// Returns an error that AWS clients see as `exception`, such as "ClusterNotFoundException".
absl::Status EcsError(absl::StatusCode code, absl::string_view exception,
                      absl::string_view message);

// Returns INVALID_ARGUMENT and InvalidParameterException, with the message "FIELD: PROBLEM".
template <typename... Pieces>
absl::Status InvalidParameter(absl::string_view field, const Pieces&... problem) {
  return absl::InvalidArgumentError(absl::StrCat(field, ": ", problem...));
}

// Returns INVALID_ARGUMENT and ClientException, which ECS uses for a faulty task definition.
template <typename... Pieces>
absl::Status InvalidDefinition(absl::string_view field, const Pieces&... problem) {
  return EcsError(absl::StatusCode::kInvalidArgument, "ClientException",
                  absl::StrCat(field, ": ", problem...));
}

// Turns an error from a check that other requests share into a ClientException.
inline absl::Status InvalidDefinition(const absl::Status& fault) {
  return EcsError(fault.code(), "ClientException", fault.message());
}

// Returns ALREADY_EXISTS and ConflictException, with the resources that the earlier request made.
absl::Status Conflict(absl::string_view message, const std::vector<std::string>& resource_ids);

// Returns the exception that was given to EcsError, or else the usual one for the status's code.
std::string EcsExceptionName(const absl::Status& status);

// Returns the resources that were given to Conflict.
std::vector<std::string> ConflictingResources(const absl::Status& status);

}  // namespace berth
