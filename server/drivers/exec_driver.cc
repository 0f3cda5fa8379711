#include "server/drivers/exec_driver.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "server/drivers/program.h"

namespace berth {
namespace {

using absl::StrCat;

constexpr size_t kMaxIdBytes = 255;
constexpr size_t kMaxListed = 200'000;

// This is stricter than the rule for host ids, so that a table, a JSON document or an error message
// is not mistaken for a list of ids.
bool IsMachineId(absl::string_view text) {
  return text.size() <= kMaxIdBytes && absl::ascii_isalnum(text.front()) &&
         std::ranges::all_of(
             text, [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("-_.:/@", c); });
}

// A bad line fails the whole listing, because skipping it could make a machine seem to be gone.
absl::StatusOr<std::vector<ListedMachine>> ParseListing(absl::string_view listing) {
  std::vector<ListedMachine> members;
  absl::flat_hash_set<absl::string_view> seen;
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(listing, '\n')) {
    ++number;
    const absl::string_view id = absl::StripAsciiWhitespace(line);
    if (id.empty()) continue;
    if (!IsMachineId(id)) {
      return absl::DataLossError(StrCat("`list` printed ", Quote(id), " on line ", number,
                                        ", which is not an id; print ",
                                        "one id a line, and anything else to standard error"));
    }
    if (seen.insert(id).second) members.push_back({.id = std::string(id)});
    if (members.size() > kMaxListed) {
      return absl::DataLossError(StrCat("`list` printed more than ", Counted(kMaxListed, "id")));
    }
  }
  return members;
}

std::vector<std::string> EnvironmentFor(const DriverCall& call, const std::string& server) {
  std::vector<std::string> environment = {
      "BERTH_GROUP=" + call.group, "BERTH_CLUSTER=" + call.cluster, "BERTH_SERVER=" + server};
  // A variable that does not apply is removed, because the server's own environment may have it if
  // a driver launched the server's host.
  const auto set = [&](bool applies, absl::string_view name, const absl::AlphaNum& value) {
    environment.push_back(applies ? StrCat(name, "=", value) : std::string(name));
  };
  const bool has_machine = !call.machines.empty();
  set(has_machine, "BERTH_INSTANCE_ID", has_machine ? call.machines.front() : "");
  set(has_machine, "BERTH_ZONE", call.zone);
  set(has_machine, "BERTH_JOIN_TOKEN", call.join_token);
  set(has_machine, "BERTH_INSTANCE_TYPE", call.type.name);
  const bool launches = call.verb == DriverCall::kLaunch;
  for (const Resource resource : kAllResources) {
    set(launches, InfoOf(resource).variable, call.type.capacity.Whole(resource));
  }
  set(launches, "BERTH_GPU_MODEL", call.type.gpu_model);
  set(launches, "BERTH_ARCHITECTURE", call.type.architecture);
  return environment;
}

class ExecDriver final : public GroupDriver {
 public:
  explicit ExecDriver(std::vector<std::string> command) : command_(std::move(command)) {}

  absl::Status Run(const DriverCall& call, const std::string& server, const CallDeadline& deadline,
                   DriverResult& result) override {
    Program program{.arguments = command_,
                    .environment = EnvironmentFor(call, server),
                    .is_query = call.verb == DriverCall::kList};
    switch (call.verb) {
      case DriverCall::kList:
        program.arguments.emplace_back("list");
        break;
      case DriverCall::kLaunch:
        program.arguments.emplace_back("launch");
        break;
      case DriverCall::kTerminate:
        program.arguments.emplace_back("terminate");
        break;
      default:
        return absl::UnimplementedError("an exec group has no size or protection of its own");
    }
    ASSIGN_OR_RETURN(const std::string output, RunProgram(program, deadline));
    ASSIGN_OR_RETURN(result.members, ParseListing(output));
    return absl::OkStatus();
  }

 private:
  const std::vector<std::string> command_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GroupDriver>> NewExecDriver(const std::string& field,
                                                           const config::v1::InstanceGroup& group) {
  ASSIGN_OR_RETURN(
      std::vector<std::string> command,
      CheckedCommand(field + ".command", {group.command().begin(), group.command().end()}));
  return std::make_unique<ExecDriver>(std::move(command));
}

}  // namespace berth
