#pragma once

#include <stop_token>
#include <string>

#include "agent/core/task_spec.h"
#include "agent/docker/engine.h"
#include "agent/images/image_ledger.h"
#include "agent/images/registry_logins.h"
#include "agent/run.h"

// Getting one container its image. docs/images.md has the rules.
namespace berth::agent {

struct ImageServices {
  Engine& engine;
  ImageLedger& ledger;
  const ImageOptions options;
  const RegistryLogins logins{options};
};

struct PullRequest {
  std::string image;
  std::string login;  // From repositoryCredentials, as EncodeLogin gives it. Empty: the host's.
};

// Requires the task's secrets.
PullRequest PullRequestFor(const TaskSpec& spec, int index);

enum class PullFailure {
  kPassing,  // Another attempt may succeed.
  kRefused,  // The registry does not accept the credentials, or their absence.
  kFinal,
};

// The engine passes on a registry's answer only as prose.
PullFailure Classify(const absl::Status& failure);

// Returns the digest that the image has in its registry, or its id if it is from none. It blocks,
// outlasts an absence of the engine, and any thread may call it.
absl::StatusOr<std::string> ObtainImage(ImageServices& images, const PullRequest& request,
                                        const std::stop_token& stop);

}  // namespace berth::agent
