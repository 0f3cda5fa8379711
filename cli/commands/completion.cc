// `berth completion`, which generates a shell's completion script from the commands' descriptions.

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "cli/commands/commands.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

// When the script has no suggestion, the shell falls back to file names.
constexpr absl::string_view kScript =
    R"(# Prints what may follow a command or a flag, and fails for anything else.
_berth_after() {
  case $1 in
@CASES@    *) return 1 ;;
  esac
}

_berth() {
  local command=berth typed=${COMP_WORDS[COMP_CWORD]} index word
  COMPREPLY=()
  for ((index = 1; index < COMP_CWORD; index++)); do
    word=${COMP_WORDS[index]}
    [[ $word != -- ]] || return 0
    if [[ $word != -* ]] && _berth_after "$command $word" >/dev/null; then command+=" $word"; fi
  done
  local words
  [[ ${word:-} == -* ]] && words=$(_berth_after "$command $word") || words=$(_berth_after "$command")
  local IFS=$' \n'
  if [[ $typed == -* ]]; then
    COMPREPLY=($(compgen -W "$words" -- "$typed"))
  else
    COMPREPLY=($(compgen -W "$words" -X '-*' -- "$typed"))
  fi
  return 0
}

complete -o default -F _berth berth
)";

void AddCases(const Command& command, const std::string& path, std::string& cases) {
  const auto add = [&](const std::string& after, const std::vector<std::string>& words) {
    absl::StrAppend(&cases, "    '", after, "') echo '", absl::StrJoin(words, " "), "' ;;\n");
  };
  std::vector<std::string> words{"--help"};
  for (const Command& below : command.subcommands) {
    words.push_back(below.name);
    AddCases(below, absl::StrCat(path, " ", below.name), cases);
  }
  for (const Parameter& parameter : command.parameters) {
    if (!parameter.is_flag()) {
      words.insert(words.end(), parameter.choices.begin(), parameter.choices.end());
      continue;
    }
    words.push_back(parameter.name);
    if (!parameter.value.empty()) add(absl::StrCat(path, " ", parameter.name), parameter.choices);
  }
  add(path, words);
}

CommandResult PrintScript(const Arguments& arguments) {
  if (arguments.Text("SHELL") == "zsh") Print("autoload -U +X bashcompinit && bashcompinit\n\n");
  std::string cases;
  AddCases(RootCommand(), "berth", cases);
  Print(absl::StrReplaceAll(kScript, {{"@CASES@", cases}}));
  return kSuccess;
}

}  // namespace

Command CompletionCommand() {
  return {.name = "completion",
          .summary = "Print a script that completes commands and flags in a shell",
          .parameters = {{.name = "SHELL",
                          .help = "The shell",
                          .choices = {"bash", "zsh"},
                          .required = true}},
          .examples = {"berth completion bash > ~/.local/share/bash-completion/completions/berth"},
          .run = PrintScript};
}

}  // namespace berth::cli
