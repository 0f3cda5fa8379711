#include "agent/core/outcome_ledger.h"

#include <algorithm>
#include <functional>
#include <string_view>
#include <utility>

#include "agent/core/inventory.h"
#include "base/check.h"
#include "base/stable_hash.h"
#include "base/text.h"

namespace berth::agent {
namespace {

constexpr size_t kWordBytes = 4;
constexpr size_t kMaxKeptTextBytes = 256;

size_t HashOfId(absl::string_view id) {
  return std::hash<std::string_view>()({id.data(), id.size()});
}

// The checksum of no bytes is not 0, so a run of zeros is not taken for a record.
uint32_t ChecksumOf(absl::string_view bytes) { return StableHash<uint32_t>(bytes); }

void AppendWord(uint32_t word, std::string& bytes) {
  for (size_t at = 0; at < kWordBytes; ++at) bytes.push_back(static_cast<char>(word >> (8 * at)));
}

uint32_t WordOf(absl::string_view bytes) {
  uint32_t word = 0;
  for (size_t at = 0; at < kWordBytes; ++at) {
    word |= uint32_t{static_cast<uint8_t>(bytes[at])} << (8 * at);
  }
  return word;
}

std::string Framed(const google::protobuf::MessageLite& record) {
  const std::string body = record.SerializeAsString();
  std::string bytes;
  AppendWord(static_cast<uint32_t>(body.size()), bytes);
  AppendWord(ChecksumOf(body), bytes);
  return bytes + body;
}

// Reads the record at `offset` and moves `offset` past it, unless the record is damaged.
bool ReadFramed(absl::string_view bytes, size_t& offset, google::protobuf::MessageLite& record) {
  bytes.remove_prefix(offset);
  if (bytes.size() < 2 * kWordBytes) return false;
  const absl::string_view body = bytes.substr(2 * kWordBytes, WordOf(bytes));
  if (body.size() != WordOf(bytes) || ChecksumOf(body) != WordOf(bytes.substr(kWordBytes)) ||
      !record.ParseFromArray(body.data(), static_cast<int>(body.size()))) {
    return false;
  }
  offset += 2 * kWordBytes + body.size();
  return true;
}

v1::Outcome OutcomeOf(const TaskSpec& spec, const v1::TaskStatus& status) {
  v1::Outcome outcome;
  v1::TaskStatus& kept = *outcome.mutable_status() = status;
  kept.set_stop_reason(Excerpt(status.stop_reason(), kMaxKeptTextBytes));
  kept.clear_containers();
  for (int index = 0; index < spec.container_count(); ++index) {
    const v1::ContainerStatus& container = status.containers(index);
    v1::ContainerStatus& ended = *kept.add_containers();
    ended.set_phase(v1::PHASE_STOPPED);
    if (container.has_exit_code()) ended.set_exit_code(container.exit_code());
    ended.set_reason(Excerpt(container.reason(), kMaxKeptTextBytes));
    ended.set_cannot_start_anywhere(container.cannot_start_anywhere());
    outcome.add_containers(spec.container(index).name());
  }
  if (spec.container_count() == 0) return outcome;
  outcome.set_family(spec.definition->family());
  outcome.set_revision(spec.definition->revision());
  for (const auto& variable : spec.container(0).environment()) {
    if (variable.name() == kJobIdVariable) {
      outcome.set_job_id(Excerpt(variable.value(), kMaxKeptTextBytes));
    } else if (variable.name() == kJobAttemptVariable) {
      outcome.set_job_attempt(Excerpt(variable.value(), kMaxKeptTextBytes));
    }
  }
  return outcome;
}

v1::HeldTask EntryOf(v1::Outcome outcome) {
  v1::HeldTask held;
  held.set_from_ledger(true);
  *held.mutable_status() = std::move(*outcome.mutable_status());
  if (outcome.containers().empty()) return held;
  TaskDefinition& outline = *held.mutable_outline();
  outline.set_family(outcome.family());
  outline.set_revision(outcome.revision());
  for (const std::string& name : outcome.containers()) {
    outline.add_container_definitions()->set_name(name);
  }
  const auto add_variable = [&](const char* name, const std::string& value) {
    if (value.empty()) return;
    auto& variable = *outline.mutable_container_definitions(0)->add_environment();
    variable.set_name(name);
    variable.set_value(value);
  };
  add_variable(kJobIdVariable, outcome.job_id());
  add_variable(kJobAttemptVariable, outcome.job_attempt());
  return held;
}

int64_t EndOf(const v1::Outcome& outcome) { return outcome.status().execution_stopped_at(); }

}  // namespace

OutcomeLedger::OutcomeLedger(Store& store, std::string bytes, size_t capacity, int64_t empty_since,
                             int64_t now)
    : store_(store), capacity_(capacity), records_(std::move(bytes)) {
  v1::LedgerHeader header;
  size_t header_bytes = 0;
  if (!ReadFramed(records_, header_bytes, header)) {
    complete_since_ = records_.empty() ? empty_since : now;
    records_.clear();
    Save();
    return;
  }
  complete_since_ = header.complete_since();
  records_.erase(0, header_bytes);
  if (!IndexRecords()) NoteGap(now);
}

void OutcomeLedger::NoteGap(int64_t now) {
  complete_since_ = std::max(complete_since_, now);
  Save();
}

bool OutcomeLedger::IndexRecords() {
  v1::Outcome outcome;
  for (size_t offset = 0; offset < records_.size(); ++count_) {
    const size_t start = offset;
    if (!ReadFramed(records_, offset, outcome) ||
        outcome.containers_size() != outcome.status().containers_size()) {
      records_.resize(start);
      return false;
    }
    offsets_[HashOfId(outcome.status().task_id())] = start;
    latest_end_ = std::max(latest_end_, EndOf(outcome));
  }
  return true;
}

v1::Outcome OutcomeLedger::OutcomeAt(size_t& offset) const {
  v1::Outcome outcome;
  BERTH_CHECK(ReadFramed(records_, offset, outcome));
  return outcome;
}

void OutcomeLedger::Retire(const TaskSpec& spec, const v1::TaskStatus& status) {
  if (Find(spec.id())) return store_.EraseTask(spec.id());
  const std::string record = Framed(OutcomeOf(spec, status));
  offsets_[HashOfId(spec.id())] = trimmed_bytes_ + records_.size();
  records_ += record;
  ++count_;
  latest_end_ = std::max(latest_end_, status.execution_stopped_at());
  store_.RetireTask(spec.id(), record);
  if (count_ > capacity_ + capacity_ / 4 || records_.size() > kMaxBytes) Trim();
}

void OutcomeLedger::Trim() {
  size_t offset = 0;
  for (; count_ > capacity_ || records_.size() - offset > kMaxBytes / 5 * 4; --count_) {
    const v1::Outcome dropped = OutcomeAt(offset);
    offsets_.erase(HashOfId(dropped.status().task_id()));
    complete_since_ = std::max(complete_since_, EndOf(dropped) + 1);
  }
  records_.erase(0, offset);
  trimmed_bytes_ += offset;
  Save();
}

void OutcomeLedger::Save() {
  v1::LedgerHeader header;
  header.set_complete_since(complete_since_);
  store_.ReplaceLedger(Framed(header) + records_);
}

std::optional<v1::HeldTask> OutcomeLedger::Find(absl::string_view task_id) const {
  const auto found = offsets_.find(HashOfId(task_id));
  if (found == offsets_.end()) return std::nullopt;
  size_t offset = found->second - trimmed_bytes_;
  v1::Outcome outcome = OutcomeAt(offset);
  if (outcome.status().task_id() != task_id) return std::nullopt;
  return EntryOf(std::move(outcome));
}

OutcomeLedger::Listing OutcomeLedger::List(int64_t since) const {
  Listing listing{.complete_since = complete_since_};
  const auto leave_out = [&](int64_t end) {
    listing.complete_since = std::max(listing.complete_since, end + 1);
  };
  if (since == 0) {
    if (count_ > 0) leave_out(latest_end_);
    return listing;
  }
  for (size_t offset = 0; offset < records_.size();) {
    v1::Outcome outcome = OutcomeAt(offset);
    if (EndOf(outcome) >= since) {
      listing.tasks.push_back(EntryOf(std::move(outcome)));
    } else {
      leave_out(EndOf(outcome));
    }
  }
  return listing;
}

}  // namespace berth::agent
