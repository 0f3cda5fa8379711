#include "server/modules/networking/filters.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "server/rpc/errors.h"

namespace berth::networking {
namespace {

constexpr int kMaxEc2Filters = 10;
constexpr int kMaxEc2FilterValues = 200;
constexpr size_t kMaxEc2FilterLength = 255;

bool MatchesPattern(const std::string& pattern, const std::string& text) {
  if (pattern.find_first_of("*?\\") == pattern.npos) return pattern == text;
  return fnmatch(absl::StrReplaceAll(pattern, {{"[", "\\["}}).c_str(), text.c_str(), 0) == 0;
}

}  // namespace

absl::Status CheckFilters(const Repeated<ec2::Filter>& filters,
                          std::initializer_list<absl::string_view> names) {
  RETURN_IF_ERROR(CheckCount("Filters", filters.size(), 0, kMaxEc2Filters));
  return CheckEach("Filters", filters, [&](const std::string& path, const ec2::Filter& filter) {
    RETURN_IF_ERROR(CheckCount(path + ".Values", filter.values_size(), 1, kMaxEc2FilterValues));
    for (const std::string& value : filter.values())
      RETURN_IF_ERROR(CheckLength(path + ".Values", value, kMaxEc2FilterLength));
    const std::string& name = filter.name();
    if (std::ranges::count(names, name) > 0 || name == "tag-key" || absl::StartsWith(name, "tag:"))
      return absl::OkStatus();
    return InvalidParameter(path + ".Name", "Berth has no filter ", Quote(name), " here; use ",
                            absl::StrJoin(names, ", "), ", tag-key or tag:KEY");
  });
}

void AddTagFacts(const Repeated<v1::Tag>& tags, FilterFacts& facts) {
  for (const v1::Tag& tag : tags) {
    facts.emplace_back("tag-key", tag.key());
    facts.emplace_back("tag:" + tag.key(), tag.value());
  }
}

bool PassesFilters(const Repeated<ec2::Filter>& filters, const FilterFacts& facts) {
  return std::ranges::all_of(filters, [&](const ec2::Filter& filter) {
    return std::ranges::any_of(facts, [&](const auto& fact) {
      return fact.first == filter.name() &&
             std::ranges::any_of(filter.values(), [&](const std::string& value) {
               return MatchesPattern(value, fact.second);
             });
    });
  });
}

}  // namespace berth::networking
