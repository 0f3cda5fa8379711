#include "absl/strings/escaping.h"
#include "base/crypto.h"
#include "base/files.h"
#include "server/modules/keys/authorizer.h"
#include "tests/access/secured_engine.h"
#include "tests/support/test_engine.h"

namespace berth {
namespace {

bool IsOpen(const SecuredEngine& server) {
  return server.authenticator.Identify("", "", false).ok();
}

TEST(Keys, TheFirstClosesTheServerForGood) {
  SecuredEngine server(std::nullopt);
  const CallerPtr anyone = server.authenticator.Identify("", "127.0.0.1:1", false).value();
  const auto watch = server.Open(anyone, FindStream("WatchEvents"));
  EXPECT_TRUE(absl::IsFailedPrecondition(
      server.Try(anyone, "CreateAccessKey", "name: first, role: viewer")));
  EXPECT_TRUE(IsOpen(server));
  EXPECT_FALSE(watch->closed);

  const KeyPair first = server.MakePair("name: first, role: admin");
  EXPECT_FALSE(IsOpen(server));
  EXPECT_TRUE(absl::IsUnauthenticated(watch->closed.value()));
  EXPECT_TRUE(absl::IsUnauthenticated(server.Try(anyone, "ListClusters")));

  EXPECT_EQ(server.Try(server.Identify(first).value(), "RevokeAccessKey", "key: first"),
            absl::OkStatus());
  ASSERT_EQ(server.Restart(), absl::OkStatus());
  EXPECT_FALSE(IsOpen(server));
  EXPECT_TRUE(absl::IsUnauthenticated(server.Identify(first).status()));
}

TEST(Keys, RevokingOneEndsItsStreamsAndItsQueuedCalls) {
  SecuredEngine server;
  const CallerPtr key = server.MakeKey("role: viewer");
  const auto its = server.Open(key, FindStream("WatchEvents"));
  const auto other = server.Open(server.admin, FindStream("WatchEvents"));
  server.Must("RevokeAccessKey", "key: " + key->key_id);
  EXPECT_TRUE(absl::IsUnauthenticated(its->closed.value()));
  EXPECT_FALSE(other->closed);
  EXPECT_TRUE(absl::IsUnauthenticated(server.Try(key, "ListClusters")));
  EXPECT_TRUE(absl::IsUnauthenticated(server.Open(key, FindStream("WatchEvents"))->closed.value()));
}

TEST(Keys, TheWiresHearOfOneOnlyOnceItIsDurable) {
  SecuredEngine server;
  server.disk_syncs = false;
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      server.Try(server.admin, "CreateAccessKey", "name: a, role: admin")));
  EXPECT_EQ(server.security->keys->Read()->by_id.size(), 1);
  server.engine().OnDurable(server.disk.Sync());
  EXPECT_EQ(server.security->keys->Read()->by_id.size(), 2);
}

TEST(Keys, ASecretIsInNoRecordListingOrAuditEntry) {
  SecuredEngine server;
  const KeyPair pair = server.MakePair("name: ci, role: deployer, clusters: [b, a, b]");
  std::string everything = server.Must("ListAccessKeys").text();
  for (const auto& [key, value] : server.disk.rows()) everything += value;
  for (const AuditEntry& entry : server.audit->entries) {
    everything += testing::PrintToString(entry.subjects);
  }
  EXPECT_THAT(everything, HasSubstr(pair.id));
  EXPECT_THAT(everything, Not(HasSubstr(pair.secret)));
  ASSERT_EQ(server.Restart(), absl::OkStatus());
  EXPECT_THAT(server.Identify(pair).value()->clusters, ElementsAre("a", "b"));
  EXPECT_THAT(server.Identify({pair.secret, pair.id}).status().message(),
              Not(HasSubstr(pair.secret)));
  EXPECT_FALSE(server.Identify({pair.id, pair.secret.substr(1)}).ok());
  EXPECT_FALSE(server.Identify({pair.id, ""}).ok());
}

