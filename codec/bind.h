#pragma once

#include <google/protobuf/message.h>

#include "absl/status/status.h"
#include "codec/tree.h"

namespace berth {

enum class DocumentSource {
  kAwsWire,  // Keys match exactly, and `berth_only` fields do not exist.
  kFile,     // Keys match in any case, which admits CloudFormation's.
};

// Fills `message` from `tree`. A scalar is read as its field's type, however it was quoted, and a
// null is an absent field. An error is INVALID_ARGUMENT and starts with the key's path.
//
// Protobuf cannot tell an empty list from none. So on the AWS wire, a list that is given as [] has
// its JSON name added to the message's `emptied_lists`, if it has such a field.
absl::Status Bind(const Node& tree, DocumentSource source, google::protobuf::Message& message);

}  // namespace berth
