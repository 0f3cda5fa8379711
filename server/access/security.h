#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "server/access/audit.h"
#include "server/access/key_board.h"
#include "server/access/key_pair.h"
#include "server/access/master_key.h"

namespace berth {

// The CA that the server's certificate chains to. The server sends it at the end of its chain, so a
// client that knows only the fingerprint can take it from a handshake.
struct Authority {
  std::string pem;
  std::string fingerprint;  // The SHA-256 of its DER form, in lower-case hexadecimal.
};

// What the engine takes from outside to keep the door and its secrets. The defaults suit a test.
struct Security {
  void Audit(AuditEntry entry) const {
    if (audit != nullptr) audit->Record(std::move(entry));
  }

  MasterKey master_key;  // For the engine's thread.
  // Whether to drop, at start, the records for which Unseal gives FAILED_PRECONDITION.
  bool discard_sealed = false;
  std::optional<KeyPair> admin_key;  // What its file held when the server started.
  std::shared_ptr<KeyBoard> keys = std::make_shared<KeyBoard>();
  std::shared_ptr<AuditLog> audit;
  bool has_tls = false;
  // From any thread. Empty without TLS, or if the server was not told its CA.
  std::function<Authority()> authority = [] { return Authority(); };
};

}  // namespace berth
