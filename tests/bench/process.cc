#include "tests/bench/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <optional>
#include <utility>

#include "tests/bench/require.h"

namespace berth::bench {
namespace {

std::optional<std::string> RestOfLine(const std::string& path, absl::string_view marker) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line) && !file.eof();) {
    const size_t at = absl::string_view(line).find(marker);
    if (at != absl::string_view::npos) return line.substr(at + marker.size());
  }
  return std::nullopt;
}

}  // namespace

Process::Process(std::vector<std::string> arguments, std::string log_path,
                 std::vector<std::string> environment)
    : log_path_(std::move(log_path)) {
  std::vector<char*> words;
  for (std::string& argument : arguments) words.push_back(argument.data());
  words.push_back(nullptr);
  // No BERTH_ variable of the user's may steer it.
  std::vector<char*> variables;
  for (std::string& variable : environment) variables.push_back(variable.data());
  variables.push_back(nullptr);
  const int log = open(log_path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  Require(log >= 0, "cannot write ", log_path_);
  pid_ = fork();
  Require(pid_ >= 0, "cannot fork");
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(log, STDERR_FILENO);
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
    execve(words[0], words.data(), variables.data());
    _exit(127);
  }
  close(log);
}

Process::~Process() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::string Process::AwaitLog(absl::string_view marker) const {
  std::optional<std::string> rest;
  Await(absl::StrCat(marker, " in ", log_path_), [&] {
    Require(waitpid(pid_, nullptr, WNOHANG) == 0, "a program has exited; see ", log_path_);
    rest = RestOfLine(log_path_, marker);
    return rest.has_value();
  });
  return *rest;
}

std::string Process::AwaitLastWords(absl::string_view marker) {
  AwaitEnd();
  const std::optional<std::string> rest = RestOfLine(log_path_, marker);
  Require(rest.has_value(), "a program has not said ", marker, "; see ", log_path_);
  return *rest;
}

void Process::AwaitEnd() {
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  Require(status == 0, "a program has failed; see ", log_path_);
}

void Process::Signal(int signal) const { kill(pid_, signal); }

absl::Duration Process::cpu_time() const {
  clockid_t clock = 0;
  timespec time{};
  Require(clock_getcpuclockid(pid_, &clock) == 0 && clock_gettime(clock, &time) == 0,
          "cannot read a program's CPU time; see ", log_path_);
  return absl::DurationFromTimespec(time);
}

double Process::StatusMib(absl::string_view field) const {
  const auto kibibytes = RestOfLine(absl::StrCat("/proc/", pid_, "/status"), field);
  Require(kibibytes.has_value(), "cannot read a program's memory; see ", log_path_);
  return std::stod(*kibibytes) / 1024;
}

}  // namespace berth::bench
