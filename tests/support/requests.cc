#include "tests/support/requests.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace berth {

std::string IdIn(const std::string& arn) { return arn.substr(arn.rfind('/') + 1); }

std::string Gpus(const std::string& value) {
  return "resourceRequirements: [{type: GPU, value: '" + value + "'}]";
}

std::string InSubnets(const std::string& ids) {
  return "networkConfiguration: {awsvpcConfiguration: {subnets: [" + ids + "]}}";
}

std::string Behaves(const std::string& variables) {
  std::vector<std::string> entries;
  for (const absl::string_view variable : absl::StrSplit(variables, ' ')) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(variable, '=');
    entries.push_back("{name: " + parts.first + ", value: '" + parts.second + "'}");
  }
  return "environment: [" + absl::StrJoin(entries, ", ") + "]";
}

std::string BerthTags(const std::string& tags) {
  std::vector<std::string> entries;
  for (const absl::string_view tag : absl::StrSplit(tags, ' ', absl::SkipEmpty())) {
    entries.push_back(
        "{key: 'berth:" + absl::StrReplaceAll(tag, {{"=", "', value: '"}, {"+", " "}}) + "'}");
  }
  return "tags: [" + absl::StrJoin(entries, ", ") + "]";
}

std::string Limits(int min_percent, int max_percent, const std::string& more) {
  return absl::StrCat("deploymentConfiguration: {minimumHealthyPercent: ", min_percent,
                      ", maximumPercent: ", max_percent, ", ", more, "}");
}

std::string ExecGroup(const std::string& name, const std::string& fields) {
  return "{name: " + name + ", driver: exec, command: [x], " + fields + "}";
}

std::string Groups(const std::vector<std::string>& groups) {
  return "instanceGroups: [" + absl::StrJoin(groups, ", ") + "]";
}

std::string Strategy(const std::vector<std::string>& items) {
  return "capacityProviderStrategy: [{capacityProvider: " +
         absl::StrJoin(items, "}, {capacityProvider: ") + "}]";
}

std::string Needs(const std::string& amounts) {
  std::vector<std::string> entries;
  for (const absl::string_view amount : absl::StrSplit(amounts, ' ')) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(amount, '=');
    entries.push_back("{type: " + parts.first + ", value: '" + parts.second + "'}");
  }
  return "resourceRequirements: [" + absl::StrJoin(entries, ", ") + "]";
}

std::string ArrayOf(int size) { return absl::StrCat("arrayProperties: {size: ", size, "}"); }

std::string DependsOn(const std::string& job, const std::string& type) {
  return "dependsOn: [{jobId: '" + job + "', type: '" + type + "'}]";
}

std::string Tries(int attempts, const std::string& rules) {
  return absl::StrCat("retryStrategy: {attempts: ", attempts, ", evaluateOnExit: [", rules, "]}");
}

std::string TimeLimit(int seconds) {
  return absl::StrCat("timeout: {attemptDurationSeconds: ", seconds, "}");
}

}  // namespace berth
