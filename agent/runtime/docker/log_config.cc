#include "agent/runtime/docker/log_config.h"

namespace berth::agent {

LogConfig LogConfigOf(const TaskSpec& spec, int index) {
  const auto& asked = spec.container(index).log_configuration();
  LogConfig config{.driver = asked.log_driver()};
  if (config.driver.empty() || config.driver == "awslogs" || config.driver == "awsfirelens") {
    config.driver = "json-file";
  } else {
    config.options.insert(asked.options().begin(), asked.options().end());
    for (const auto& secret : spec.SecretsOf(index).log_options()) {
      config.options[secret.name()] = secret.value();
    }
  }
  // With Docker's default of no limit, one container's output could fill the disk.
  if (config.driver == "json-file" && config.options.emplace("max-size", "20m").second) {
    config.options.emplace("max-file", "5");
  }
  return config;
}

}  // namespace berth::agent
