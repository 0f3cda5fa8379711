#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "storage/restore.h"
#include "tests/engine/world/world.h"

namespace berth::restore_test {

using agent::v1::HeldTask;

// What a host remembers of the tasks that have ended on it.
struct Ledger {
  std::optional<absl::Time> since = absl::InfinitePast();  // Empty if its agent keeps no ledger.
  absl::Duration clock_error;                              // How far its clock is ahead.
};

// A world whose server is backed up, and later restored.
class RestoreWorld : public World {
 public:
  using World::World;

  void BackUp() {
    Settle();
    backup_ = disk;
    header_.set_taken_at(absl::ToUnixMicros(clocks().wall));
    Advance(absl::Seconds(1));
  }

  // No host is connected afterwards.
  void RestoreAlone(bool manual_resume = false) {
    RestoreEditor editor(clocks().wall, manual_resume);
    disk = backup_;
    for (const bool revises : {false, true}) {
      for (auto& [key, value] : disk.rows()) {
        store::v1::BackupRow row;
        row.set_key(key);
        row.set_value(value);
        ASSERT_EQ(revises ? editor.Revise(header_, row) : editor.Inspect(row), absl::OkStatus());
        value = row.value();
      }
    }
    Restart(absl::ZeroDuration(), /*hosts_return=*/false);
  }

  // The data folder goes back to the time of the backup, with no edit. No host is connected.
  void PutBackByHand() {
    disk = backup_;
    Restart(absl::ZeroDuration(), /*hosts_return=*/false);
  }

  // The host connects, and from now on sends an inventory only through Tell.
  void Dial(Host& host) {
    host.answers_inventory_requests = false;
    agent::v1::StorePosition& seen = *host.hello.mutable_last_seen();
    for (const agent::v1::ServerMessage& message : host.heard) {
      if (message.has_dismissal()) continue;
      seen.set_store_id(message.store_id());
      seen.set_epoch(message.epoch());
      seen.set_commit(message.commit());
      seen.set_hosts_joined(std::max(seen.hosts_joined(), message.hosts_joined()));
      if (message.has_revocations()) host.hello.set_revocations(message.revocations());
    }
    host.Connect();
    Settle();
  }

  void Tell(Host& host, const std::vector<HeldTask>& tasks) {
    ASSERT_TRUE(std::ranges::any_of(host.heard, &agent::v1::ServerMessage::has_inventory_request));
    host.SendInventory(tasks);
    Settle();
  }

  // The host connects, and lists its live tasks and its ledger.
  void Return(Host& host, const Ledger& ledger = {}) {
    Dial(host);
    if (host.connected()) Account(host, ledger);
  }

  // Answers the host's latest request for an inventory, and each that this causes.
  void Account(Host& host, const Ledger& ledger = {}) {
    for (size_t answered = 0;; Settle()) {
      const auto unanswered = host.heard.rend() - static_cast<int64_t>(answered);
      const auto request = std::ranges::find_if(host.heard.rbegin(), unanswered,
                                                &agent::v1::ServerMessage::has_inventory_request);
      if (request == unanswered) return;
      answered = host.heard.size();
      SendLedger(host, ledger, request->inventory_request().outcomes_since());
    }
  }

  // Every host that has not been powered off comes back, and the hold ends.
  void Restore() {
    RestoreAlone();
    for (Host& host : hosts()) Return(host);
    Advance(absl::Seconds(6));
  }

  // The same agent, once it has removed all its tasks. It never starts one that it is told had.
  Host& Forgetful(Host& host) {
    host.PowerOff();
    Host& twin = hosts().emplace_back(*this, kS, 0);
    twin.hello = host.hello;
    twin.environment["START"] = "1000000";
    return twin;
  }

  absl::Status StopUnknown(const Host& host, const std::string& which) {
    return Try("StopUnknownTasks", "containerInstance: '" + host.id() + "', " + which);
  }

 private:
  // A scripted host does not know when a task ended, so each counts as ending when it began.
  void SendLedger(Host& host, const Ledger& ledger, int64_t asked_since) {
    constexpr int kTasksPerPart = 1000;
    const int64_t error = absl::ToInt64Microseconds(ledger.clock_error);
    const absl::Time since = ledger.since.value_or(absl::InfiniteFuture());
    int64_t complete_since =
        since > absl::UnixEpoch() ? absl::ToUnixMicros(since + ledger.clock_error) : 0;
    agent::v1::AgentMessage message;
    agent::v1::Inventory& part = *message.mutable_inventory();
    for (HeldTask& held : host.Inventory()) {
      held.set_from_ledger(held.status().phase() == agent::v1::PHASE_STOPPED);
      const int64_t ended_at = held.status().started_at();
      if (held.from_ledger() && absl::FromUnixMicros(ended_at) < since) continue;
      if (held.from_ledger() && ended_at != 0 && ended_at + error < asked_since) {
        complete_since = std::max(complete_since, ended_at + error + 1);
        continue;
      }
      *part.add_tasks() = std::move(held);
      if (part.tasks_size() < kTasksPerPart) continue;
      host.Send(message);
      part.Clear();
    }
    part.set_last(true);
    part.set_now(absl::ToUnixMicros(now()) + error);
    if (ledger.since) part.set_complete_since(complete_since);
    host.Send(message);
  }

  MemoryStore backup_;
  store::v1::BackupHeader header_;
};

}  // namespace berth::restore_test
