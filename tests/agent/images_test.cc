#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "agent/docker_api/image_name.h"
#include "agent/host/disk_space.h"
#include "agent/images/engine_folders.h"
#include "agent/images/pull.h"
#include "base/files.h"

namespace berth::agent {
namespace {

constexpr char kName[] = "registry.test/app:1";

class Images : public testing::Test {
 protected:
  Images() {
    std::string pattern = testing::TempDir() + "berth-images-XXXXXX";
    folder_ = mkdtemp(pattern.data());
    Restart();
  }
  ~Images() override { std::filesystem::remove_all(folder_); }

  void Restart() { ledger_ = Reload(); }
  std::unique_ptr<ImageLedger> Reload() {
    return ImageLedger::Load(folder_ / "images", "key").value();
  }

  void Pull(const std::string& name, const std::string& hash, const ImageInfo* before,
            const absl::StatusOr<ImageInfo>& outcome) {
    EXPECT_EQ(ledger_->RecordPull(name, hash, before, [&] { return outcome; }).status(),
              outcome.status());
  }

  bool IsOpen() const { return ledger_->AccessTo(image_, "").open; }

  std::filesystem::path folder_;
  std::unique_ptr<ImageLedger> ledger_;
  ImageInfo image_{.id = "sha256:1", .tags = {kName}, .digests = {"registry.test/app@sha256:d"}};
};

TEST_F(Images, APullByDigestLeavesAnImageAsRemovableAsItWas) {
  Pull(kName, "", nullptr, image_);
  Pull(image_.digests[0], "", &image_, image_);
  const ImageInfo operators{.id = "sha256:2", .digests = {"registry.test/own@sha256:e"}};
  Pull(operators.digests[0], "", &operators, operators);
  EXPECT_FALSE(ledger_->Brought(operators.id));
  const ImageLedger::Entries entries = ledger_->ById().at(image_.id);
  ASSERT_EQ(entries.size(), 2U);
  EXPECT_TRUE(entries[0].removable() && entries[1].removable());
}

TEST_F(Images, AnImageIsRestrictedFromItsFirstMomentEvenIfTheAgentIsKilled) {
  std::unique_ptr<ImageLedger> successor;
  const auto pull = [&]() -> absl::StatusOr<ImageInfo> {
    EXPECT_FALSE(ledger_->AccessTo({.id = image_.id, .digests = image_.digests}, "").open);
    EXPECT_FALSE(IsOpen());
    successor = Reload();
    return image_;
  };
  ASSERT_TRUE(ledger_->RecordPull(kName, "mine", nullptr, pull).ok());
  EXPECT_TRUE(ledger_->AccessTo(image_, "mine").proven);

  ledger_ = std::move(successor);
  EXPECT_FALSE(IsOpen());
  ASSERT_TRUE(ledger_->ResolveInterruptedPulls([&](const std::string&) { return image_; }).ok());
  EXPECT_FALSE(IsOpen());
  EXPECT_FALSE(ledger_->AccessTo(image_, "mine").proven);
  EXPECT_TRUE(ledger_->ById().at(image_.id).at(0).removable());
}

TEST_F(Images, APullThatFailsOrIsCutShortOpensNothing) {
  Pull(kName, "mine", nullptr, image_);
  Pull(kName, "wrong", &image_, absl::UnknownError("unauthorized:"));
  Pull(image_.digests[0], "", &image_, absl::CancelledError(""));
  ASSERT_TRUE(ledger_->ResolveInterruptedPulls([&](const std::string&) { return image_; }).ok());
  EXPECT_FALSE(IsOpen());
  EXPECT_FALSE(ledger_->AccessTo(image_, "wrong").proven);
  Pull(kName, "", &image_, image_);
  Restart();
  EXPECT_TRUE(IsOpen());
}

TEST_F(Images, WhatTheHostHadAlreadyStaysOpenAndIsNotBerthsToRemove) {
  Pull(kName, "mine", &image_, image_);
  Restart();
  EXPECT_TRUE(IsOpen());
  EXPECT_FALSE(ledger_->ById().at(image_.id).at(0).removable());
}

TEST_F(Images, ATagOfTheOperatorsOpensAnImage) {
  Pull(kName, "mine", nullptr, image_);
  image_.tags.emplace_back("docker.io/library/ours:latest");
  EXPECT_TRUE(IsOpen());
}

TEST_F(Images, AnImageIsKeptUntilItsLastLeaseEnds) {
  const ImageInfo busybox{.id = "sha256:2", .tags = {"docker.io/library/busybox:latest"}};
  ImageLedger::Lease first = ledger_->AcquireLease("busybox");
  ImageLedger::Lease second = ledger_->AcquireLease("index.docker.io/library/busybox:latest");
  first = nullptr;
  EXPECT_TRUE(ledger_->IsLeased(busybox));
  EXPECT_FALSE(ledger_->IsLeased(image_));
  second = nullptr;
  EXPECT_FALSE(ledger_->IsLeased(busybox));
}

TEST_F(Images, ADamagedLedgerIsRefused) {
  ASSERT_TRUE(WriteFile(folder_ / "images", "\xff").ok());
  EXPECT_TRUE(absl::IsFailedPrecondition(ImageLedger::Load(folder_ / "images", "key").status()));
}

TEST_F(Images, ALoginIsOfferedOnlyToItsOwnRegistry) {
  const std::string file = folder_ / "config.json";
  const RegistryLogins logins({.registry_auth_file = file});
  EXPECT_FALSE(logins.Helpers().ok());
  EXPECT_TRUE(RegistryLogins({.registry_auth_file = file, .auth_file_may_be_missing = true})
                  .Helpers()
                  .ok());
  ASSERT_TRUE(WriteFile(file, "[]").ok());
  EXPECT_FALSE(logins.Helpers().ok());
  ASSERT_TRUE(WriteFile(file, R"({"auths": {"https://index.docker.io/v1/": {"auth": ")" +
                                  absl::Base64Escape("me:pass:word") + "\"}}}")
                  .ok());
  std::string login;
  ASSERT_TRUE(absl::WebSafeBase64Unescape(logins.For("team/app", {}).value(), &login));
  EXPECT_TRUE(absl::StrContains(login, R"("password":"pass:word")")) << login;
  EXPECT_EQ(logins.For("docker.io.example/team/app", {}).value(), "");
}

TEST(PullFailures, AreTriedAgainOnlyIfTheyMayPass) {
  const auto of = [](const char* words) { return Classify(absl::UnknownError(words)); };
  EXPECT_EQ(of("dial tcp 127.0.0.1:5000: connect: connection refused"), PullFailure::kTransient);
  EXPECT_EQ(of("toomanyrequests: You have reached your pull rate limit"), PullFailure::kTransient);
  EXPECT_EQ(of("Head \"https://r/v2/unauthorized/manifests/1\": EOF"), PullFailure::kTransient);
  EXPECT_EQ(of("unauthorized: authentication required"), PullFailure::kRefused);
  EXPECT_EQ(of("error from registry: denied"), PullFailure::kRefused);
  EXPECT_EQ(Classify(absl::PermissionDeniedError("in any words")), PullFailure::kRefused);
  EXPECT_EQ(of("no matching manifest for linux/amd64"), PullFailure::kPermanent);
  EXPECT_EQ(Classify(absl::NotFoundError("manifest for app:2 not found")), PullFailure::kPermanent);
}

TEST(ImageNames, HaveOneFullSpelling) {
  EXPECT_EQ(FullImageName("docker.io/busybox"), "docker.io/library/busybox:latest");
  EXPECT_EQ(FullImageName("team/app:1"), "docker.io/team/app:1");
  EXPECT_EQ(FullImageName("localhost:5000/app:1@sha256:d"), "localhost:5000/app@sha256:d");
}

TEST(Disks, IncludeContainerdsWhenItKeepsTheImages) {
  const std::filesystem::path folder =
      std::filesystem::path(testing::TempDir()) / "containerd-root";
  std::filesystem::create_directories(folder);
  const std::filesystem::path config = folder / "config.toml";
  ASSERT_TRUE(WriteFile(config, "#root = \"/\"\nversion = 2\n\nroot = \"" + folder.string() +
                                    "\"\n[plugins]\n  root = \"/\"\n")
                  .ok());
  DockerInfo engine{.data_folder = "/docker"};
  EXPECT_EQ(EngineFolders(engine, config), std::vector<std::string>{"/docker"});
  engine.keeps_images_in_containerd = true;
  EXPECT_EQ(EngineFolders(engine, config), (std::vector<std::string>{"/docker", folder}));
  ASSERT_TRUE(WriteFile(config, "[plugins]\nroot = \"/\"\n").ok());
  EXPECT_EQ(std::ranges::count(EngineFolders(engine, config), "/"), 0);
}

TEST(Disks, AreShortOfSpaceOrOfInodesAndNeedMoreToRecover) {
  DiskSpace disk{.folder = "/data", .free_mib = 1100, .free_inodes = 50'000, .inodes = 1'000'000};
  EXPECT_EQ(ShortageOn(disk, 1000), "");
  EXPECT_EQ(ShortageOn(disk, 1000, /*recovering=*/true),
            "/data has 1,100 MiB free, and needs 1,250");
  disk.free_inodes = 7;
  EXPECT_EQ(ShortageOn(disk, 1000), "/data has 7 inodes free, and needs 20,000");
  EXPECT_EQ(ShortageOn(disk, 0), "");
  disk.inodes = disk.free_inodes = 0;
  EXPECT_EQ(ShortageOn(disk, 1000), "");
}

}  // namespace
}  // namespace berth::agent
