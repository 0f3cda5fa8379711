#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "server/rpc/access_rule.h"

namespace berth {

// The identity behind a call or a stream, as the Authenticator established it.
struct Caller {
  enum Kind {
    // The caller has sent `bearer`, which is not yet verified. Its role grants it nothing.
    kBearer,
    kKey,     // The caller has proved that it holds an access key.
    kAnyone,  // The server asks for no credentials, or is itself the caller.
  };

  static Caller Unrestricted() {
    return {.kind = kAnyone, .role = AccessRole::kAdmin, .privileged = true, .reads_secrets = true};
  }
  // Returns a shared, unrestricted caller.
  static const CallerPtr& Anyone() {
    static const auto& anyone = *new CallerPtr(std::make_shared<Caller>(Unrestricted()));
    return anyone;
  }

  bool confined() const { return !clusters.empty(); }
  bool CanAccess(absl::string_view cluster) const {
    return !confined() || std::find(clusters.begin(), clusters.end(), cluster) != clusters.end();
  }

  Kind kind = kBearer;
  std::string key_id;
  std::string key_name;
  AccessRole role = AccessRole::kViewer;
  bool privileged = false;  // Whether it may run containers that can take over their host.
  bool reads_secrets = false;
  // The clusters that it is confined to. If this is empty, it may use them all.
  std::vector<std::string> clusters;
  std::string address;  // IP:PORT.
  // A bearer credential that is not an access key, for a rule that accepts one. A kAnyone caller
  // can have one too. It is a secret.
  std::string bearer;
};

}  // namespace berth