TEST(Keys, BadRequestsAreRefusedByField) {
  SecuredEngine server;
  const std::pair<std::string, std::string> faults[] = {
      {"role: viewer", "name: "},
      {"name: \"a\\nb\", role: viewer", "name: "},
      {"name: admin, role: viewer", "name: there is a key"},
      {"name: a", "role: is required"},
      {"name: a, role: viewer, privileged: true", "privileged: "},
      {"name: a, role: viewer, clusters: ['']", "clusters: "}};
  for (const auto& [request, words] : faults) {
    EXPECT_THAT(std::string(server.Try(server.admin, "CreateAccessKey", request).message()),
                HasSubstr(words));
  }
}

TEST(AdminKeyFile, ANewKeyReplacesTheOldWhichCannotComeBack) {
  SecuredEngine server;
  const KeyPair old_key = *server.security->admin_key;
  const KeyPair new_key = KeyPair::Generate();
  const KeyPair made = server.MakePair("name: ci, role: viewer");
  server.Turn(
      [&] { EXPECT_TRUE(server.engine().Get<keys::Authorizer>().AdoptAdminKey(new_key).ok()); });
  ASSERT_EQ(server.Restart(), absl::OkStatus());
  EXPECT_FALSE(server.Identify(old_key).ok());
  EXPECT_EQ(server.Identify(new_key).value()->key_name, "admin");
  EXPECT_TRUE(server.Identify(made).ok());
}

TEST(MasterKeyFile, IsMadeOnFirstNeedAndItsLossIsAnError) {
  const ScratchFolder folder;
  const std::filesystem::path file = folder.path / "keys/master.key";
  SecuredEngine server(std::nullopt);
  const auto restart = [&] {
    server.security->master_key = MasterKey(file);
    return server.Restart();
  };
  ASSERT_EQ(restart(), absl::OkStatus());
  EXPECT_FALSE(std::filesystem::exists(file));
  server.security->admin_key = KeyPair::Generate();
  ASSERT_EQ(restart(), absl::OkStatus());
  const KeyPair made = server.MakePair("name: ci, role: viewer");
  EXPECT_EQ(std::filesystem::status(file).permissions(), std::filesystem::perms(0600));

  std::filesystem::remove(file);
  EXPECT_THAT(std::string(restart().message()), HasSubstr("master.key is missing"));
  EXPECT_FALSE(std::filesystem::exists(file));
  ASSERT_TRUE(WriteFile(file, "short").ok());
  EXPECT_THAT(std::string(restart().message()), HasSubstr("is not 32 bytes"));
  std::filesystem::remove(file);
  ASSERT_TRUE(MasterKey(file).LoadOrCreate().ok());
  EXPECT_THAT(std::string(restart().message()), HasSubstr("does not open them"));

  server.security->discard_sealed = true;
  ASSERT_EQ(restart(), absl::OkStatus());
  server.security->discard_sealed = false;
  ASSERT_EQ(restart(), absl::OkStatus());
  EXPECT_TRUE(server.Identify(*server.security->admin_key).ok());
  EXPECT_FALSE(server.Identify(made).ok());
}

TEST(Crypto, MatchesThePublishedVectors) {
  // FIPS 180-2, and case 2 of RFC 4231.
  EXPECT_EQ(Sha256Hex("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(absl::BytesToHexString(HmacSha256("Jefe", "what do ya want for nothing?")),
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
}

TEST(Crypto, ASealOpensOnlyUntouchedAndInItsPlace) {
  const std::string key = RandomBytes(kSealingKeyBytes);
  for (const std::string plain : {"", "a secret"}) {
    const std::string sealed = Seal(key, "here", plain);
    EXPECT_EQ(Unseal(key, "here", sealed), plain);
    EXPECT_NE(Seal(key, "here", plain), sealed);
    EXPECT_FALSE(Unseal(key, "there", sealed));
    EXPECT_FALSE(Unseal(RandomBytes(kSealingKeyBytes), "here", sealed));
    for (size_t at = 0; at < sealed.size(); ++at) {
      std::string altered = sealed;
      altered[at] ^= 1;
      EXPECT_FALSE(Unseal(key, "here", altered));
      EXPECT_FALSE(Unseal(key, "here", sealed.substr(0, at)));
    }
  }
}

}  // namespace
}  // namespace berth
