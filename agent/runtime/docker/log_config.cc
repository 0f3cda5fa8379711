#include "agent/runtime/docker/log_config.h"

#include "agent/firelens/router_config.h"
#include "base/http/http_client.h"
#include "protocol/firelens.h"

namespace berth::agent {
namespace {

// Of the definition's options, only the buffer's limit is Docker's. The rest are the router's.
LogConfig LogConfigForRouter(const TaskSpec& spec, int index, const std::string& router_socket) {
  LogConfig config{.driver = "fluentd",
                   .options = {{"fluentd-address", "unix://" + UrlEscape(router_socket, "/")},
                               {"tag", RecordTag(spec, index)},
                               // A router that is slow or restarts must not hold up the container.
                               {"fluentd-async", "true"},
                               {"fluentd-sub-second-precision", "true"},
                               // The agent reads Docker's local copy, which by default drops lines
                               // in a burst, and which the engine's own config may switch off.
                               {"mode", "blocking"},
                               {"cache-disabled", "false"}}};
  const auto& asked = spec.container(index).log_configuration().options();
  const auto limit = asked.find(std::string(firelens::kBufferLimitOption));
  if (limit != asked.end()) config.options["fluentd-buffer-limit"] = limit->second;
  return config;
}

}  // namespace

LogConfig LogConfigOf(const TaskSpec& spec, int index, const std::string& router_socket,
                      bool is_podman) {
  const auto& asked = spec.container(index).log_configuration();
  if (firelens::SendsToRouter(asked)) return LogConfigForRouter(spec, index, router_socket);
  LogConfig config{.driver = asked.log_driver()};
  if (config.driver.empty() || config.driver == "awslogs") {
    // Unlike json-file, this driver keeps bytes that are not UTF-8. Podman lacks it. A terminal's
    // records have no frames, so they need the newlines that older engines drop with it. The files
    // must hold a whole burst, since the engine writes lines two or three times as fast as it gives
    // them.
    if (!is_podman && !spec.container(index).pseudo_terminal()) {
      return {
          "local",
          {{"max-size", "50m"}, {"max-file", "10"}, {"compress", "false"}, {"mode", "blocking"}}};
    }
    config.driver = "json-file";
  } else {
    config.options.insert(asked.options().begin(), asked.options().end());
    for (const auto& secret : spec.SecretsOf(index).log_options()) {
      config.options[secret.name()] = secret.value();
    }
    // This is the driver's default, but only if it is named does the local copy drop nothing.
    if (!is_podman && config.driver != "json-file") config.options.emplace("mode", "blocking");
  }
  // With Docker's default of no limit, one container's output could fill the disk.
  if (config.driver == "json-file" && config.options.emplace("max-size", "20m").second) {
    config.options.emplace("max-file", "5");
  }
  return config;
}

}  // namespace berth::agent
