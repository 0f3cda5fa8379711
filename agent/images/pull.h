#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "agent/core/runtime.h"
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
  v1::ImagePin pin;  // If this names an image, it takes the place of the tag.
};

struct HostImage {
  PulledImage pulled;
  std::string fixed_name;  // A name that no other image can take: one with its digest, or its id.
};

// The task's secrets must have arrived.
PullRequest PullRequestFor(const TaskSpec& spec, int index);

// Returns the names under which the host may have the request's pinned image, the best first.
std::vector<std::string> PinnedNames(const PullRequest& request);

enum class PullFailure {
  kTransient,  // Another attempt may succeed.
  kRefused,    // The registry does not accept the credentials, or their absence.
  kPermanent,
};

// Classifies a failure by its status, or else by its text. Older engines, and any engine whose pull
// has begun, pass on a registry's answer in no other form.
PullFailure Classify(const absl::Status& failure);

// Makes sure that the host has the image. The error is INVALID_ARGUMENT if no host could pull it.
// It blocks, waits while Docker is unreachable, and may run on any thread.
absl::StatusOr<HostImage> EnsureImage(ImageServices& images, const PullRequest& request,
                                      const std::stop_token& stop);

}  // namespace berth::agent
