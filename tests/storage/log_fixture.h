#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <string>

#include "tests/support/fake_etcd.h"
#include "tests/support/log_member.h"
#include "tests/support/seeded_random.h"

namespace berth {

using Records = std::map<std::string, std::string>;

// Bytes that do not compress.
inline std::string Noise(size_t bytes, uint64_t seed = 1) {
  SeededRandom rng(seed);
  std::string noise;
  while (noise.size() < bytes) noise += BigEndian(rng.Seed());
  noise.resize(bytes);
  return noise;
}

MATCHER_P2(FailsWith, code, words, "") {
  return arg.code() == code && std::string(arg.message()).find(words) != std::string::npos;
}

// Three servers on a fake etcd. None does anything until it is told to.
class LogFixture : public testing::Test {
 protected:
  using Fate = FakeEtcd::Fate;

  // Steps until it is no longer behind.
  absl::StatusOr<Replica::Progress> Follow(LogMember& member) {
    absl::StatusOr<Replica::Progress> progress;
    do {
      progress = member.Step(++last_id_);
    } while (progress.ok() && *progress == Replica::kBehind);
    return progress;
  }

  void CatchUp(LogMember& member) { BERTH_CHECK(Follow(member).value() == Replica::kCaughtUp); }

  absl::StatusOr<bool> Campaign(LogMember& member) {
    return member.Campaign({.term = ++last_id_,
                            .max_log_bytes = max_log_bytes_,
                            .max_part_bytes = max_part_bytes_,
                            .keep_trying = [this] { return keep_trying_(); }});
  }

  void Elect(LogMember& member) {
    CatchUp(member);
    BERTH_CHECK(Campaign(member).value());
  }

  void Crash(LogMember& member) {
    etcd_.Expire(member.lease());
    member.Restart();
  }

  // etcd ends its lease, and it does not know.
  void Depose(const LogMember& member) { etcd_.Expire(member.lease()); }

  static absl::Status Commit(LogMember& leader, const Batch& batch) {
    return leader.leadership()->WriteSynced({&batch, 1}, 0);
  }

  static void Put(LogMember& leader, const std::string& key, const std::string& value) {
    ASSERT_EQ(Commit(leader, {{key, value}}), absl::OkStatus());
  }

  LogState ReadState() { return log_.ReadState().value(); }

  FakeEtcd etcd_;
  const EtcdLog log_{etcd_, "/berth/"};
  LogMember a_{log_, "a:1"};
  LogMember b_{log_, "b:1"};
  LogMember c_{log_, "c:1"};

  // For leaders that are elected from now on.
  uint64_t max_log_bytes_ = uint64_t{1} << 30;
  size_t max_part_bytes_ = EtcdLog::kMaxPartBytes;
  // What happens between a leader's attempts, and whether it makes another.
  std::function<bool()> keep_trying_ = [] { return false; };

 private:
  uint64_t last_id_ = 100;
};

}  // namespace berth
