#include "cli/framework/command.h"

#include <algorithm>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "base/check.h"
#include "base/text.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

std::optional<int32_t> ParseSeconds(const std::string& text) {
  absl::Duration duration;
  if (!absl::ParseDuration(text, &duration) && !absl::ParseDuration(text + "s", &duration)) {
    return std::nullopt;
  }
  const int64_t seconds = absl::ToInt64Seconds(absl::Ceil(duration, absl::Seconds(1)));
  if (seconds < 0 || seconds > std::numeric_limits<int32_t>::max()) return std::nullopt;
  return static_cast<int32_t>(seconds);
}

// Describes what `parameter` accepts, or returns nothing if `value` is acceptable.
std::optional<std::string> Expectation(const Parameter& parameter, const std::string& value) {
  switch (parameter.kind) {
    case ValueKind::kText:
      if (parameter.choices.empty() || std::ranges::count(parameter.choices, value) > 0) break;
      return "one of " + absl::StrJoin(parameter.choices, ", ");
    case ValueKind::kInteger:
      if (int32_t number = 0;
          absl::SimpleAtoi(value, &number) && number >= parameter.min && number <= parameter.max) {
        break;
      }
      return absl::StrCat("a whole number from ", WithCommas(parameter.min), " to ",
                          WithCommas(parameter.max));
    case ValueKind::kDuration:
      if (ParseSeconds(value) > 0) break;
      return "a length of time, such as 90s, 15m or 72h";
    case ValueKind::kDelay:
      if (ParseSeconds(value)) break;
      return "a length of time, such as 0, 30s or 5m";
    case ValueKind::kPair:
      if (value.find('=') != std::string::npos && value[0] != '=') break;
      return "of the form KEY=VALUE";
  }
  return std::nullopt;
}

std::string Synopsis(const Command& command, const std::string& path) {
  if (command.run == nullptr) return path + " COMMAND";
  std::string line = path;
  bool has_options = false;
  for (const Parameter& parameter : command.parameters) {
    const std::string name = parameter.name + (parameter.repeated ? "..." : "");
    if (!parameter.is_flag()) {
      absl::StrAppend(&line, " ", parameter.required ? name : "[" + name + "]");
    } else if (parameter.required) {
      absl::StrAppend(&line, " ", name, " ", parameter.value);
    } else {
      has_options = true;
    }
  }
  if (has_options) line += " [OPTIONS]";
  if (!command.trailing_args.empty())
    absl::StrAppend(&line, " [-- ", command.trailing_args, "...]");
  return line;
}

std::vector<std::string> HelpRow(const Parameter& parameter) {
  std::string name = parameter.name;
  if (!parameter.short_name.empty()) name = parameter.short_name + ", " + name;
  if (!parameter.value.empty()) name += " " + parameter.value;

  std::vector<std::string> notes;
  if (!parameter.choices.empty()) notes.push_back(absl::StrJoin(parameter.choices, "|"));
  if (!parameter.env_name.empty()) notes.push_back("$" + parameter.env_name);
  if (!parameter.default_value.empty()) notes.push_back("default " + parameter.default_value);
  if (parameter.repeated && parameter.is_flag()) notes.emplace_back("repeatable");
  if (notes.empty()) return {name, parameter.help};
  return {name, absl::StrCat(parameter.help, " (", absl::StrJoin(notes, "; "), ")")};
}

}  // namespace

void Arguments::Set(const std::string& name, std::vector<std::string> values) {
  values_[name] = std::move(values);
}

const std::vector<std::string>& Arguments::List(absl::string_view name) const {
  const auto found = values_.find(std::string(name));
  BERTH_CHECK(found != values_.end());
  return found->second;
}

std::string Arguments::Text(absl::string_view name) const {
  return Has(name) ? List(name).back() : "";
}

int32_t Arguments::Integer(absl::string_view name) const {
  int32_t number = 0;
  return absl::SimpleAtoi(Text(name), &number) ? number : 0;
}

int32_t Arguments::Seconds(absl::string_view name) const {
  return ParseSeconds(Text(name)).value_or(0);
}

std::vector<std::pair<std::string, std::string>> Arguments::Pairs(absl::string_view name) const {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const std::string& value : List(name)) {
    pairs.push_back(absl::StrSplit(value, absl::MaxSplits('=', 1)));
  }
  return pairs;
}

absl::Status CheckValue(const Parameter& parameter, const std::string& value) {
  const std::optional<std::string> expected = Expectation(parameter, value);
  if (!expected) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(parameter.name, ": ", Quote(value), " is not ", *expected));
}

std::string HelpFor(const Command& command, const std::string& path) {
  std::string help = absl::StrCat(command.summary, ".\n\nUsage: ", Synopsis(command, path), "\n");
  if (!command.details.empty()) absl::StrAppend(&help, "\n", Wrapped(command.details), "\n");

  const auto section = [&](const char* title, const Table& table) {
    if (!table.empty()) absl::StrAppend(&help, "\n", title, ":\n", table.RenderWrapped(2));
  };
  Table commands;
  Table operands;
  Table flags;
  std::vector<std::string> examples = command.examples;
  for (const Command& subcommand : command.subcommands) {
    commands.Add({subcommand.name, subcommand.summary});
    if (command.examples.empty()) examples.push_back(subcommand.examples.front());
  }
  for (const Parameter& parameter : command.parameters) {
    (parameter.is_flag() ? flags : operands).Add(HelpRow(parameter));
  }
  section("Commands", commands);
  section("Arguments", operands);
  section("Options", flags);
  absl::StrAppend(&help, "\nExamples:\n  ", absl::StrJoin(examples, "\n  "), "\n");
  return help;
}

}  // namespace berth::cli
