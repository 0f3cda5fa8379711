#pragma once

#include <google/protobuf/struct.pb.h>

#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "codec/tree.h"

namespace berth {

// An EventBridge event pattern. It has the shape of the events that it matches, with a list of
// allowed values in place of each value:
//
//   {source: [aws.ecs], detail: {containers: {exitCode: [{anything-but: 0}]}}}
//
// Every field of the pattern must match, and a field matches if any of its values does. Where the
// event has an array, one element must match all that the pattern says of it. A pattern never
// changes, so any thread may use it, and a copy is cheap.
class EventPattern {
 public:
  // Makes a pattern that matches every event.
  EventPattern() = default;

  // An error names the faulty part by its path, which begins with `field`.
  static absl::StatusOr<EventPattern> Compile(const std::string& field,
                                              const google::protobuf::Struct& pattern);

  bool Matches(const Node& event) const { return MayMatch(event, {}); }
  // Returns false only if the event would not match, whatever its `unknown` top-level fields held.
  bool MayMatch(const Node& event, std::span<const absl::string_view> unknown) const;

 private:
  struct Object;

  std::shared_ptr<const Object> root_;
};

}  // namespace berth
