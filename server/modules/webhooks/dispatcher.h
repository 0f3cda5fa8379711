#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/store/v1/webhooks.pb.h"
#include "berth/v1/webhook.pb.h"
#include "model/table.h"
#include "server/auth/security_context.h"
#include "server/config/settings.h"
#include "server/engine/component.h"
#include "server/engine/outbox.h"
#include "server/engine/registry.h"
#include "server/modules/webhooks/delivery_queue.h"
#include "server/modules/webhooks/event_reader.h"
#include "server/modules/webhooks/sender.h"
#include "server/rpc/call.h"
#include "server/rpc/steps.h"

namespace berth::webhooks {

inline constexpr Table<store::v1::WebhookCursor> kWebhookCursorTable(
    {.id = 'W', .name = "webhook cursor"}, [](const auto& cursor) { return cursor.name(); });

// Takes the archive's events to the webhooks of the config. Each webhook has a queue and a stored
// cursor of its own, so none waits for another, and nothing that makes events waits for any.
//
// Requests leave through the outbox, so a receiver never hears of an event that a crash could undo.
// The cursor is stored after the receiver has answered, so a crash can only repeat an event.
class Dispatcher final : public Component {
 public:
  // Without a sender, as in a dry run, it has no webhooks and leaves their cursors alone.
  Dispatcher(const Registry& registry, const Settings& settings, Call& call, Outbox& outbox,
             SecurityContext& security, Sender* sender);

  absl::Status Load(store::v1::WebhookCursor cursor);
  absl::Status Start() override;
  void AfterScheduling() override;
  absl::Time next_due() const override;

  void OnAttempt(const Attempt& attempt);

  v1::ListWebhooksResponse List() const;
  // Returns the secret that signs a webhook's requests, if it is one that the server has derived.
  absl::StatusOr<std::string> SecretOf(const std::string& name);

 private:
  struct Webhook {
    explicit Webhook(const store::v1::WebhookCursor& cursor) : queue(cursor) {}

    DeliveryQueue queue;
    WebhookSpec spec;
    std::optional<EventReader> reader;  // It is made anew for each config, and is never empty.
    // Reading waits until then, because the archive is being loaded or has failed.
    absl::Time read_at = absl::InfinitePast();
    absl::Time save_at = absl::InfiniteFuture();
    int64_t unlogged_expiries = 0;
    v1::Webhook figures;  // Only the failure and the counts are kept here.
  };

  void TakeUpConfig();
  Webhook& FindOrAdd(const std::string& name);
  void SkipUnwantedAndExpired(Webhook& webhook);
  static absl::Time NextRead(const Webhook& webhook);
  void ReadForOne();
  Steps::Progress Read(const std::string& name);
  void SendDue(Webhook& webhook);
  void SaveIfDue(Webhook& webhook);
  absl::StatusOr<std::string> DerivedKey(const std::string& name);

  const std::vector<EventKind>& kinds_;
  const Settings& settings_;
  Call& call_;
  Outbox& outbox_;
  SecurityContext& security_;
  Sender* const sender_;

  std::map<std::string, Webhook> webhooks_;  // By name.
  bool config_changed_ = false;
  std::string last_read_for_;  // The webhooks take turns at reading.
};

}  // namespace berth::webhooks
