#pragma once

#include "absl/container/flat_hash_map.h"
#include "server/engine/component.h"
#include "server/engine/outbox.h"
#include "server/modules/keys/key_ring.h"
#include "server/rpc/call.h"
#include "server/rpc/stream.h"

namespace berth::keys {

// Enforces the access rule of each call and stream, and owns the access keys. The Authenticator has
// already established who the caller is. The object belongs to the engine's thread.
class Authorizer final : public Component, public Interceptor {
 public:
  Authorizer(const Components& components, const Call& call, Outbox& outbox,
             SecurityContext& security)
      : components_(components),
        call_(call),
        outbox_(outbox),
        security_(security),
        keys_(call.transaction, security) {
    keys_.changed.Connect(this, &Authorizer::OnKeysChanged);
  }

  // Call this after all encrypted records have been loaded, because it may create the master key.
  absl::Status Start() override;

  // Checks that `call.caller` may make this request.
  absl::Status Authorize(const Method& method, Call& call,
                         const google::protobuf::Message& request) override {
    return CheckRule(*method.descriptor, method.rule, call, request);
  }

  // Returns whether the event should reach its handler. It closes a stream that it refuses.
  bool Authorize(const StreamEvent& event) override;

  // Whether callers need credentials. Once they do, they always will.
  bool requires_credentials() const { return keys_.ever_had_a_key(); }

  // Call this when the admin key's file has changed.
  absl::Status AdoptAdminKey(const KeyPair& admin_key) { return keys_.AdoptAdminKey(admin_key); }

  KeyRing& keys() { return keys_; }

 private:
  struct OpenStream {
    std::weak_ptr<StreamPeer> peer;
    CallerPtr caller;
    bool ended = false;
  };

  absl::Status CheckRule(const google::protobuf::MethodDescriptor& method, const AccessRule& rule,
                         Call& call, const google::protobuf::Message& request) const;
  // Once the change is durable, this publishes the keys to the Authenticator and closes the streams
  // of callers who have lost access.
  void OnKeysChanged();
  absl::Status CheckStillKnown(const Caller& caller) const;
  // The bool says whether the stream is new.
  std::pair<OpenStream&, bool> Track(const StreamEvent& event);

  const Components& components_;
  const Call& call_;
  Outbox& outbox_;
  SecurityContext& security_;
  KeyRing keys_;
  absl::flat_hash_map<const StreamPeer*, OpenStream> streams_;
  size_t next_sweep_ = 0;
};

}  // namespace berth::keys
