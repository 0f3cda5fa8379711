#include "tests/support/fake_etcd.h"

#include <algorithm>

#include "base/check.h"

namespace berth {
namespace {

using etcd::v1::Operation;
using etcd::v1::TxnRequest;
using etcd::v1::TxnResponse;

constexpr size_t kMaxEtcdRequestBytes = size_t{1536} << 10;

}  // namespace

template <typename Effect>
auto FakeEtcd::Meet(Effect effect) -> decltype(effect()) {
  if (script.empty()) script.push_back(fate ? fate() : Fate::kAnswered);
  const Fate met = script.front();
  script.pop_front();
  if (met == Fate::kUnanswered || met == Fate::kRepeated) effect().IgnoreError();
  if (met == Fate::kAnswered || met == Fate::kRepeated) return effect();
  if (met == Fate::kLate) late_.emplace_back([effect] { effect().IgnoreError(); });
  return absl::UnavailableError("no answer in time");
}

absl::StatusOr<TxnResponse> FakeEtcd::Transact(const TxnRequest& request) {
  // The real one would answer this from one member's copy, which can be stale.
  BERTH_CHECK(!request.then().empty() || !request.otherwise().empty());
  const size_t size = request.ByteSizeLong();
  largest_request_ = std::max(largest_request_, size);
  if (size > kMaxEtcdRequestBytes) return absl::UnavailableError("request is too large");
  TxnRequest sent = request;
  if (tamper) tamper(sent);
  return Meet([this, sent = std::move(sent)] { return Run(sent); });
}

absl::Status FakeEtcd::Compact(int64_t revision) {
  return Meet([this, revision] {
    if (revision > contents.revision) return absl::UnavailableError("it is a future revision");
    contents.history.erase(contents.history.begin(), contents.history.upper_bound(revision));
    return absl::OkStatus();
  });
}

absl::StatusOr<int64_t> FakeEtcd::Grant(absl::Duration /*length*/) {
  return Meet(
      [this] { return absl::StatusOr<int64_t>(*contents.leases.insert(++last_lease_).first); });
}

absl::Status FakeEtcd::Renew(int64_t lease) {
  return Meet([this, lease] {
    return contents.leases.contains(lease) ? absl::OkStatus()
                                           : absl::NotFoundError("the lease has ended");
  });
}

absl::Status FakeEtcd::Revoke(int64_t lease) {
  return Meet([this, lease] {
    Expire(lease);
    return absl::OkStatus();
  });
}

void FakeEtcd::Expire(int64_t lease) {
  if (contents.leases.erase(lease) == 0) return;
  const size_t erased = std::erase_if(contents.keys, [&](const Keys::value_type& row) {
    if (row.second.lease == lease) Retire(row);
    return row.second.lease == lease;
  });
  if (erased > 0) EndRevision();
}

void FakeEtcd::DeliverLate(size_t number) {
  const std::function<void()> call = std::move(late_.at(number));
  late_.erase(late_.begin() + static_cast<ptrdiff_t>(number));
  call();
}

uint64_t FakeEtcd::bytes() const {
  uint64_t total = 0;
  for (const auto& [key, value] : contents.keys) total += key.size() + value.data.size();
  for (const auto& [revision, retired] : contents.history) total += retired;
  return total;
}

absl::StatusOr<TxnResponse> FakeEtcd::Run(const TxnRequest& request) {
  TxnResponse response;
  response.set_held(std::all_of(request.conditions().begin(), request.conditions().end(),
                                [this](const auto& condition) { return Holds(condition); }));
  const auto& operations = response.held() ? request.then() : request.otherwise();
  for (const Operation& operation : operations) {
    const int64_t lease = operation.put().lease();
    if (lease != 0 && !contents.leases.contains(lease))
      return absl::UnavailableError("requested lease not found");
  }
  bool changed = false;
  for (const Operation& operation : operations) {
    etcd::v1::Result& result = *response.add_results();
    if (operation.has_put()) {
      const auto [row, is_new] = contents.keys.try_emplace(operation.put().key());
      if (!is_new) Retire(*row);
      row->second = {operation.put().value(), is_new ? contents.revision + 1 : row->second.creation,
                     operation.put().lease()};
      changed = true;
    } else if (operation.has_erase()) {
      for (auto [row, end] = Find(operation.erase()); row != end; row = contents.keys.erase(row)) {
        Retire(*row);
        changed = true;
      }
    } else {
      for (auto [row, end] = Find(operation.get()); row != end; ++row) {
        etcd::v1::Row& found = *result.mutable_found()->add_rows();
        found.set_key(row->first);
        found.set_creation(row->second.creation);
        found.set_value(row->second.data);
      }
    }
  }
  if (changed) EndRevision();
  response.mutable_header()->set_revision(contents.revision);
  return response;
}

bool FakeEtcd::Holds(const etcd::v1::Condition& condition) const {
  const auto row = contents.keys.find(condition.key());
  const bool exists = row != contents.keys.end();
  if (condition.target() == etcd::v1::Condition::TARGET_VALUE)
    return exists && row->second.data == condition.value();
  return (exists ? row->second.creation : 0) == condition.creation();
}

std::pair<FakeEtcd::Keys::iterator, FakeEtcd::Keys::iterator> FakeEtcd::Find(
    const etcd::v1::KeyRange& range) {
  if (range.end().empty()) return contents.keys.equal_range(range.key());
  return {contents.keys.lower_bound(range.key()),
          contents.keys.lower_bound(std::max(range.key(), range.end()))};
}

void FakeEtcd::Retire(const Keys::value_type& row) {
  contents.history[contents.revision + 1] += row.first.size() + row.second.data.size();
}

void FakeEtcd::EndRevision() {
  ++contents.revision;
  if (on_change) on_change();
}

}  // namespace berth
