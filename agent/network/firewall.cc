#include "agent/network/firewall.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "agent/network/host_routing.h"
#include "base/log.h"

namespace berth::agent {
namespace {

std::vector<std::string> WatchNames(const std::vector<std::string>& groups) {
  return groups.empty() ? std::vector<std::string>{""} : groups;
}

}  // namespace

Firewall::Firewall(FirewallSettings settings, Dependencies dependencies)
    : dependencies_(std::move(dependencies)),
      ruleset_(std::move(settings)),
      write_timer_(dependencies_.clock),
      check_timer_(dependencies_.clock) {
  Check();
}

std::unique_ptr<Firewall::Entry> Firewall::Add(const v1::Interface& interface, Done on_ready) {
  const Task& task = tasks_[++last_key_] = {
      .address = ParseIpv4(interface.address()).value_or(0),
      .groups = {interface.security_groups().begin(), interface.security_groups().end()},
      .may_bypass_host = dependencies_.may_bypass_host(interface),
      .on_ready = std::move(on_ready)};
  const Ipv4 gateway = ParseIpv4(SubnetOf(interface).value_or(Subnet()).gateway).value_or(0);
  ruleset_.PutTask(task.address, {.gateway = gateway, .groups = task.groups});
  for (const std::string& name : WatchNames(task.groups)) {
    Watched& watched = watched_[name];
    watched.needed_at = dependencies_.clock.Now();
    if (watched.since == 0) watched.since = last_watch_ = sent_watch_ + 1;
  }
  WriteSoon();
  return std::make_unique<Entry>(*this, last_key_);
}

void Firewall::Remove(uint64_t key) {
  const Ipv4 address = tasks_.extract(key).mapped().address;
  if (std::ranges::none_of(tasks_,
                           [&](const auto& other) { return other.second.address == address; })) {
    ruleset_.EraseTask(address);
  }
  WriteSoon();
}

void Firewall::OnWelcomed() {
  if (watched_.empty()) return;
  last_watch_ = sent_watch_ + 1;
  for (auto& [name, watched] : watched_) watched.since = last_watch_;
  WriteSoon();
}

void Firewall::SendWatch() {
  v1::FirewallWatch watch;
  watch.set_id(sent_watch_ = last_watch_);
  for (const auto& [name, watched] : watched_) {
    name.empty() ? watch.set_cluster(true) : watch.add_groups(name);
  }
  dependencies_.send_watch(watch);
}

void Firewall::OnUpdate(const v1::FirewallUpdate& update) {
  ruleset_.Apply(update);
  answered_watch_ = update.watch_id();
  // Until it has the latest watch, the server may count on the agent to have what it sent before.
  if (answered_watch_ == last_watch_) {
    knows_rules_ = true;
    std::set<std::string> groups;
    for (const auto& [name, watched] : watched_) groups.insert(name);
    ruleset_.KeepOnly(groups);
  }
  WriteSoon();
}

bool Firewall::HasRulesOf(const Task& task) const {
  return std::ranges::all_of(WatchNames(task.groups), [this](const std::string& name) {
    return watched_.at(name).since <= answered_watch_;
  });
}

void Firewall::WriteSoon() {
  write_timer_.Set(absl::ZeroDuration(), [this] { Write(); });
}

// One script runs at a time, and the changes that come meanwhile go into the next.
void Firewall::Write() {
  if (sent_watch_ != last_watch_) SendWatch();
  if (is_writing_ || !knows_rules_) return;
  std::vector<uint64_t> keys;
  for (const auto& [key, task] : tasks_) {
    if (task.on_ready && HasRulesOf(task)) keys.push_back(key);
  }
  const bool is_everything = !std::exchange(has_table_, true);
  FirewallRuleset::Script script =
      is_everything ? ruleset_.TakeEverything() : ruleset_.TakeChanges();
  if (script.text.empty() && keys.empty()) return;
  if (script.text.empty()) script.text = ruleset_.CheckScript();
  is_writing_ = true;
  dependencies_.run_script(std::move(script),
                           [this, keys, is_everything](const absl::Status& result) {
                             OnWritten(keys, is_everything, result);
                           });
}

void Firewall::OnWritten(const std::vector<uint64_t>& keys, bool was_everything,
                         const absl::Status& result) {
  is_writing_ = false;
  if (!result.ok()) {
    has_table_ = false;
    Log(was_everything ? LogLevel::kError : LogLevel::kWarning,
        was_everything ? "the tasks' firewall cannot be written"
                       : "the tasks' firewall is being written again",
        {{"error", result.message()}});
  }
  // If even a whole table cannot be written, the next check tries again.
  if (result.ok() || !was_everything) WriteSoon();
  if (!result.ok() && !was_everything) return;
  for (const uint64_t key : keys) {
    const auto found = tasks_.find(key);
    if (found == tasks_.end()) continue;
    Task& task = found->second;
    absl::Status verdict;
    if (!result.ok()) {
      verdict = absl::UnknownError(
          absl::StrCat("its firewall rules cannot be written: ", result.message()));
    } else if (task.may_bypass_host && !ruleset_.AllowsTheDefault(task.groups)) {
      verdict = absl::FailedPreconditionError(
          "its security groups cannot be enforced, because its CNI configuration may take packets "
          "past the "
          "host; use the default network or the ptp plugin, or name no group");
    }
    std::exchange(task.on_ready, nullptr)(verdict);
  }
}

// Without the rules, the only safe table is one in which no group allows anything.
void Firewall::CheckEarlierTable() {
  const auto finish = [this](const absl::Status& /*result*/) {
    is_writing_ = false;
    WriteSoon();
  };
  is_writing_ = true;
  dependencies_.run_script({.text = ruleset_.CheckScript()},
                           [this, finish](const absl::Status& found) {
                             if (found.ok() || knows_rules_) return finish(found);
                             Log(LogLevel::kWarning,
                                 "the tasks' firewall has gone; their security groups allow "
                                 "nothing new until the server answers");
                             dependencies_.run_script(ruleset_.TakeEverything(), finish);
                           });
}

void Firewall::Check() {
  check_timer_.Set(kCheckInterval, [this] { Check(); });
  const absl::Time now = dependencies_.clock.Now();
  for (const auto& [key, task] : tasks_) {
    for (const std::string& name : WatchNames(task.groups)) watched_.at(name).needed_at = now;
  }
  if (std::erase_if(watched_, [&](const auto& entry) {
        return now - entry.second.needed_at > kLingerTime;
      }) > 0) {
    last_watch_ = sent_watch_ + 1;
    WriteSoon();
  }
  if (tasks_.empty() || is_writing_) return;
  if (!knows_rules_) return CheckEarlierTable();
  if (!has_table_) return WriteSoon();
  is_writing_ = true;
  dependencies_.run_script({.text = ruleset_.CheckScript()}, [this](const absl::Status& result) {
    OnWritten({}, /*was_everything=*/false, result);
  });
}

}  // namespace berth::agent
