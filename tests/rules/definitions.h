#pragma once

#include <google/protobuf/util/json_util.h>
#include <gtest/gtest.h>

#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/modules/definitions/definition_rules.h"
#include "server/rpc/errors.h"

// Builders for the tests of definitions. They take the members of a JSON object, with single quotes
// for double and no quotes needed around keys, so that a case fits a line.
namespace berth {

template <typename Message>
Message From(absl::string_view members) {
  Message message;
  const auto status =
      google::protobuf::util::JsonStringToMessage(absl::StrCat("{", members, "}"), &message);
  EXPECT_TRUE(status.ok()) << members << ": " << status.ToString();
  return message;
}

// A sound registration of the containers "app" and "side", with these members laid over it.
struct Sketch {
  absl::string_view app;
  absl::string_view side;
  absl::string_view task;
};

inline v1::RegisterTaskDefinitionRequest RequestFor(const Sketch& sketch) {
  auto request = From<v1::RegisterTaskDefinitionRequest>(
      "family: 'web', containerDefinitions: [{name: 'app', image: 'nginx', memory: 256},"
      "{name: 'side', image: 'busybox', memory: 64}]");
  request.mutable_container_definitions(0)->MergeFrom(From<v1::ContainerDefinition>(sketch.app));
  request.mutable_container_definitions(1)->MergeFrom(From<v1::ContainerDefinition>(sketch.side));
  request.MergeFrom(From<v1::RegisterTaskDefinitionRequest>(sketch.task));
  return request;
}

inline v1::TaskDefinition DefinitionFor(const Sketch& sketch) {
  const absl::StatusOr<v1::TaskDefinition> definition =
      definitions::NormalizeDefinition(RequestFor(sketch));
  EXPECT_TRUE(definition.ok()) << definition.status();
  return definition.value_or(v1::TaskDefinition());
}

template <typename Message>
void ExpectIs(const Message& actual, absl::string_view members) {
  EXPECT_EQ(actual.DebugString(), From<Message>(members).DebugString());
}

inline void ExpectError(const absl::Status& status, absl::string_view exception,
                        absl::string_view start) {
  EXPECT_PRED2(absl::StartsWith, status.message(), start);
  EXPECT_EQ(EcsExceptionName(status), exception) << start;
}

}  // namespace berth
