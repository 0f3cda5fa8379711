#pragma once

#include <google/protobuf/message.h>

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "berth/v1/task_definition.pb.h"

// These functions read every JSON or YAML file that Berth takes.
namespace berth {

inline constexpr size_t kMaxDocumentBytes = size_t{1024} * 1024;

// Reads the file at `path`, or standard input for "-", into `message`. An error starts with the
// file's name, and gives the line and column or the key's path.
absl::Status ReadDocument(const std::string& path, google::protobuf::Message& message);

// The same for bytes that are already in memory.
absl::Status ParseDocument(absl::string_view bytes, google::protobuf::Message& message);

// Reads a task definition, also as describe-task-definition prints it or CloudFormation spells it.
absl::StatusOr<v1::RegisterTaskDefinitionRequest> ReadDefinition(const std::string& path);

// The same for bytes that are already in memory.
absl::StatusOr<v1::RegisterTaskDefinitionRequest> ParseDefinition(absl::string_view bytes);

}  // namespace berth
