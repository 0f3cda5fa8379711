#include "storage/group_commit.h"

#include <future>

#include "model/state_tables.h"
#include "tests/storage/test_store.h"

namespace berth {
namespace {

// A real store whose first write waits to be let go, and can then fail.
class SlowStore final : public Store {
 public:
  explicit SlowStore(RocksStore& real) : real_(real) {}

  void AwaitFirstWrite() { entered_.get_future().wait(); }
  void EndFirstWrite(const absl::Status& status) { outcome_.set_value(status); }

  // How many batches each write had. Read it after the log has gone.
  const std::vector<size_t>& writes() const { return writes_; }

  absl::Status WriteSynced(std::span<const Batch> batches, uint64_t last_sequence) override {
    writes_.push_back(batches.size());
    if (writes_.size() == 1) {
      entered_.set_value();
      if (absl::Status status = outcome_.get_future().get(); !status.ok()) return status;
    }
    return real_.WriteSynced(batches, last_sequence);
  }

  uint64_t opening_sequence() const override { return real_.opening_sequence(); }
  absl::StatusOr<std::optional<std::string>> Get(absl::string_view key) const override {
    return real_.Get(key);
  }
  absl::Status Scan(absl::string_view from, Direction direction, RowVisitor visit) const override {
    return real_.Scan(from, direction, visit);
  }

 private:
  RocksStore& real_;
  std::promise<void> entered_;
  std::promise<absl::Status> outcome_;
  std::vector<size_t> writes_;
};

class GroupCommitTest : public testing::Test {
 protected:
  GroupCommit::Callbacks Recording() {
    return {.on_durable = [this](uint64_t sequence, auto) { durable_.push_back(sequence); },
            .on_failure = [this](const absl::Status& status) { failures_.push_back(status); }};
  }

  TestStore store_;
  std::vector<uint64_t> durable_;
  std::vector<absl::Status> failures_;
};

TEST_F(GroupCommitTest, MergesWhatArrivesDuringAWriteInOrder) {
  SlowStore slow(*store_);
  {
    GroupCommit log(slow, Recording());
    log.Append(1, 1, {{"t1", "first"}});
    slow.AwaitFirstWrite();
    log.Append(1, 2, {{"t1", "second"}, {"t2", "brief"}});
    log.Append(1, 3, {{"t2", std::nullopt}, {"t3", std::nullopt}});
    log.Append(1, 4, {{"t1", "last"}, {"t3", "back"}});
    slow.EndFirstWrite(absl::OkStatus());
  }
  EXPECT_EQ(slow.writes(), (std::vector<size_t>{1, 3}));
  EXPECT_EQ(durable_, (std::vector<uint64_t>{1, 4}));
  store_.Reopen();
  EXPECT_EQ(store_->opening_sequence(), 4);
  EXPECT_EQ(ScanOf(*store_, "t"), (Rows{{"t1", "last"}, {"t3", "back"}}));
}

TEST_F(GroupCommitTest, WritesAndAcknowledgesNothingAfterAFailure) {
  SlowStore slow(*store_);
  {
    GroupCommit log(slow, Recording());
    log.Append(1, 1, {{"t1", "a"}});
    slow.AwaitFirstWrite();
    log.Append(1, 2, {{"t2", "b"}});
    slow.EndFirstWrite(absl::UnavailableError("the sync failed"));
    log.Append(1, 3, {{"t3", "c"}});
  }
  EXPECT_EQ(failures_, std::vector{absl::UnavailableError("the sync failed")});
  EXPECT_TRUE(durable_.empty());
  store_.Reopen();
  EXPECT_EQ(store_->opening_sequence(), 0);
  EXPECT_EQ(ScanOf(*store_, "t"), Rows());
}

TEST_F(GroupCommitTest, GoesOnFromTheStoreAndAcknowledgesOnlyWhatItHas) {
  store_.Write({{kTaskTable.RowKey(BigEndian(1)), "before"}});
  store_.Reopen();
  {
    GroupCommit::Callbacks callbacks = Recording();
    callbacks.on_durable = [this](uint64_t sequence, absl::Duration) {
      EXPECT_EQ(ScanOf(*store_, "t").size(), sequence);
      durable_.push_back(sequence);
    };
    GroupCommit log(*store_, callbacks);
    for (uint64_t sequence = 2; sequence <= 500; ++sequence) {
      log.Append(1, sequence, {{kTaskTable.RowKey(BigEndian(sequence)), "x"}});
    }
  }
  ASSERT_FALSE(durable_.empty());
  EXPECT_TRUE(std::is_sorted(durable_.begin(), durable_.end()));
  EXPECT_EQ(durable_.back(), 500);
}

}  // namespace
}  // namespace berth
