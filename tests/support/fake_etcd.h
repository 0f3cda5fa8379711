#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "storage/replication/etcd.h"

namespace berth {

// etcd in memory, for one thread. It has no clock: a lease ends, and a late call arrives, when the
// test says so.
class FakeEtcd final : public Etcd {
 public:
  // What becomes of a call.
  enum class Fate {
    kAnswered,
    kLost,        // It times out, and never takes effect.
    kUnanswered,  // It takes effect, and times out.
    kLate,        // It times out, and takes effect at DeliverLate.
    kRepeated,    // It takes effect, is sent again, and gives the second answer.
  };

  // All that a snapshot of etcd holds.
  struct Contents {
    struct Value {
      std::string data;
      int64_t creation = 0;
      int64_t lease = 0;
    };

    int64_t revision = 1;
    std::map<std::string, Value> keys;
    std::set<int64_t> leases;
    std::map<int64_t, uint64_t> history;  // The bytes that each revision replaced or removed.
  };

  absl::StatusOr<etcd::v1::TxnResponse> Transact(const etcd::v1::TxnRequest& request) override;
  absl::Status Compact(int64_t revision) override;
  absl::StatusOr<int64_t> Grant(absl::Duration length) override;
  absl::Status Renew(int64_t lease) override;
  absl::Status Revoke(int64_t lease) override;

  // Ends the lease, if it still runs, and removes its keys.
  void Expire(int64_t lease);

  size_t late_calls() const { return late_.size(); }
  // The oldest is number 0.
  void DeliverLate(size_t number = 0);

  // What counts against the quota: the keys, and their history until it is compacted.
  uint64_t bytes() const;
  size_t largest_request() const { return largest_request_; }

  Contents contents;
  // The fates of the next calls. After those `fate` chooses, and without it all are answered.
  std::deque<Fate> script;
  std::function<Fate()> fate;
  // Can change each transaction on its way.
  std::function<void(etcd::v1::TxnRequest&)> tamper;
  // Hears of each new revision, and must not call back.
  std::function<void()> on_change;

 private:
  using Keys = std::map<std::string, Contents::Value>;

  template <typename Effect>
  auto Meet(Effect effect) -> decltype(effect());
  absl::StatusOr<etcd::v1::TxnResponse> Run(const etcd::v1::TxnRequest& request);
  bool Holds(const etcd::v1::Condition& condition) const;
  std::pair<Keys::iterator, Keys::iterator> Find(const etcd::v1::KeyRange& range);
  void Retire(const Keys::value_type& row);
  void EndRevision();

  std::deque<std::function<void()>> late_;
  int64_t last_lease_ = 0;
  size_t largest_request_ = 0;
};

}  // namespace berth
