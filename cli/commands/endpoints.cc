// `berth endpoints`.

#include <algorithm>
#include <map>
#include <stop_token>
#include <thread>
#include <tuple>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/waiting.h"
#include "berth/v1/endpoints.pb.h"
#include "cli/client/api_client.h"
#include "cli/client/outage_retrier.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/framework/signals.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

constexpr absl::Duration kUsualListTime = absl::Seconds(2);
constexpr absl::Duration kLongestListTime = absl::Minutes(1);

using Endpoints = std::map<std::string, v1::Endpoint>;  // By task id.

v1::WatchEndpointsRequest RequestFor(const Arguments& arguments, const ApiClient& client) {
  v1::WatchEndpointsRequest request;
  request.set_cluster(client.cluster());
  request.set_service(arguments.Text("--service"));
  request.set_target_group(arguments.Text("--target-group"));
  return request;
}

void Apply(const v1::WatchEndpointsResponse& response, Endpoints& endpoints) {
  if (response.begins_snapshot()) endpoints.clear();
  for (const v1::Endpoint& endpoint : response.removed()) endpoints.erase(endpoint.task_id());
  for (const v1::Endpoint& endpoint : response.ready()) endpoints[endpoint.task_id()] = endpoint;
}

// "32768,53/udp".
std::string Ports(const v1::Endpoint& endpoint) {
  return absl::StrJoin(endpoint.ports(), ",", [](std::string* out, const v1::EndpointPort& port) {
    absl::StrAppend(out, port.port(), port.protocol() == "udp" ? "/udp" : "");
  });
}

std::vector<std::string> Row(const v1::Endpoint& endpoint) {
  std::vector<std::string> groups;
  for (const v1::EndpointPort& port : endpoint.ports()) {
    groups.insert(groups.end(), port.target_groups().begin(), port.target_groups().end());
  }
  std::vector<std::string> names;
  for (const v1::EndpointName& name : endpoint.dns_names()) names.push_back(name.name());
  return {
      endpoint.service(), ShortId(endpoint.task_id()), endpoint.host_id(),       endpoint.address(),
      Ports(endpoint),    absl::StrJoin(groups, ","),  absl::StrJoin(names, ",")};
}

// The server sends nothing while it withholds the list, and a stream has no deadline of its own.
void LimitWaitForList(const std::stop_token& answered, std::stop_source give_up) {
  if (!Sleep(kUsualListTime, answered)) return;
  PrintNote("berth: waiting for the list. After a restore it is withheld until the hosts have ",
            "reported; see `berth store status`.");
  if (Sleep(kLongestListTime, answered)) give_up.request_stop();
}

CommandResult ListEndpoints(const Arguments& arguments) {
  ApiClient client(arguments);
  const std::stop_source give_up;
  std::jthread timer(LimitWaitForList, give_up);
  v1::WatchEndpointsResponse response;
  Endpoints endpoints;
  bool complete = false;
  const absl::Status status = client.connection().Stream(
      RequestFor(arguments, client), response,
      [&] {
        timer.request_stop();
        Apply(response, endpoints);
        complete = !response.partial();
        return complete ? absl::CancelledError() : absl::OkStatus();
      },
      give_up.get_token());
  if (!complete && give_up.stop_requested())
    return absl::UnavailableError("the server has sent no list of endpoints in a minute");
  if (!complete)
    return status.ok() ? absl::UnavailableError("the server ended the stream") : status;

  v1::WatchEndpointsResponse all;
  for (auto& [task, endpoint] : endpoints) *all.add_ready() = std::move(endpoint);
  std::stable_sort(
      all.mutable_ready()->pointer_begin(), all.mutable_ready()->pointer_end(),
      [](const auto* one, const auto* other) { return one->service() < other->service(); });
  all.set_begins_snapshot(true);
  if (PrintIfJson(arguments, all)) return kSuccess;
  if (all.ready().empty()) {
    PrintNote("No endpoints. A service's task is listed while it is RUNNING and healthy.");
    return kSuccess;
  }
  Table table({"SERVICE", "TASK", "HOST", "ADDRESS", "PORTS", "TARGET-GROUPS", "DNS"});
  for (const v1::Endpoint& endpoint : all.ready()) table.Add(Row(endpoint));
  Print(table.Render());
  return kSuccess;
}

