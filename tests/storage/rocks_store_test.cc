#include <fstream>
#include <random>
#include <sstream>

#include "absl/strings/match.h"
#include "model/state_tables.h"
#include "storage/cold_reads.h"
#include "tests/storage/test_store.h"

namespace berth {
namespace {

namespace fs = std::filesystem;

constexpr int kCommits = 50;
constexpr size_t kValueBytes = 2000;

std::string Contents(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

void Replace(const fs::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

void FlipByte(const fs::path& path, size_t offset) {
  std::string bytes = Contents(path);
  bytes.at(offset) ^= 0x55;
  Replace(path, bytes);
}

testing::AssertionResult Is(const absl::Status& status, absl::StatusCode code,
                            absl::string_view words) {
  if (status.code() == code && absl::StrContains(status.message(), words)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << status;
}

TEST(RocksStore, KeepsWritesAndRemovalsOfEveryKindOfTableAcrossAReopen) {
  TestStore store;
  EXPECT_EQ(store->opening_sequence(), 0);
  // Each of these tables is in a column family of its own.
  const std::array tables{'t', 'H', 'E', 'L'};
  for (const char table : tables) {
    store.Write({{RowKey(table, BigEndian(1)), "old"}, {RowKey(table, BigEndian(2)), "gone"}});
    store.Write(
        {{RowKey(table, BigEndian(1)), "new"}, {RowKey(table, BigEndian(2)), std::nullopt}});
  }
  // The first reads the write-ahead log, and the second the files made from it.
  for (int reopening = 0; reopening < 2; ++reopening) {
    store.Reopen();
    EXPECT_EQ(store->opening_sequence(), 8);
    for (const char table : tables) {
      EXPECT_EQ(ScanOf(*store, RowKey(table)), (Rows{{RowKey(table, BigEndian(1)), "new"}}));
      EXPECT_FALSE(store->Get(RowKey(table, BigEndian(2)))->has_value());
    }
  }
}

TEST(RocksStore, ItsCachedViewFailsRatherThanReadTheDisk) {
  TestStore store;
  store.Write({{"H1", "one"}, {"H2", "two"}, {"H3", "three"}, {"I1", "name"}});
  EXPECT_EQ(store->cached().Get("H1").value(), "one");
  store.Reopen();
  store.Reopen();

  const auto visit_all = [](absl::string_view, absl::string_view) { return true; };
  EXPECT_EQ(store->cached().Get("H1").status(), ColdRead());
  EXPECT_EQ(store->cached().Get("I1").status(), ColdRead());
  EXPECT_EQ(store->cached().ScanBetween("H3", "H1", visit_all), ColdRead());
  EXPECT_EQ(LoadIntoCache(*store, MissedReads{{"H3", Direction::kBackward, 10}, {"I1"}}),
            absl::OkStatus());
  EXPECT_EQ(store->cached().Get("I1").value(), "name");
  std::string keys;
  EXPECT_EQ(store->cached().ScanBetween("H3", "H2",
                                        [&](absl::string_view key, absl::string_view) {
                                          return absl::StrAppend(&keys, key), true;
                                        }),
            absl::OkStatus());
  EXPECT_EQ(keys, "H3H2");
}

TEST(RocksStore, ScansStayWithinOneTable) {
  TestStore store;
  store.Write({{"c1", "x"}, {"d1", "a"}, {"d2", "b"}, {"d3", "c"}, {"i1", "y"}});
  EXPECT_EQ(ScanOf(*store, "d2"), (Rows{{"d2", "b"}, {"d3", "c"}}));
  EXPECT_EQ(ScanOf(*store, "d2", Direction::kBackward), (Rows{{"d2", "b"}, {"d1", "a"}}));
  EXPECT_EQ(ScanOf(*store, "d9", Direction::kBackward, 1), (Rows{{"d3", "c"}}));
}

TEST(RocksStore, RefusesASecondOpenAndLeavesTheFirstWorking) {
  TestStore store;
  EXPECT_TRUE(Is(RocksStore::Open(store.folder()).status(), absl::StatusCode::kFailedPrecondition,
                 "another server"));
  store.Write({{"t1", "a"}});
  store.Reopen();
  EXPECT_EQ(ScanOf(*store, "t"), (Rows{{"t1", "a"}}));
}

TEST(RocksStore, MakesANewFolderItsOwnersAlone) {
  TestStore parent;
  ASSERT_EQ(RocksStore::Open(parent.folder() / "new/data").status(), absl::OkStatus());
  EXPECT_EQ(fs::status(parent.folder() / "new/data").permissions(), fs::perms::owner_all);
}

// A closed store whose commits are all in its write-ahead log.
class ClosedStore : public testing::Test {
 protected:
  ClosedStore() {
    for (int commit = 0; commit < kCommits; ++commit) Commit();
    store_.Close();
  }

  void Commit() {
    std::string value(kValueBytes, '\0');
    for (char& byte : value) byte = static_cast<char>(random_());
    store_.Write({{kTaskTable.RowKey(BigEndian(store_.sequence())), value}});
  }

  void MoveLogIntoTables() {
    store_.Reopen();
    store_.Close();
  }

  fs::path File(const std::string& name) const { return store_.folder() / name; }

  // The largest of RocksDB's files that has this in its name.
  fs::path DatabaseFile(absl::string_view part) const {
    fs::path largest;
    for (const fs::directory_entry& file : fs::directory_iterator(File("db"))) {
      if (!absl::StrContains(file.path().filename().string(), part)) continue;
      if (largest.empty() || file.file_size() > fs::file_size(largest)) largest = file.path();
    }
    return largest;
  }

  // Opens the store and reads its tasks, as a server does at its start.
  absl::Status Load() {
    if (absl::Status status = store_.TryReopen(); !status.ok()) return status;
    return store_->Scan("t", Direction::kForward, [](auto, auto) { return true; });
  }

  // A supervisor restarts a server that fails, so the first attempt must not hide the damage.
  void ExpectDamaged() {
    for (int attempt = 0; attempt < 3; ++attempt) {
      EXPECT_TRUE(Is(Load(), absl::StatusCode::kDataLoss, "is damaged")) << "attempt " << attempt;
    }
  }

  void ExpectWhole() {
    ASSERT_EQ(store_.TryReopen(), absl::OkStatus());
    EXPECT_EQ(store_->opening_sequence(), kCommits);
    EXPECT_EQ(ScanOf(*store_, "t").size(), kCommits);
  }

  std::mt19937 random_{1};
  TestStore store_;
};

TEST_F(ClosedStore, OfANewerFormatIsRefusedAndUnchanged) {
  const std::string format = Contents(File("FORMAT"));
  const fs::path log = DatabaseFile(".log");
  Replace(File("FORMAT"), "berth store format 999\n");
  EXPECT_TRUE(Is(Load(), absl::StatusCode::kFailedPrecondition, "has format 999, from a newer"));
  EXPECT_TRUE(fs::exists(log));
  Replace(File("FORMAT"), format);
  ExpectWhole();
}

TEST_F(ClosedStore, WithGarbageForAFormatIsDamaged) {
  for (const char* garbage : {"", "\x01\xff", "berth store format 0", "berth store format 1x"}) {
    Replace(File("FORMAT"), garbage);
    ExpectDamaged();
  }
}

TEST_F(ClosedStore, WithoutCurrentIsDamaged) {
  fs::remove(File("db/CURRENT"));
  ExpectDamaged();
}

TEST_F(ClosedStore, WithoutItsDatabaseIsDamagedWhileEitherMarkerIsLeft) {
  fs::remove_all(File("db"));
  ExpectDamaged();
  fs::rename(File("FORMAT"), File("aside"));
  ExpectDamaged();
  fs::rename(File("aside"), File("FORMAT"));
  fs::remove(File("SEQUENCE"));
  ExpectDamaged();
}

TEST_F(ClosedStore, WithoutItsManifestIsDamaged) {
  fs::remove(DatabaseFile("MANIFEST"));
  ExpectDamaged();
}

TEST_F(ClosedStore, WithATruncatedManifestIsDamaged) {
  MoveLogIntoTables();
  const fs::path manifest = DatabaseFile("MANIFEST");
  fs::resize_file(manifest, fs::file_size(manifest) / 2);
  ExpectDamaged();
}

TEST_F(ClosedStore, WithoutItsLogIsDamaged) {
  fs::remove(DatabaseFile(".log"));
  ExpectDamaged();
}

TEST_F(ClosedStore, WithAnAcknowledgedCommitCutFromItsLogIsDamaged) {
  const fs::path log = DatabaseFile(".log");
  fs::resize_file(log, fs::file_size(log) - 1);
  EXPECT_TRUE(Is(Load(), absl::StatusCode::kDataLoss, "commit 49, but commit 50 was acknowledged"));
  ExpectDamaged();
}

TEST_F(ClosedStore, OpensOnceAMissingLogIsPutBack) {
  const fs::path log = DatabaseFile(".log");
  fs::rename(log, File("aside"));
  ExpectDamaged();
  fs::rename(File("aside"), log);
  ExpectWhole();
}

TEST_F(ClosedStore, WithAFlippedByteInTheMiddleOfItsLogIsDamagedEvenWithNoNoteOfTheSequence) {
  FlipByte(DatabaseFile(".log"), kValueBytes * kCommits / 2);
  fs::remove(File("SEQUENCE"));
  ExpectDamaged();
}

TEST_F(ClosedStore, WithAFlippedByteInItsLastCommitIsDamaged) {
  const fs::path log = DatabaseFile(".log");
  FlipByte(log, fs::file_size(log) - kValueBytes / 2);
  ExpectDamaged();
}

TEST_F(ClosedStore, WithAFlippedByteInATableIsDamaged) {
  MoveLogIntoTables();
  FlipByte(DatabaseFile(".sst"), kValueBytes * kCommits / 2);
  ExpectDamaged();
}

TEST_F(ClosedStore, WithoutATableIsDamaged) {
  MoveLogIntoTables();
  fs::remove(DatabaseFile(".sst"));
  ExpectDamaged();
}

TEST_F(ClosedStore, OpensWithATornTailThatWasNeverAcknowledged) {
  const std::string note = Contents(File("SEQUENCE"));
  store_.Reopen();
  Commit();
  store_.Close();
  Replace(File("SEQUENCE"), note);
  const fs::path log = DatabaseFile(".log");
  fs::resize_file(log, fs::file_size(log) - kValueBytes / 2);
  ExpectWhole();

  Commit();
  store_.Reopen();
  EXPECT_EQ(ScanOf(*store_, "t").size(), kCommits + 1);
}

TEST_F(ClosedStore, OpensWithABlankEndToItsLogOnlyIfThatWasNeverAcknowledged) {
  const std::string note = Contents(File("SEQUENCE"));
  store_.Reopen();
  Commit();
  store_.Close();
  const fs::path log = DatabaseFile(".log");
  const uintmax_t size = fs::file_size(log);
  fs::resize_file(log, size - kValueBytes / 2);
  fs::resize_file(log, size);
  ExpectDamaged();
  Replace(File("SEQUENCE"), note);
  ExpectWhole();
}

TEST_F(ClosedStore, OpensWithANoteThatAPowerCutLeftBehindOrEmpty) {
  for (const char* note : {"00000000000000000007\n", ""}) {
    Replace(File("SEQUENCE"), note);
    ExpectWhole();
  }
}

}  // namespace
}  // namespace berth
