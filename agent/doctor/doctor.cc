#include "agent/doctor/doctor.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "agent/doctor/checks.h"
#include "agent/host/json.h"
#include "agent/host/state_folder.h"
#include "agent/registration/host_description.h"
#include "base/text.h"

namespace berth::agent {
namespace {

Finding CheckState(const std::string& folder, const absl::StatusOr<v1::SavedInstance>& instance) {
  constexpr char kRemedy[] = "run this as the agent's user, or give another --state-dir";
  if (!instance.ok()) return FindingOf(instance.status(), Finding::kFailed, kRemedy);
  const std::filesystem::path existing = NearestExisting(folder);
  if (std::error_code error; !std::filesystem::is_directory(existing, error) ||
                             access(existing.c_str(), W_OK | X_OK) != 0) {
    return {.verdict = Finding::kFailed,
            .detail = existing.string() + " is not a folder that this user can write to",
            .remedy = kRemedy};
  }
  return Passed(instance->instance_id().empty()
                    ? folder + " has no instance yet"
                    : absl::StrCat(folder, " has instance ", instance->instance_id()));
}

Finding CheckSize(const HostOptions& options) {
  const absl::StatusOr<v1::Hello> hello = DescribeHost(options, 0, {});
  if (!hello.ok()) return FindingOf(hello.status(), Finding::kFailed, "correct the agent's flags");
  return Passed(absl::StrCat(hello->host_id(), " offers ", WithCommas(hello->cpu()),
                             " CPU units and ", WithCommas(hello->memory_mib()), " MiB of memory"));
}

}  // namespace

absl::string_view NameOf(Finding::Verdict verdict) {
  constexpr std::array kNames{"ok", "skipped", "warning", "failed"};
  return kNames[verdict];
}

Finding FindingOf(const absl::Status& error, Finding::Verdict verdict, std::string remedy) {
  const std::string message(error.message());
  const size_t mark = message.find("; ");
  return {.verdict = verdict,
          .detail = message.substr(0, mark),
          .remedy = mark == std::string::npos ? std::move(remedy) : message.substr(mark + 2)};
}

std::vector<Finding> RunChecks(const HostOptions& options, const std::stop_token& stop) {
  std::vector<Finding> findings;
  const auto add = [&](const char* check, Finding finding) {
    findings.emplace_back(std::move(finding)).check = check;
  };
  const Finding no_engine = Skipped("it needs Docker");
  DockerClient engine(options.docker_socket);
  std::optional<DockerInfo> info;
  const absl::StatusOr<v1::SavedInstance> instance = StateFolder::PeekAtInstance(options.state_dir);

  add("host", CheckSize(options));
  add("state", CheckState(options.state_dir, instance));
  add("docker", CheckDocker(engine, info, stop));
  add("cgroups", info ? CheckCgroups(*info) : no_engine);
  add("disk", CheckDisk(options, info ? &*info : nullptr));
  add("registries", CheckLogins(options.images));
  add("cni", CheckCni(options));
  add("metadata", info ? CheckMetadata(options, engine, stop) : no_engine);
  add("gpu", CheckGpus("/sys/bus/pci/devices", engine, stop));
  const Finding no_state = Skipped("it needs the state folder");
  const LinkFindings link =
      instance.ok() ? CheckLink(options, *instance, stop) : LinkFindings{no_state, no_state};
  add("server", link.server);
  add("admission", link.admission);
  add("clock", link.clock ? CheckClock(*link.clock) : Skipped("it needs the server"));
  return findings;
}

bool IsHealthy(const std::vector<Finding>& findings) {
  return std::ranges::count(findings, Finding::kFailed, &Finding::verdict) == 0;
}

std::string FindingsAsJson(const std::vector<Finding>& findings) {
  Json report = {{"healthy", IsHealthy(findings)}};
  for (const Finding& finding : findings) {
    Json check = {{"name", finding.check},
                  {"status", std::string(NameOf(finding.verdict))},
                  {"detail", finding.detail}};
    if (!finding.remedy.empty()) check["remedy"] = finding.remedy;
    report["checks"].push_back(std::move(check));
  }
  return report.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

}  // namespace berth::agent
