#include "cli/flags/provider_flags.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace berth::cli {
namespace {

using Halves = std::pair<absl::string_view, absl::string_view>;

bool ParseStrategyItem(absl::string_view text, v1::CapacityProviderStrategyItem& item) {
  const Halves parts = absl::StrSplit(text, absl::MaxSplits(':', 1));
  item.set_capacity_provider(std::string(parts.first));
  item.set_weight(1);
  for (const absl::string_view setting : absl::StrSplit(parts.second, ',', absl::SkipEmpty())) {
    const Halves pair = absl::StrSplit(setting, absl::MaxSplits('=', 1));
    int32_t number = 0;
    if (!absl::SimpleAtoi(pair.second, &number)) return false;
    if (pair.first == "weight") {
      item.set_weight(number);
    } else if (pair.first == "base") {
      item.set_base(number);
    } else {
      return false;
    }
  }
  return !parts.first.empty();
}

}  // namespace

Parameter ProviderFlag() {
  return {.name = "--provider",
          .value = kProviderForm,
          .help = "A capacity provider to run on, in place of the cluster's default strategy",
          .repeated = true};
}

Parameter OrderedFlag() {
  return {.name = "--ordered",
          .help = "Use each provider only when those before it are at their maximum or failing"};
}

absl::Status AddProviders(const Arguments& arguments, absl::string_view name,
                          ProviderStrategy& strategy) {
  for (const std::string& text : arguments.List(name)) {
    if (ParseStrategyItem(text, *strategy.Add())) continue;
    return absl::InvalidArgumentError(absl::StrCat(name, ": ", Quote(text), " is not ",
                                                   kProviderForm, ", such as spot:weight=3"));
  }
  return absl::OkStatus();
}

std::string FormatStrategy(const ProviderStrategy& strategy, const Repeated<v1::Tag>& tags) {
  const auto tag = std::ranges::find(tags, kStrategyTag, &v1::Tag::key);
  const bool ordered = tag != tags.end() && tag->value() == "ordered";
  std::vector<std::string> items;
  for (const v1::CapacityProviderStrategyItem& item : strategy) {
    std::vector<std::string> terms;
    if (item.base() > 0) terms.push_back(absl::StrCat("base ", item.base()));
    if (!ordered && strategy.size() > 1) terms.push_back(absl::StrCat("weight ", item.weight()));
    items.push_back(item.capacity_provider() +
                    (terms.empty() ? "" : " (" + absl::StrJoin(terms, ", ") + ")"));
  }
  return absl::StrJoin(items, ordered ? ", then " : ", ");
}

}  // namespace berth::cli
