#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "berth/v1/streams.pb.h"

namespace berth::webhooks {

// Returns an event as one line for Slack or Mattermost. Whatever a user or another program wrote is
// shown as code, and can neither mention anybody nor be taken for markup.
std::string ChatText(const v1::Event& event, absl::string_view cluster);

}  // namespace berth::webhooks
