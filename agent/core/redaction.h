#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "berth/agent/v1/secrets.pb.h"

namespace berth::agent {

// `text` without any of the values, as they are or as Go quotes them: an engine's error repeats the
// option that it dislikes. Values of under four bytes are left, as they would match by chance.
std::string Redacted(absl::string_view text, const v1::ContainerSecrets& secrets);

}  // namespace berth::agent
