#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "agent/options.h"

// Checks whether an agent with these options would work on this host. The checks change nothing on
// the host or on the server, so an agent may be running meanwhile.
namespace berth::agent {

struct Finding {
  enum Verdict {
    kOk,
    kSkipped,  // It does not apply, or depends on a check that failed.
    kWarning,  // The agent works, but lacks a feature.
    kFailed,
  };

  std::string check;
  Verdict verdict = kOk;
  std::string detail;
  std::string remedy;  // For a warning or a failure.
};

// "ok", "skipped", "warning" or "failed".
absl::string_view NameOf(Finding::Verdict verdict);

// Returns one finding for each check, always in the same order. It blocks.
std::vector<Finding> RunChecks(const HostOptions& options, const std::stop_token& stop);

bool IsHealthy(const std::vector<Finding>& findings);
std::string FindingsAsJson(const std::vector<Finding>& findings);

}  // namespace berth::agent
