#pragma once

#include "storage/restore.h"
#include "tests/engine/world/world.h"

namespace berth::restore_test {

using agent::v1::HeldTask;

// A world whose server is backed up, and later restored.
class RestoreWorld : public World {
 public:
  using World::World;

  void BackUp() {
    Settle();
    backup_ = disk;
    header_.set_taken_at(absl::ToUnixMicros(now()));
    Advance(absl::Seconds(1));
  }

  // No host is connected afterwards.
  void RestoreAlone(bool manual_resume = false) {
    RestoreEditor editor(now(), manual_resume);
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
    last_epoch_ = state().meta().epoch();
    store_id_ = state().meta().store_id();
    Restart(absl::ZeroDuration(), /*hosts_return=*/false);
  }

  // The host connects, and from now on sends an inventory only through Tell.
  void Dial(Host& host) {
    host.answers_inventory_requests = false;
    host.hello.set_store_id(store_id_);
    host.hello.set_epoch(last_epoch_);
    host.Connect();
    Settle();
  }

  void Tell(Host& host, const std::vector<HeldTask>& tasks) {
    ASSERT_TRUE(std::ranges::any_of(host.heard, &agent::v1::ServerMessage::has_inventory_request));
    host.SendInventory(tasks);
    Settle();
  }

  void Return(Host& host) {
    const std::vector<HeldTask> held = host.Inventory();
    Dial(host);
    if (host.connected()) Tell(host, held);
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
  MemoryStore backup_;
  store::v1::BackupHeader header_;
  std::string store_id_;
  uint64_t last_epoch_ = 0;
};

}  // namespace berth::restore_test
