#include "server/modules/webhooks/dispatcher.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "server/modules/webhooks/signature.h"
#include "storage/archive.h"

namespace berth::webhooks {
namespace {

using Outcome = DeliveryQueue::Outcome;

// A cursor that keeps moving is stored this often, which bounds what a crash repeats.
constexpr absl::Duration kCursorSavePeriod = absl::Seconds(1);
constexpr absl::Duration kPauseAfterReadError = absl::Minutes(1);

// Only four statuses blame the request's body. Others, such as 401 and 404, are what a receiver
// that is set up wrongly gives to every event, and its events are kept until that is put right.
Outcome OutcomeOf(const absl::StatusOr<int>& http_status) {
  const int code = http_status.value_or(0);
  if (code / 100 == 2) return Outcome::kAccepted;
  const bool blames_body = code == 400 || code == 413 || code == 415 || code == 422;
  return blames_body ? Outcome::kRejected : Outcome::kFailed;
}

// Returns an empty string for a success.
std::string FailureOf(const absl::StatusOr<int>& http_status) {
  if (!http_status.ok()) return std::string(http_status.status().message());
  if (OutcomeOf(http_status) == Outcome::kAccepted) return "";
  return absl::StrCat("the receiver answered with status ", *http_status);
}

}  // namespace

Dispatcher::Dispatcher(const Registry& registry, const Settings& settings, Call& call,
                       Outbox& outbox, SecurityContext& security, Sender* sender)
    : kinds_(registry.event_kinds()),
      settings_(settings),
      call_(call),
      outbox_(outbox),
      security_(security),
      sender_(sender) {
  call.transaction.changes().config.Connect([this] { config_changed_ = true; });
}

absl::Status Dispatcher::Load(store::v1::WebhookCursor cursor) {
  const auto& numbers = cursor.undelivered();
  if (std::ranges::adjacent_find(numbers, std::greater_equal()) != numbers.end() ||
      (!numbers.empty() && *numbers.rbegin() > cursor.read_through())) {
    return absl::DataLossError("its undelivered events are out of order");
  }
  // The archive's numbers go back if its totals were damaged and it had no event left to count.
  const uint64_t last = call_.archive.Of(kEventTable).last_number();
  if (cursor.read_through() > last) {
    cursor.set_read_through(last);
    cursor.clear_undelivered();
  }
  if (sender_ != nullptr) webhooks_.try_emplace(cursor.name(), cursor);
  return absl::OkStatus();
}

absl::Status Dispatcher::Start() {
  TakeUpConfig();
  return absl::OkStatus();
}

void Dispatcher::TakeUpConfig() {
  if (sender_ == nullptr) return;
  std::erase_if(webhooks_, [&](const auto& entry) {
    if (std::ranges::count(settings_.webhooks, entry.first, &WebhookSpec::name) > 0) return false;
    call_.transaction.Erase(kWebhookCursorTable, absl::string_view(entry.first));
    return true;
  });
  for (const WebhookSpec& spec : settings_.webhooks) {
    Webhook& webhook = FindOrAdd(spec.name);
    webhook.spec = spec;
    webhook.queue.EndPauses(call_.now());
    if (!webhook.reader.emplace(call_, kinds_, spec.pattern).may_match()) {
      Log(LogLevel::kWarning, "a webhook's pattern matches no event that this server sends",
          {{"webhook", spec.name}});
    }
  }
}

// A new webhook begins with the events of this turn.
Dispatcher::Webhook& Dispatcher::FindOrAdd(const std::string& name) {
  store::v1::WebhookCursor cursor;
  cursor.set_name(name);
  cursor.set_read_through(call_.archive.Of(kEventTable).last_number());
  const auto [entry, is_new] = webhooks_.try_emplace(name, cursor);
  if (is_new) call_.transaction.Put(kWebhookCursorTable, cursor);
  return entry->second;
}

void Dispatcher::AfterScheduling() {
  if (std::exchange(config_changed_, false)) TakeUpConfig();
  for (auto& [name, webhook] : webhooks_) SkipUnwantedAndExpired(webhook);
  ReadForOne();
  for (auto& [name, webhook] : webhooks_) {
    SendDue(webhook);
    SaveIfDue(webhook);
  }
}

absl::Time Dispatcher::next_due() const {
  absl::Time next = absl::InfiniteFuture();
  const uint64_t last_dropped = call_.archive.Of(kEventTable).last_dropped();
  for (const auto& [name, webhook] : webhooks_) {
    if (webhook.queue.next_to_read() <= last_dropped) return absl::InfinitePast();
    next = std::min({next, NextRead(webhook), webhook.queue.next_due(), webhook.save_at});
  }
  return next;
}

// Unwanted events are passed first, so that their expiry does not count as a loss.
void Dispatcher::SkipUnwantedAndExpired(Webhook& webhook) {
  const ArchiveTable& events = call_.archive.Of(kEventTable);
  if (!webhook.reader->HasUnread(webhook.queue)) webhook.queue.PassThrough(events.last_number());
  const auto expired = static_cast<int64_t>(webhook.queue.PassThrough(events.last_dropped()));
  webhook.figures.set_expired_events(webhook.figures.expired_events() + expired);
  webhook.unlogged_expiries += expired;
}

absl::Time Dispatcher::NextRead(const Webhook& webhook) {
  const bool wanted = webhook.queue.has_room() && webhook.reader->HasUnread(webhook.queue);
  return wanted ? webhook.read_at : absl::InfiniteFuture();
}

// Only one webhook reads in each turn, so that a turn is no longer for there being many.
void Dispatcher::ReadForOne() {
  const auto is_due = [&](const auto& entry) { return NextRead(entry.second) <= call_.now(); };
  auto next = std::find_if(webhooks_.upper_bound(last_read_for_), webhooks_.end(), is_due);
  if (next == webhooks_.end()) next = std::ranges::find_if(webhooks_, is_due);
  if (next == webhooks_.end()) return;
  last_read_for_ = next->first;
  const auto read = [this, name = next->first] { return Read(name); };
  call_.steps.Start(Steps::kOwnFlow, read, [&]() -> Steps::Step { return read; });
}

Steps::Progress Dispatcher::Read(const std::string& name) {
  const auto found = webhooks_.find(name);
  if (found == webhooks_.end()) return Steps::kDone;
  Webhook& webhook = found->second;
  // Events may have expired while this step waited for the disk.
  SkipUnwantedAndExpired(webhook);
  const uint64_t first = webhook.queue.next_to_read();
  const absl::Status status = webhook.reader->ReadInto(webhook.queue);
  if (IsColdRead(status) && webhook.queue.next_to_read() == first) {
    webhook.read_at = absl::InfiniteFuture();
    return Steps::kMore;
  }
  webhook.read_at = absl::InfinitePast();
  if (!status.ok() && !IsColdRead(status)) {
    Log(LogLevel::kError, "cannot read a webhook's events",
        {{"webhook", name}, {"error", status.message()}});
    webhook.read_at = call_.now() + kPauseAfterReadError;
  }
  return Steps::kDone;
}

void Dispatcher::SendDue(Webhook& webhook) {
  const WebhookSpec& spec = webhook.spec;
  while (const Notification* event = webhook.queue.TakeDue(call_.now())) {
    Request request{spec.name, event->number, event->id,
                    spec.as_text ? event->text_body : event->eventbridge_body, spec.target};
    if (spec.target.secret_file.empty()) request.derived_key = DerivedKey(spec.name);
    outbox_.Add(
        [this, request = std::move(request)]() mutable { sender_->Send(std::move(request)); });
  }
}

void Dispatcher::OnAttempt(const Attempt& attempt) {
  // A reload may have removed the webhook meanwhile, and another may have added it again.
  const auto found = webhooks_.find(attempt.webhook);
  if (found == webhooks_.end()) return;
  Webhook& webhook = found->second;
  const Notification* event = webhook.queue.FindInFlight(attempt.event_number);
  if (event == nullptr) return;
  const std::string id = event->id;
  const std::string subject = event->subject;

  v1::Webhook& figures = webhook.figures;
  const std::string failure = FailureOf(attempt.http_status);
  if (failure.empty() && !figures.failure().empty()) {
    Log(LogLevel::kInfo, "a webhook works again", {{"webhook", attempt.webhook}});
  } else if (!failure.empty() && figures.failure().empty()) {
    Log(LogLevel::kWarning, "a webhook is failing",
        {{"webhook", attempt.webhook}, {"error", failure}});
  }
  figures.set_failure(failure);
  if (!failure.empty()) figures.set_failed_attempts(figures.failed_attempts() + 1);

  if (!webhook.queue.Settle(attempt.event_number, OutcomeOf(attempt.http_status), call_.now()))
    return;
  if (webhook.queue.size() == 0) webhook.save_at = call_.now();
  if (failure.empty()) return figures.set_delivered_events(figures.delivered_events() + 1);
  figures.set_abandoned_events(figures.abandoned_events() + 1);
  Log(LogLevel::kError, "abandoned an event that a webhook does not take",
      {{"webhook", attempt.webhook}, {"event", id}, {"subject", subject}, {"error", failure}});
}

void Dispatcher::SaveIfDue(Webhook& webhook) {
  if (webhook.queue.TakeCursorChange())
    webhook.save_at = std::min(webhook.save_at, call_.now() + kCursorSavePeriod);
  if (webhook.save_at > call_.now()) return;
  webhook.save_at = absl::InfiniteFuture();
  store::v1::WebhookCursor cursor = webhook.queue.cursor();
  cursor.set_name(webhook.spec.name);
  call_.transaction.Put(kWebhookCursorTable, cursor);
  if (const int64_t expired = std::exchange(webhook.unlogged_expiries, 0); expired > 0) {
    Log(LogLevel::kError,
        "events expired before a webhook could take them; repair it, or raise eventsMaxMib",
        {{"webhook", webhook.spec.name}, {"events", expired}});
  }
}

v1::ListWebhooksResponse Dispatcher::List() const {
  v1::ListWebhooksResponse response;
  for (const auto& [name, webhook] : webhooks_) {
    v1::Webhook& shown = *response.add_webhooks() = webhook.figures;
    shown.set_name(name);
    shown.set_format(webhook.spec.as_text ? "text" : "eventbridge");
    shown.set_pending_events(static_cast<int32_t>(webhook.queue.size()));
    if (webhook.queue.size() > 0)
      shown.set_oldest_event_seconds(
          absl::ToDoubleSeconds(call_.now() - webhook.queue.oldest().at));
  }
  return response;
}

absl::StatusOr<std::string> Dispatcher::SecretOf(const std::string& name) {
  const auto found = webhooks_.find(name);
  if (found == webhooks_.end()) {
    return absl::NotFoundError(absl::StrCat("name: the server's config has no webhook ",
                                            Quote(name),
                                            "; `berth webhook list` shows those that it has"));
  }
  if (!found->second.spec.target.secret_file.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "name: webhook ", name, " signs with the secret in its secretFile; read it there"));
  }
  ASSIGN_OR_RETURN(const std::string key, DerivedKey(name));
  return SecretOfKey(key);
}

// The servers of a cluster share the master key, so this needs no record and no set-up. Each
// webhook has its own key, so that one receiver cannot forge requests to another.
absl::StatusOr<std::string> Dispatcher::DerivedKey(const std::string& name) {
  return security_.master_key.Derive("webhook " + name);
}

}  // namespace berth::webhooks