// Prints only the endpoints that have changed. After a reconnection the server sends a whole
// snapshot, which is compared with what was already shown.
class ChangeLog {
 public:
  void Take(const v1::WatchEndpointsResponse& response) {
    in_snapshot_ |= response.begins_snapshot();
    if (!in_snapshot_) {
      for (const v1::Endpoint& endpoint : response.removed()) Remove(endpoint.task_id());
      for (const v1::Endpoint& endpoint : response.ready()) Add(endpoint);
      return;
    }
    Apply(response, snapshot_);
    if (response.partial()) return;
    for (const auto& [task, endpoint] : Endpoints(shown_)) {
      if (!snapshot_.contains(task)) Remove(task);
    }
    for (const auto& [task, endpoint] : std::exchange(snapshot_, {})) Add(endpoint);
    in_snapshot_ = false;
  }

 private:
  void Add(const v1::Endpoint& endpoint) {
    v1::Endpoint& shown = shown_[endpoint.task_id()];
    if (Row(std::exchange(shown, endpoint)) != Row(endpoint)) Show("ready", endpoint);
  }

  void Remove(const std::string& task) {
    if (const auto shown = shown_.extract(task)) Show("removed", shown.mapped());
  }

  static void Show(const char* change, const v1::Endpoint& endpoint) {
    google::protobuf::Timestamp now;
    now.set_seconds(absl::ToUnixSeconds(absl::Now()));
    PrintLine(absl::StrFormat("%s  %-7s  %s  %s on %s  %s  %s", LocalTime(now), change,
                              ShortId(endpoint.task_id()), endpoint.service(), endpoint.host_id(),
                              endpoint.address(), Ports(endpoint)));
  }

  Endpoints shown_;
  Endpoints snapshot_;
  bool in_snapshot_ = false;
};

CommandResult WatchEndpoints(const Arguments& arguments) {
  const std::stop_token stop = StopOnSignal();
  ApiClient client(arguments);
  v1::WatchEndpointsResponse response;
  ChangeLog log;
  OutageRetrier outage;
  bool watching = false;
  const auto show = [&] {
    if (!std::exchange(watching, true)) PrintNote("Watching for changes; Ctrl-C ends it.");
    outage.End();
    if (arguments.Text("--output") == "json") {
      Print(JsonLine(response) + "\n");
    } else {
      log.Take(response);
    }
    return OutputStatus();
  };

  absl::Status status;
  do {
    status = client.connection().Stream(RequestFor(arguments, client), response, show, stop);
    // The server ends this stream only when it is shutting down.
    if (status.ok()) status = absl::UnavailableError("the server ended the stream");
  } while (watching && outage.ShouldRetry(status, stop));
  if (!stop.stop_requested()) return status;
  return kSuccess;
}

CommandResult ShowEndpoints(const Arguments& arguments) {
  return arguments.Has("--watch") ? WatchEndpoints(arguments) : ListEndpoints(arguments);
}

}  // namespace

Command EndpointsCommand() {
  return {.name = "endpoints",
          .summary = "Show the addresses of services' healthy tasks",
          .details =
              "These are the tasks that load balancers and DNS are given. With --watch and as "
              "JSON, each line is a response of WatchEndpoints.",
          .parameters = ClientParameters(
              {{.name = "--service", .value = "NAME", .help = "Only this service's tasks"},
               {.name = "--target-group", .value = "NAME", .help = "Only this group's tasks"},
               {.name = "--watch",
                .help = "Keep running, and show each endpoint that is added or removed"}}),
          .examples = {"berth endpoints", "berth endpoints --service web --watch"},
          .run = ShowEndpoints};
}

}  // namespace berth::cli
