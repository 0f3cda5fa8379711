#include "cli/framework/dispatch.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

struct Selection {
  const Command* command;
  std::string path;
  std::vector<std::string> words;  // The words that remain for the command to parse.
};

bool AsksForHelp(const std::string& word) { return word == "--help" || word == "-h"; }

// Walks down the tree of commands to the one that `words` name. Flags may come before a command's
// name, but only flags that take a value.
absl::Status Select(const std::vector<std::string>& words, Selection& selection) {
  auto word = words.begin();
  const auto descends = [&] {
    return selection.command->run == nullptr ||
           std::ranges::count(selection.command->subcommands, *word, &Command::name) > 0;
  };
  for (; word != words.end() && descends(); ++word) {
    if (AsksForHelp(*word) || *word == "help") {
      selection.words.emplace_back("--help");
    } else if (word->starts_with('-')) {
      selection.words.push_back(*word);
      if (word->find('=') == std::string::npos && word + 1 != words.end()) {
        selection.words.push_back(*++word);
      }
    } else {
      const std::vector<Command>& choices = selection.command->subcommands;
      const auto found = std::ranges::find(choices, *word, &Command::name);
      if (found == choices.end()) {
        const auto name = [](std::string* out, const Command& choice) { *out += choice.name; };
        return absl::InvalidArgumentError(absl::StrCat(
            Quote(*word), " is not a command; choose from ", absl::StrJoin(choices, ", ", name)));
      }
      selection.command = &*found;
      selection.path += " " + *word;
    }
  }
  selection.words.insert(selection.words.end(), word, words.end());
  return absl::OkStatus();
}

void Declare(const Parameter& parameter, CLI::App& app) {
  const std::string names =
      parameter.short_name.empty() ? parameter.name : parameter.short_name + "," + parameter.name;
  if (parameter.is_flag() && parameter.value.empty()) {
    app.add_flag(names)->disable_flag_override();
    return;
  }
  CLI::Option* option = app.add_option(names);
  if (parameter.is_flag()) {
    option->take_all();
  } else if (parameter.repeated) {
    option->expected(0, CLI::detail::expected_max_vector_size)->allow_extra_args();
  }
}

absl::Status Collect(const Parameter& parameter, const CLI::App& app, Arguments& arguments) {
  std::vector<std::string> values = app.get_option(parameter.name)->results();
  if (!values.empty()) {
    arguments.MarkGiven(parameter.name);
    if (!parameter.needs.empty() && app.count(parameter.needs) == 0) {
      return absl::InvalidArgumentError(parameter.name + " needs " + parameter.needs);
    }
    for (const std::string& other : parameter.excludes) {
      if (app.count(other) == 0) continue;
      return absl::InvalidArgumentError(parameter.name + " cannot be used with " + other);
    }
  } else if (const char* value = std::getenv(parameter.env_name.c_str()); value && *value) {
    values = {value};
  } else if (!parameter.default_value.empty()) {
    values = {parameter.default_value};
  } else if (parameter.required) {
    return absl::InvalidArgumentError(parameter.name + " is required");
  }
  for (const std::string& value : values) RETURN_IF_ERROR(CheckValue(parameter, value));
  arguments.Set(parameter.name, std::move(values));
  return absl::OkStatus();
}

absl::Status Parse(const Command& command, std::vector<std::string> words, Arguments& arguments) {
  if (!command.trailing_args.empty()) {
    const auto dashes = std::ranges::find(words, "--");
    arguments.Set(command.trailing_args,
                  {dashes == words.end() ? dashes : dashes + 1, words.end()});
    words.erase(dashes, words.end());
  }
  CLI::App app;
  app.allow_extras();
  for (const Parameter& parameter : command.parameters) Declare(parameter, app);
  try {
    // CLI11 expects the words in reverse order.
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::ArgumentMismatch& error) {
    // CLI11's words are "--flag: 1 required  missing" or "flag was given a disallowed ...".
    const std::string what = error.what();
    const std::string flag = what.substr(0, what.find_first_of(": "));
    return absl::InvalidArgumentError(flag.starts_with('-') ? flag + " needs a value"
                                                            : "--" + flag + " takes no value");
  } catch (const CLI::ParseError& error) {
    return absl::InvalidArgumentError(error.what());
  }
  for (const std::string& extra : app.remaining()) {
    if (extra == "--") continue;
    if (extra.starts_with('-')) return absl::InvalidArgumentError("unknown option " + Quote(extra));
    return absl::InvalidArgumentError(
        absl::StrCat("unexpected argument ", Quote(extra),
                     command.trailing_args.empty() ? "" : "; a command goes after \"--\""));
  }
  for (const Parameter& parameter : command.parameters) {
    RETURN_IF_ERROR(Collect(parameter, app, arguments));
  }
  return absl::OkStatus();
}

ExitCode ExitCodeFor(const Command& command, absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
      return kBadInput;
    case absl::StatusCode::kNotFound:
      return kNotFound;
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kDeadlineExceeded:
      return command.is_long_running ? kFailure : kUnreachable;
    default:
      return kFailure;
  }
}

CommandResult RunSelected(const Selection& selection) {
  if (selection.command->run == nullptr) {
    PrintError(HelpFor(*selection.command, selection.path));
    return kBadInput;
  }
  Arguments arguments;
  if (absl::Status parsed = Parse(*selection.command, selection.words, arguments); !parsed.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat(parsed.message(), ". See `", selection.path, " --help`."));
  }
  ASSIGN_OR_RETURN(const int code, selection.command->run(arguments));
  RETURN_IF_ERROR(OutputStatus());
  return code;
}

}  // namespace

int Dispatch(const Command& root, std::vector<std::string> words) {
  if (words.size() == 1 && words[0] == "--version") words[0] = "version";
  Selection selection{.command = &root, .path = root.name};
  const absl::Status selected = Select(words, selection);
  const auto first = selection.words.begin();
  const auto dashes = std::ranges::find(selection.words, "--");
  if (selected.ok() && std::any_of(first, dashes, AsksForHelp)) {
    Print(HelpFor(*selection.command, selection.path));
    return kSuccess;
  }

  const CommandResult outcome = selected.ok() ? RunSelected(selection) : selected;
  if (outcome.ok()) return *outcome;
  PrintNote("berth: ", outcome.status().message());
  // The switch is looked for in the raw words, so that it also applies when parsing has failed.
  const bool yields = std::ranges::any_of(selection.command->parameters, [&](const Parameter& p) {
    return p.forwards_exit_code && std::find(first, dashes, p.name) != dashes;
  });
  return yields ? kNoContainerCode : ExitCodeFor(*selection.command, outcome.status().code());
}

}  // namespace berth::cli
