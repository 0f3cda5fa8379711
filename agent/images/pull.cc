#include "agent/images/pull.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "agent/docker_api/image_name.h"
#include "base/backoff.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "base/waiting.h"

namespace berth::agent {
namespace {

// How long a registry has to answer, with and without a copy of the image to fall back on.
constexpr absl::Duration kRefreshTimeout = absl::Seconds(5);
constexpr absl::Duration kPullTimeout = absl::Minutes(2);
constexpr Backoff kPullBackoff{.first = absl::Seconds(1), .longest = absl::Seconds(30)};

constexpr const char* kRefusals[] = {"unauthorized:",
                                     "401 unauthorized",
                                     "403 forbidden",
                                     "access denied",
                                     "denied:",
                                     "error from registry: denied",
                                     "error from registry: unauthorized",
                                     "authorization failed",
                                     "authentication required",
                                     "no basic auth credentials"};
constexpr const char* kMissingImages[] = {"manifest unknown", "invalid reference format"};
constexpr const char* kWrongPlatforms[] = {"no matching manifest", "no match for platform",
                                           "cannot be used on this platform"};

bool SaysAnyOf(const absl::Status& failure, std::span<const char* const> phrases) {
  const std::string words = absl::AsciiStrToLower(failure.message());
  return std::ranges::any_of(phrases,
                             [&](const char* phrase) { return absl::StrContains(words, phrase); });
}

// A refusal of the host's own login, or of none, may well not hold on another host.
bool FailsOnEveryHost(const absl::Status& failure, const PullRequest& request) {
  if (Classify(failure) == PullFailure::kRefused) return !request.login.empty();
  // Another host may still have its copy of a pinned digest that the registry has deleted.
  return Classify(failure) == PullFailure::kPermanent && request.pin.digest().empty() &&
         !SaysAnyOf(failure, kWrongPlatforms);
}

std::string WithDigest(const std::string& image, const std::string& digest) {
  return absl::StrCat(ParseImageName(image).repository, "@", digest);
}

std::string NameToPull(const PullRequest& request) {
  return request.pin.digest().empty() ? request.image
                                      : WithDigest(request.image, request.pin.digest());
}

// Returns the image's digest in the repository of `name`, or else in any, or else its id.
std::string DigestOf(const ImageInfo& image, const std::string& name) {
  std::string digest = image.id;
  for (const std::string& known : image.digests) {
    digest = ParseImageName(known).version;
    if (FullRepository(known) == FullRepository(name)) break;
  }
  return digest;
}

// `digest` is what the registry has just called the image, or empty. An image can have several,
// since two lists of platforms can share the entry for this host's.
HostImage DescribeImage(ImageServices& images, const PullRequest& request, const ImageInfo& image,
                        std::string digest, bool is_from_cache) {
  const ImageName wanted = ParseImageName(NameToPull(request));
  if (wanted.is_pinned) digest = wanted.version;
  if (digest.empty()) digest = DigestOf(image, request.image);
  const std::string by_digest = WithDigest(request.image, digest);
  const bool has_digest = IsNameOf(image, FullImageName(by_digest));
  // With containerd's store, an image that was built here has a digest too, which is its id.
  const bool was_pulled = !is_from_cache || digest != image.id || images.ledger.Brought(image.id);
  return {.pulled = {.digest = std::move(digest),
                     .id = image.id,
                     .is_in_registry = has_digest && was_pulled,
                     .is_from_cache = is_from_cache},
          .fixed_name = has_digest ? by_digest : image.id};
}

absl::Status WithNote(const absl::Status& status, absl::string_view note) {
  return {status.code(), absl::StrCat(status.message(), " (", note, ")")};
}

// A public image needs no login, so an error in finding one matters only if the pull fails.
absl::StatusOr<std::string> Pull(ImageServices& images, const PullRequest& request,
                                 absl::Duration timeout, const std::stop_token& stop) {
  const absl::StatusOr<std::string> login =
      request.login.empty() ? images.logins.For(request.image, stop) : request.login;
  absl::StatusOr<std::string> digest =
      images.engine.PullImage(NameToPull(request), login.value_or(""), timeout, stop);
  if (digest.ok() || login.ok()) return digest;
  return WithNote(digest.status(),
                  absl::StrCat("the host has no login: ", login.status().message()));
}

struct HostCopy {
  absl::StatusOr<ImageInfo> image;
  bool is_final = false;  // The registry has nothing better, and need not be asked.
};

// A host that lacks every build of a pin without a digest goes by the tag.
HostCopy FindCopy(ImageServices& images, const PullRequest& request, const std::stop_token& stop) {
  // The registry still has its say on a task's own credentials, so that revoking them takes effect.
  const bool checks_login = !request.login.empty() && !request.pin.digest().empty();
  for (const std::string& name : PinnedNames(request)) {
    absl::StatusOr<ImageInfo> image = images.engine.InspectImage(name, stop);
    if (!absl::IsNotFound(image.status())) return {std::move(image), !checks_login};
  }
  return {images.engine.InspectImage(NameToPull(request), stop),
          ParseImageName(request.image).is_pinned};
}

absl::StatusOr<HostImage> Attempt(ImageServices& images, const PullRequest& request,
                                  const std::stop_token& stop) {
  // Wait for a removal that began before the caller took its lease.
  MutexLock no_removal(images.ledger.removal);
  no_removal.Unlock();
  const auto [copy, is_final] = FindCopy(images, request, stop);
  if (absl::IsUnavailable(copy.status())) return copy.status();

  const PullPolicy policy = images.options.pull_policy;
  const bool has_own_login = !request.login.empty();
  const std::string hash = images.ledger.HashOf(request.login);
  const ImageLedger::Access access =
      copy.ok() ? images.ledger.AccessTo(*copy, hash) : ImageLedger::Access{.open = false};
  const bool may_fall_back = policy != PullPolicy::kAlways && (access.open || access.proven);
  if (may_fall_back && (!has_own_login || access.proven) &&
      (policy == PullPolicy::kPreferCached || is_final)) {
    return DescribeImage(images, request, *copy, "", /*is_from_cache=*/true);
  }

  const std::string name = NameToPull(request);
  std::string digest;
  const absl::StatusOr<ImageInfo> pulled = images.ledger.RecordPull(
      name, hash, copy.ok() ? &*copy : nullptr, [&]() -> absl::StatusOr<ImageInfo> {
        ASSIGN_OR_RETURN(
            digest, Pull(images, request, may_fall_back ? kRefreshTimeout : kPullTimeout, stop));
        return images.engine.InspectImage(name, stop);
      });
  if (pulled.ok()) return DescribeImage(images, request, *pulled, digest, /*is_from_cache=*/false);
  const absl::Status& failure = pulled.status();
  if (absl::IsUnavailable(failure) || stop.stop_requested()) return failure;
  if (copy.ok() && !access.open && !access.proven) {
    return WithNote(failure, "the host's copy came by other repositoryCredentials");
  }
  // A registry also refuses a name that it does not have, such as that of an image built on this
  // host. So a refusal counts as a verdict on credentials only if the task gave some.
  if (!may_fall_back || (has_own_login && Classify(failure) == PullFailure::kRefused)) {
    return failure;
  }
  Log(LogLevel::kInfo, "using the host's copy of an image that could not be pulled",
      {{"image", name}, {"error", failure.message()}});
  return DescribeImage(images, request, *copy, "", /*is_from_cache=*/true);
}

absl::Status FinalFailure(absl::Status failure, const PullRequest& request, int attempts) {
  if (FailsOnEveryHost(failure, request)) failure = absl::InvalidArgumentError(failure.message());
  if (attempts > 1) failure = WithNote(failure, "after " + Counted(attempts, "attempt"));
  if (request.pin.digest().empty()) return failure;
  return WithNote(failure,
                  "the tag is pinned to the digest that the first task pulled; a new "
                  "deployment or job resolves it again");
}

}  // namespace

PullRequest PullRequestFor(const TaskSpec& spec, int index) {
  PullRequest request{.image = spec.container(index).image()};
  if (const v1::ContainerSecrets& secrets = spec.SecretsOf(index); secrets.has_registry_login()) {
    request.login = EncodeLogin(request.image, secrets.registry_login().username(),
                                secrets.registry_login().password());
  }
  return request;
}

std::vector<std::string> PinnedNames(const PullRequest& request) {
  std::vector<std::string> names(request.pin.ids().begin(), request.pin.ids().end());
  if (!request.pin.digest().empty()) names.insert(names.begin(), NameToPull(request));
  return names;
}

PullFailure Classify(const absl::Status& failure) {
  if (absl::IsPermissionDenied(failure) || SaysAnyOf(failure, kRefusals))
    return PullFailure::kRefused;
  const bool is_permanent = absl::IsNotFound(failure) || SaysAnyOf(failure, kMissingImages) ||
                            SaysAnyOf(failure, kWrongPlatforms);
  return is_permanent ? PullFailure::kPermanent : PullFailure::kTransient;
}

absl::StatusOr<HostImage> EnsureImage(ImageServices& images, const PullRequest& request,
                                      const std::stop_token& stop) {
  for (int attempt = 1;; ++attempt) {
    absl::StatusOr<HostImage> image;
    absl::Status result = RetryWhileUnavailable(
        stop, [&] { return (image = Attempt(images, request, stop)).status(); });
    if (result.ok()) return image;
    if (stop.stop_requested() || attempt >= images.options.pull_attempts ||
        Classify(result) != PullFailure::kTransient) {
      return FinalFailure(result, request, attempt);
    }
    Log(LogLevel::kWarning, "an image could not be pulled, and will be tried again",
        {{"image", request.image}, {"attempt", attempt}, {"error", result.message()}});
    if (!Sleep(WithJitter(kPullBackoff.Delay(attempt - 1), 0.5), stop)) return result;
  }
}

}  // namespace berth::agent
