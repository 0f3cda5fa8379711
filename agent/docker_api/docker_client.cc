#include "agent/docker_api/docker_client.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "agent/docker_api/image_name.h"
#include "agent/host/json.h"
#include "base/backoff.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "base/waiting.h"

namespace berth::agent {
namespace {

// Device requests came with 1.40. Nothing that the agent uses differs between these two.
constexpr int kOldestApiMinor = 40;
constexpr int kPreferredApiMinor = 44;
constexpr absl::Duration kVersionTimeout = absl::Seconds(10);
constexpr absl::Duration kQueryTimeout = absl::Seconds(20);
constexpr absl::Duration kPullIdleTimeout = absl::Minutes(10);
constexpr absl::Duration kStopMargin = absl::Minutes(1);
constexpr Backoff kStepBackoff{.first = absl::Milliseconds(250), .longest = absl::Seconds(30)};
constexpr size_t kMaxLineBytes = size_t{1} << 20;
// Docker keeps this much of what a health check prints.
constexpr size_t kMaxCheckOutputBytes = 4096;

// Returns a callback that parses a stream with one JSON value on each line.
std::function<bool(absl::string_view)> EachLine(std::function<void(const Json&)> on_value) {
  return [on_value = std::move(on_value), rest = std::string()](absl::string_view piece) mutable {
    absl::StrAppend(&rest, piece);
    size_t start = 0;
    for (size_t end = 0; (end = rest.find('\n', start)) != std::string::npos; start = end + 1) {
      on_value(ParseJson(absl::string_view(rest).substr(start, end - start)));
    }
    rest.erase(0, start);
    return rest.size() <= kMaxLineBytes;
  };
}

std::string LabelFilter(const std::string& label, Json filters = Json::object()) {
  filters["label"] = Json::array({label});
  return "filters=" + UrlEscape(ToText(filters));
}

std::vector<std::string> Pluck(const Json& objects, const std::string& key) {
  std::vector<std::string> values;
  for (const Json& object : objects) values.push_back(TextOf(Member(object, key)));
  return values;
}

// Docker writes the year 1 for a time that has not happened.
int64_t MicrosOf(const Json& text) {
  absl::Time time;
  if (!absl::ParseTime(absl::RFC3339_full, TextOf(text), &time, nullptr)) return 0;
  return std::max<int64_t>(absl::ToUnixMicros(time), 0);
}

std::string UnixTime(int64_t micros) {
  return absl::StrFormat("%d.%06d000", micros / 1'000'000, micros % 1'000'000);
}

std::vector<NetworkBinding> BindingsOf(const Json& ports) {
  std::vector<NetworkBinding> bindings;
  for (const auto& [key, hosts] : ports.items()) {
    const std::pair<std::string, std::string> port_and_protocol = absl::StrSplit(key, '/');
    for (const Json& host : hosts) {
      const std::string address = TextOf(Member(host, "HostIp"));
      int container_port = 0;
      int host_port = 0;
      // Each port is listed a second time, for IPv6.
      if (absl::StrContains(address, ':') ||
          !absl::SimpleAtoi(port_and_protocol.first, &container_port) ||
          !absl::SimpleAtoi(TextOf(Member(host, "HostPort")), &host_port)) {
        continue;
      }
      NetworkBinding& binding = bindings.emplace_back();
      binding.set_bind_ip(address.empty() ? "0.0.0.0" : address);
      binding.set_container_port(container_port);
      binding.set_host_port(host_port);
      binding.set_protocol(port_and_protocol.second);
    }
  }
  std::ranges::stable_sort(bindings, {}, &NetworkBinding::container_port);
  return bindings;
}

std::string LastCheckOutput(const Json& checks) {
  if (!checks.is_array() || checks.empty()) return "";
  std::string output = TextOf(Member(checks.back(), "Output"));
  // Drop a line that Docker has cut short, since it may end with a part of a secret.
  if (output.size() >= kMaxCheckOutputBytes) output.erase(output.rfind('\n') + 1);
  return output;
}

ContainerSnapshot SnapshotOf(const Json& container) {
  const Json& state = Member(container, "State");
  const std::string health = TextOf(Member(Member(state, "Health"), "Status"));
  ContainerSnapshot snapshot{
      .started_at = MicrosOf(Member(state, "StartedAt")),
      .finished_at = MicrosOf(Member(state, "FinishedAt")),
      .exit_code = NumberOf(Member(state, "ExitCode")),
      .out_of_memory = IsTrue(Member(state, "OOMKilled")),
      .bindings = BindingsOf(Member(Member(container, "NetworkSettings"), "Ports"))};
  if (health == "healthy") snapshot.health = v1::HEALTH_HEALTHY;
  if (health == "unhealthy") {
    snapshot.health = v1::HEALTH_UNHEALTHY;
    snapshot.health_output = LastCheckOutput(Member(Member(state, "Health"), "Log"));
  }
  if (IsTrue(Member(state, "Running"))) {
    snapshot.state = ContainerSnapshot::State::kRunning;
  } else if (snapshot.started_at != 0) {
    snapshot.state = ContainerSnapshot::State::kExited;
  }
  return snapshot;
}

std::string ContainerPath(const std::string& id) { return "/containers/" + UrlEscape(id); }
std::string ImagePath(const std::string& name) { return "/images/" + UrlEscape(name, "/:@"); }

}  // namespace

absl::StatusOr<int> ChooseApiMinor(absl::string_view oldest, absl::string_view newest) {
  const auto minor_of = [](absl::string_view version) {
    int minor = 0;
    return absl::ConsumePrefix(&version, "1.") && absl::SimpleAtoi(version, &minor) ? minor : 0;
  };
  if (minor_of(newest) < kOldestApiMinor) {
    return absl::UnavailableError(absl::StrCat("the engine's API has version ", Quote(newest),
                                               ", and the agent needs Docker 19.03 or later"));
  }
  return std::max(minor_of(oldest), std::min(minor_of(newest), kPreferredApiMinor));
}

// Returns the body of a successful response. Any other status becomes an error.
absl::StatusOr<std::string> DockerClient::Exchange(const HttpClientRequest& request, Stop stop) {
  absl::StatusOr<HttpClientResponse> response =
      SendHttp({.url = "http://docker", .unix_socket = socket_path_}, request, stop);
  const absl::string_view cause = response.status().message();
  if (absl::IsUnavailable(response.status())) {
    return absl::UnavailableError(
        absl::StrCat("cannot talk to the Docker engine at ", Printable(socket_path_), ": ", cause));
  }
  if (absl::IsDeadlineExceeded(response.status())) {
    return absl::DeadlineExceededError(absl::StrCat("the Docker engine ", cause));
  }
  RETURN_IF_ERROR(response.status());
  ++answer_count_;
  // 304 means that the container is already in the requested state.
  if (response->code / 100 == 2 || response->code == 304) return std::move(response->body);
  std::string message = TextOf(Member(ParseJson(response->body), "message"));
  if (message.empty()) {
    message =
        absl::StrCat("HTTP ", response->code, " ", absl::StripAsciiWhitespace(response->body));
  }
  if (response->code == 401 || response->code == 403) return absl::PermissionDeniedError(message);
  if (response->code == 404) return absl::NotFoundError(message);
  return response->code == 409 ? absl::AlreadyExistsError(message) : absl::UnknownError(message);
}

absl::Status DockerClient::Ping(Stop stop) {
  return Exchange({.target = "/_ping", .answer_timeout = kQueryTimeout}, stop).status();
}

absl::StatusOr<std::string> DockerClient::Negotiate(Stop stop) {
  const absl::StatusOr<std::string> body =
      Exchange({.target = "/version", .answer_timeout = kVersionTimeout}, stop);
  // Any failure here is UNAVAILABLE, because the caller's own request has not been sent yet.
  if (!body.ok()) return absl::UnavailableError(body.status().message());
  const Json version = ParseJson(*body);
  ASSIGN_OR_RETURN(api_minor_, ChooseApiMinor(TextOf(Member(version, "MinAPIVersion")),
                                              TextOf(Member(version, "ApiVersion"))));
  return TextOf(Member(version, "Version"));
}

absl::StatusOr<std::string> DockerClient::Versioned(const std::string& target, Stop stop) {
  int minor = 0;
  while ((minor = api_minor_) == 0) RETURN_IF_ERROR(Negotiate(stop).status());
  return absl::StrCat("/v1.", minor, target);
}

absl::StatusOr<std::string> DockerClient::Call(HttpClientRequest request, Stop stop) {
  ASSIGN_OR_RETURN(request.target, Versioned(request.target, stop));
  absl::StatusOr<std::string> body = Exchange(request, stop);
  // Negotiate again, because Docker may come back as another version.
  if (absl::IsUnavailable(body.status())) api_minor_ = 0;
  return body;
}

// A call that streams its progress can still fail after it has answered with 200.
absl::StatusOr<std::string> DockerClient::CallWithProgress(HttpClientRequest request, Stop stop) {
  std::string error;
  std::string digest;
  request.on_body = EachLine([&](const Json& line) {
    const std::string status = TextOf(Member(line, "status"));
    if (absl::string_view rest = status; absl::ConsumePrefix(&rest, "Digest: ")) {
      digest = std::string(rest);
    }
    if (error.empty()) error = TextOf(Member(Member(line, "errorDetail"), "message"));
    if (error.empty()) error = TextOf(Member(line, "error"));
  });
  RETURN_IF_ERROR(Call(std::move(request), stop).status());
  if (!error.empty()) return absl::UnknownError(error);
  return digest;
}

absl::StatusOr<DockerInfo> DockerClient::Describe(Stop stop) {
  ASSIGN_OR_RETURN(const std::string body,
                   Call({.target = "/info", .answer_timeout = kQueryTimeout}, stop));
  const Json info = ParseJson(body);
  return DockerInfo{
      .id = TextOf(Member(info, "ID")),
      .data_folder = TextOf(Member(info, "DockerRootDir")),
      .cgroup_driver = TextOf(Member(info, "CgroupDriver")),
      .cgroup_version = TextOf(Member(info, "CgroupVersion")),
      .limits_memory = IsTrue(Member(info, "MemoryLimit")),
      .limits_cpu = IsTrue(Member(info, "CpuCfsQuota")) && IsTrue(Member(info, "CPUShares")),
      .live_restore = IsTrue(Member(info, "LiveRestoreEnabled")),
      .is_rootless = absl::StrContains(ToText(Member(info, "SecurityOptions")), "name=rootless"),
      .is_podman = info.contains("BuildahVersion"),
      .keeps_images_in_containerd =
          absl::StrContains(ToText(Member(info, "DriverStatus")), "io.containerd.snapshotter")};
}

absl::StatusOr<std::string> DockerClient::BridgeInterface(Stop stop) {
  ASSIGN_OR_RETURN(const std::string body,
                   Call({.target = "/networks/bridge", .answer_timeout = kQueryTimeout}, stop));
  return TextOf(Member(Member(ParseJson(body), "Options"), "com.docker.network.bridge.name"));
}

absl::StatusOr<ImageInfo> DockerClient::InspectImage(const std::string& name_or_id, Stop stop) {
  ASSIGN_OR_RETURN(const std::string body, Call({.target = ImagePath(name_or_id) + "/json"}, stop));
  const Json details = ParseJson(body);
  ImageInfo image{.id = TextOf(Member(details, "Id"))};
  if (image.id.empty()) return absl::UnknownError("the engine did not describe the image");
  for (const Json& name : Member(details, "RepoTags")) {
    image.tags.push_back(FullImageName(TextOf(name)));
  }
  for (const Json& name : Member(details, "RepoDigests")) {
    image.digests.push_back(FullImageName(TextOf(name)));
  }
  // With containerd's store, an image that was pulled by digest has that among its tags too.
  std::erase_if(image.tags, [](const std::string& tag) { return absl::StrContains(tag, '@'); });
  return image;
}

absl::StatusOr<std::vector<std::string>> DockerClient::ImagesInUse(Stop stop) {
  ASSIGN_OR_RETURN(const std::string body, Call({.target = "/containers/json?all=1"}, stop));
  return Pluck(ParseJson(body), "ImageID");
}

absl::Status DockerClient::RemoveImage(const std::string& name_or_id, Stop stop) {
  return Call({.method = "DELETE", .target = ImagePath(name_or_id) + "?noprune=1"}, stop).status();
}

absl::StatusOr<std::string> DockerClient::PullImage(const std::string& image,
                                                    const std::string& login,
                                                    absl::Duration answer_timeout, Stop stop) {
  const ImageName name = ParseImageName(image);
  HttpClientRequest request{
      .method = "POST",
      .target = absl::StrCat("/images/create?fromImage=", UrlEscape(name.repository),
                             "&tag=", UrlEscape(name.version)),
      .answer_timeout = answer_timeout,
      .idle_timeout = kPullIdleTimeout};
  if (!login.empty()) request.headers.push_back("X-Registry-Auth: " + login);
  return CallWithProgress(std::move(request), stop);
}

absl::Status DockerClient::ImportImage(const std::string& image, std::string archive, Stop stop) {
  return CallWithProgress({.method = "POST",
                           .target = "/images/create?fromSrc=-&repo=" + UrlEscape(image),
                           .body = std::move(archive),
                           .content_type = "application/x-tar"},
                          stop)
      .status();
}

absl::StatusOr<std::string> DockerClient::CreateContainer(const std::string& name,
                                                          std::string config, Stop stop) {
  ASSIGN_OR_RETURN(const std::string body,
                   Call({.method = "POST",
                         .target = "/containers/create?name=" + UrlEscape(name),
                         .body = std::move(config)},
                        stop));
  std::string id = TextOf(Member(ParseJson(body), "Id"));
  if (id.empty()) return absl::UnknownError("the engine gave the container no id");
  return id;
}

absl::StatusOr<std::string> DockerClient::DescribeContainer(const std::string& id_or_name,
                                                            Stop stop) {
  return Call({.target = ContainerPath(id_or_name) + "/json"}, stop);
}

absl::StatusOr<std::string> DockerClient::ContainerStats(const std::string& id, Stop stop) {
  return Call({.target = ContainerPath(id) + "/stats?stream=0",
               .answer_timeout = kQueryTimeout,
               .idle_timeout = kQueryTimeout},
              stop);
}

absl::StatusOr<ContainerInspection> DockerClient::InspectContainer(const std::string& id_or_name,
                                                                   Stop stop) {
  ASSIGN_OR_RETURN(const std::string body, DescribeContainer(id_or_name, stop));
  const Json container = ParseJson(body);
  const Json& networks = Member(Member(container, "NetworkSettings"), "Networks");
  ContainerInspection inspection{.id = TextOf(Member(container, "Id")),
                                 .pid = NumberOf(Member(Member(container, "State"), "Pid")),
                                 .address = TextOf(Member(Member(networks, "bridge"), "IPAddress")),
                                 .snapshot = SnapshotOf(container)};
  if (inspection.id.empty()) return absl::UnknownError("the engine did not describe the container");
  return inspection;
}

absl::Status DockerClient::StartContainer(const std::string& id, Stop stop) {
  return Call({.method = "POST", .target = ContainerPath(id) + "/start"}, stop).status();
}

absl::Status DockerClient::StopContainer(const std::string& id, absl::Duration grace, Stop stop) {
  const int64_t seconds = absl::ToInt64Seconds(absl::Ceil(grace, absl::Seconds(1)));
  return Call({.method = "POST",
               .target = absl::StrCat(ContainerPath(id), "/stop?t=", seconds),
               .answer_timeout = grace + kStopMargin},
              stop)
      .status();
}

absl::Status DockerClient::RemoveContainer(const std::string& id_or_name, Stop stop) {
  return Call({.method = "DELETE", .target = ContainerPath(id_or_name) + "?force=1&v=1"}, stop)
      .status();
}

absl::StatusOr<std::vector<std::string>> DockerClient::ListContainers(const std::string& label,
                                                                      bool only_running,
                                                                      Stop stop) {
  const std::string query = absl::StrCat("all=", only_running ? 0 : 1, "&", LabelFilter(label));
  ASSIGN_OR_RETURN(const std::string body, Call({.target = "/containers/json?" + query}, stop));
  return Pluck(ParseJson(body), "Id");
}

absl::StatusOr<std::vector<ContainerSummary>> DockerClient::ListLabelled(
    const std::string& label_name, bool only_running, Stop stop) {
  const std::string query =
      absl::StrCat("all=", only_running ? 0 : 1, "&", LabelFilter(label_name));
  ASSIGN_OR_RETURN(const std::string body, Call({.target = "/containers/json?" + query}, stop));
  std::vector<ContainerSummary> containers;
  for (const Json& entry : ParseJson(body)) {
    ContainerSummary& container = containers.emplace_back();
    container.id = TextOf(Member(entry, "Id"));
    const std::string state = TextOf(Member(entry, "State"));
    if (state == "created") {
      container.state = ContainerSnapshot::State::kCreated;
    } else if (state == "exited" || state == "dead" || state == "removing") {
      container.state = ContainerSnapshot::State::kExited;
    }
    const Json& created = Member(entry, "Created");
    if (created.is_number_integer())
      container.created_at = absl::ToUnixMicros(absl::FromUnixSeconds(created.get<int64_t>()));
    for (const auto& label : Member(entry, "Labels").items())
      container.labels[label.key()] = TextOf(label.value());
  }
  return containers;
}

absl::Status DockerClient::ReadLogs(const std::string& id, const LogsQuery& request,
                                    std::function<bool(absl::string_view)> on_bytes, Stop stop,
                                    absl::Duration timeout) {
  std::string target = ContainerPath(id) + "/logs?stdout=1&stderr=1";
  if (request.follow) target += "&follow=1";
  if (request.timestamps) target += "&timestamps=1";
  if (request.tail_lines) absl::StrAppend(&target, "&tail=", *request.tail_lines);
  if (request.since != 0) absl::StrAppend(&target, "&since=", UnixTime(request.since));
  return Call({.target = std::move(target),
               .answer_timeout = absl::InfiniteDuration(),
               .idle_timeout = absl::InfiniteDuration(),
               .total_timeout = timeout,
               .on_body = std::move(on_bytes)},
              stop)
      .status();
}

absl::Status DockerClient::CreateVolume(std::string config, Stop stop) {
  return Call({.method = "POST", .target = "/volumes/create", .body = std::move(config)}, stop)
      .status();
}

absl::Status DockerClient::FindVolume(const std::string& name, Stop stop) {
  return Call({.target = "/volumes/" + UrlEscape(name)}, stop).status();
}

absl::Status DockerClient::RemoveVolume(const std::string& name, Stop stop) {
  return Call({.method = "DELETE", .target = "/volumes/" + UrlEscape(name)}, stop).status();
}

absl::StatusOr<std::vector<std::string>> DockerClient::ListVolumes(const std::string& label,
                                                                   Stop stop) {
  ASSIGN_OR_RETURN(const std::string body,
                   Call({.target = "/volumes?" + LabelFilter(label)}, stop));
  return Pluck(Member(ParseJson(body), "Volumes"), "Name");
}

absl::Status DockerClient::FollowEvents(const std::string& label,
                                        const std::function<void()>& on_open,
                                        const std::function<void(DockerEvent)>& on_event,
                                        Stop stop) {
  Json filters;
  filters["type"] = Json::array({"container"});
  filters["event"] = Json::array({"start", "die", "oom", "health_status", "destroy"});
  const auto read_events = EachLine([&](const Json& event) {
    on_event({.container_id = TextOf(Member(Member(event, "Actor"), "ID")),
              .out_of_memory = TextOf(Member(event, "Action")) == "oom"});
  });
  // Docker answers before it subscribes, so ask it to replay the events in between.
  const std::string since = UnixTime(absl::ToUnixMicros(absl::Now()));
  const absl::StatusOr<std::string> ended =
      Call({.target = absl::StrCat("/events?since=", since, "&", LabelFilter(label, filters)),
            .idle_timeout = absl::InfiniteDuration(),
            .on_body =
                [&](absl::string_view piece) {
                  if (piece.empty()) on_open();
                  return read_events(piece);
                }},
           stop);
  api_minor_ = 0;
  return ended.ok() ? absl::UnavailableError("the Docker engine is shutting down") : ended.status();
}

absl::Status RetryWhileUnavailable(const std::stop_token& stop,
                                   const std::function<absl::Status()>& call) {
  absl::Status result = call();
  while (absl::IsUnavailable(result) && Sleep(kStepBackoff.first, stop)) result = call();
  return result;
}

absl::Status RetryUntilSuccess(const std::stop_token& stop, absl::string_view doing,
                               const std::function<absl::Status()>& call) {
  for (absl::Duration delay = kStepBackoff.first;; delay = kStepBackoff.After(delay)) {
    absl::Status result = RetryWhileUnavailable(stop, call);
    if (result.ok() || stop.stop_requested()) return result;
    Log(LogLevel::kWarning, "a step failed, and will be tried again",
        {{"step", doing}, {"error", result.message()}});
    if (!Sleep(delay, stop)) return result;
  }
}

}  // namespace berth::agent
