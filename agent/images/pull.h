#pragma once

#include <stop_token>
#include <string>

#include "agent/core/task_spec.h"
#include "agent/docker_api/docker_client.h"
#include "agent/images/image_ledger.h"
#include "agent/images/registry_logins.h"
#include "agent/options.h"

// Pulls the image of one container. docs/operations/images.md has the rules.
namespace berth::agent {

struct ImageServices {
  DockerClient& engine;
  ImageLedger& ledger;
  const ImageOptions options;
  const RegistryLogins logins{options};
};

struct PullRequest {
  std::string image;
  // The task's repositoryCredentials, from EncodeLogin. If empty, the host's login is used.
  std::string login;
};

// The task's secrets must have arrived.
PullRequest PullRequestFor(const TaskSpec& spec, int index);

enum class PullFailure {
  kTransient,  // Another attempt may succeed.
  kRefused,    // The registry does not accept the credentials, or their absence.
  kPermanent,
};

// Classifies a failure by its text, because Docker passes on a registry's answer in no other form.
PullFailure Classify(const absl::Status& failure);

// Makes sure that the host has the image. Returns its digest in the registry, or its id if it came
// from no registry. It blocks, waits while Docker is unreachable, and may run on any thread.
absl::StatusOr<std::string> EnsureImage(ImageServices& images, const PullRequest& request,
                                        const std::stop_token& stop);

}  // namespace berth::agent
