#pragma once

#include <string>
#include <utility>

#include "absl/strings/str_split.h"
#include "cli/framework/command.h"

// The flags that say where tasks go, for any request that starts some.
namespace berth::cli {

inline Parameter ConstraintFlag() {
  return {.name = "--constraint",
          .value = "EXPRESSION",
          .help = "A test in the cluster query language, or distinctInstance",
          .repeated = true};
}

inline Parameter StrategyFlag() {
  return {.name = "--strategy",
          .value = "TYPE[:FIELD]",
          .help = "random, binpack:cpu, binpack:memory, spread:host or spread:attribute:NAME",
          .repeated = true};
}

inline Parameter SubnetFlag() {
  return {.name = "--subnet",
          .value = "ID",
          .help = "In awsvpc mode, a subnet to take an address from",
          .repeated = true};
}

inline Parameter SecurityGroupFlag() {
  return {.name = "--security-group",
          .value = "GROUP",
          .help = "In awsvpc mode, a security group whose rules apply",
          .repeated = true};
}

inline Parameter NoExecFlag() {
  return {.name = "--no-exec", .help = "Do not let `berth exec` enter the containers"};
}

// Adds --constraint and --strategy.
template <typename Request>
void AddPlacement(const Arguments& arguments, Request& request) {
  for (const std::string& text : arguments.List("--constraint")) {
    auto& constraint = *request.add_placement_constraints();
    constraint.set_type(text == "distinctInstance" ? text : "memberOf");
    if (text != "distinctInstance") constraint.set_expression(text);
  }
  for (const std::string& text : arguments.List("--strategy")) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits(':', 1));
    auto& strategy = *request.add_placement_strategy();
    strategy.set_type(parts.first);
    strategy.set_field(parts.second);
  }
}

template <typename Request>
void AddNetwork(const Arguments& arguments, Request& request) {
  for (const std::string& group : arguments.List("--security-group")) {
    request.mutable_network_configuration()->mutable_awsvpc_configuration()->add_security_groups(
        group);
  }
  for (const std::string& subnet : arguments.List("--subnet")) {
    request.mutable_network_configuration()->mutable_awsvpc_configuration()->add_subnets(subnet);
  }
}

}  // namespace berth::cli
