#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "server/api/access_rule.h"

namespace berth {

// Who made a call or opened a stream, as a wire has established it.
struct Caller {
  enum Kind {
    kBearer,  // Has shown `bearer`, which nobody has verified yet, and may do nothing by its role.
    kKey,     // Has proved that it holds an access key.
    kAnyone,  // The server asks for no credentials, or is itself the caller.
  };

  static Caller Unrestricted() {
    return {.kind = kAnyone, .role = AccessRole::kAdmin, .privileged = true};
  }
  // One such caller, to share.
  static const CallerPtr& Anyone() {
    static const auto& anyone = *new CallerPtr(std::make_shared<Caller>(Unrestricted()));
    return anyone;
  }

  bool confined() const { return !clusters.empty(); }
  bool Reaches(absl::string_view cluster) const {
    return !confined() || std::find(clusters.begin(), clusters.end(), cluster) != clusters.end();
  }

  Kind kind = kBearer;
  std::string key_id;
  std::string key_name;
  AccessRole role = AccessRole::kViewer;
  bool privileged = false;            // May run containers that can take over their host.
  std::vector<std::string> clusters;  // Those that it is confined to. Empty for all.
  std::string address;                // IP:PORT.
  // A bearer credential that is not an access key, for a rule that takes one. kAnyone can have one
  // too. It is a secret.
  std::string bearer;
};

}  // namespace berth
