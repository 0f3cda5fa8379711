#pragma once

#include <google/protobuf/message.h>

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// The bodies of EC2's Query protocol: a form in each request, and XML in each response. A field is
// known by its JSON name, which a form spells with a capital letter.
namespace berth {

// Undoes the %XX escapes of a URL or a form. An error names `field`.
absl::StatusOr<std::string> PercentDecoded(absl::string_view field, absl::string_view text);

// Fills `message` from a form such as "GroupId=sg-1&IpPermissions.1.FromPort=80", whose Action and
// Version it skips.
absl::Status FromEc2Form(absl::string_view form, google::protobuf::Message& message);

// Returns an element for each field of `message`. They may be strings, booleans, 32-bit integers
// and messages.
std::string ToEc2Xml(const google::protobuf::Message& message);

std::string EscapeXml(absl::string_view text);

}  // namespace berth
