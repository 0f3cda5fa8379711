#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "berth/v1/task_definition.pb.h"

// How the server and the agent read a definition that uses FireLens. One container of such a task
// is the log router, and those whose log driver is awsfirelens send their output to it.
namespace berth::firelens {

// The options of a router.
inline constexpr char kMetadataOption[] = "enable-ecs-log-metadata";
inline constexpr char kFileTypeOption[] = "config-file-type";
inline constexpr char kFileOption[] = "config-file-value";

// The log options that FireLens itself acts on.
inline constexpr char kIncludeOption[] = "include-pattern";
inline constexpr char kExcludeOption[] = "exclude-pattern";
inline constexpr char kBufferLimitOption[] = "log-driver-buffer-limit";

enum class RouterType { kFluentBit, kFluentd };

RouterType TypeOf(const v1::FirelensConfiguration& router);
// Returns the name of the log option that chooses the router's output plugin.
const char* PluginOption(RouterType type);
// Whether the log option of this name is a setting of that plugin.
bool IsPluginSetting(RouterType type, absl::string_view name);

bool SendsToRouter(const v1::LogConfiguration& logs);
// Returns the index of the container that is the router.
std::optional<int> RouterOf(const v1::TaskDefinition& definition);

struct Problem {
  int container = 0;
  std::string field;  // Within the container's definition.
  std::string text;   // What is wrong, and the remedy.
};

// Returns the reasons why the definition's use of FireLens cannot be served. If there are none,
// each of its options can be written as one line of the router's config.
std::vector<Problem> ProblemsIn(const v1::TaskDefinition& definition);

}  // namespace berth::firelens
