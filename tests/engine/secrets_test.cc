// Which values reach which host, and what happens when there are none.

#include "berth/v1/secret.pb.h"
#include "server/auth/security_context.h"
#include "server/modules/secrets/secret_hook.h"
#include "server/modules/secrets/secret_reference.h"
#include "server/modules/secrets/secret_resolver.h"
#include "server/modules/secrets/secret_store.h"
#include "tests/engine/world/batch.h"

namespace berth {
namespace {

constexpr char kManagerArn[] = "arn:aws:secretsmanager:us-east-1:000000000000:secret:";

class Secrets : public testing::Test, private secrets::SecretHook {
 protected:
  Secrets() {
    world.settings().secret_hook = this;
    world.Restart();
  }

  Host& AddHost(const std::string& cluster = "default") {
    world.Call<v1::CreateClusterResponse>("clusterName: " + cluster);
    Host& host = world.hosts().emplace_back(world, HostSpec{.cluster = cluster},
                                            static_cast<int>(world.hosts().size()) + 1);
    host.environment["START"] = "60";
    host.Connect();
    world.Settle();
    return host;
  }

  absl::Status Put(const std::string& name, const std::string& value,
                   const std::string& cluster = "default") {
    v1::PutSecretRequest request;
    request.set_name(name);
    request.set_value(value);
    cluster.empty() ? request.set_all_clusters(true) : request.set_cluster(cluster);
    absl::Status outcome;
    world.engine().BeginTurn(world.clocks());
    world.engine().Submit(*FindMethod("PutSecret"), Wire::kGrpc, request,
                          [&](absl::StatusOr<MessagePtr> result) { outcome = result.status(); });
    world.Turn();
    world.Settle();
    return outcome;
  }

  std::string RunWith(const std::string& value_from, const std::string& more = "") {
    const std::string secrets = "secrets: [{name: KEY, valueFrom: '" + value_from + "'}]";
    return world.Run(world.Define("app", "memory: 8, " + secrets), more).at(0);
  }

  // The last that the host has been sent for the task: a value, an error or nothing.
  static std::string Heard(const Host& host, const std::string& task) {
    std::string last;
    for (const agent::v1::ServerMessage& message : host.heard) {
      for (const agent::v1::Assignment& assignment : message.assignments().tasks()) {
        if (assignment.task_id() != task) continue;
        const agent::v1::TaskSecrets& secrets = assignment.secrets();
        last = secrets.containers().empty() ? secrets.error()
                                            : secrets.containers(0).environment(0).value();
      }
    }
    return last;
  }

  void Answer(absl::StatusOr<std::string> value) {
    world.engine().Get<secrets::SecretResolver>().OnFetched({asked.back(), std::move(value)});
    world.Turn();
    world.Settle();
  }

  bool Serves(const std::string& cluster) const override { return cluster == "hooked"; }
  void Fetch(secrets::SecretQuery query) override { asked.push_back(std::move(query)); }

  std::vector<secrets::SecretQuery> asked;
  World world;
};

TEST_F(Secrets, EveryFormOfReferenceGetsTheValueThatItNames) {
  const Host& host = AddHost();
  const std::string manager = kManagerArn;
  const std::string foreign = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:shop/db-AbC123";
  ASSERT_TRUE(Put("/shop/db", R"({"user": "me", "port": 5432, "User": "other"})").ok());
  ASSERT_TRUE(Put(foreign, R"({"user": "from-aws"})").ok());
  ASSERT_TRUE(Put("jwt-secret", "whole").ok());
  ASSERT_TRUE(Put("jwt", "first").ok());
  ASSERT_TRUE(Put("jwt", "second").ok());
  world.Restart();
  for (const auto& [reference, value] : std::vector<std::pair<std::string, std::string>>{
           {manager + "shop/db:port:AWSCURRENT:", "5432"},
           {manager + "shop/db:User::", "other"},
           {foreign + ":user::", "from-aws"},
           {manager + "jwt-secret", "whole"},
           {manager + "jwt::AWSPREVIOUS:", "first"},
           {"arn:aws:ssm:us-east-1:000000000000:parameter/jwt", "second"},
           {"/jwt:1", "first"},
           {"jwt", "second"}}) {
    EXPECT_EQ(Heard(host, RunWith(reference, "wait: {}")), value) << reference;
  }
}

TEST_F(Secrets, AReferenceToAnythingElseFailsWithTheCommandThatStoresIt) {
  const Host& host = AddHost();
  ASSERT_TRUE(Put("shop/db", "value").ok());
  const std::string manager = kManagerArn;
  for (const std::string& reference : std::vector<std::string>{
           manager + "shop/db-reader", manager + "shop/db::AWSPREVIOUS:", "/shop/db:2",
           "arn:aws:secretsmanager:us-east-1:123456789012:secret:shop/db"}) {
    EXPECT_THAT(Heard(host, RunWith(reference)), HasSubstr("`berth secret put ")) << reference;
  }
}

TEST_F(Secrets, OneThatAServiceUsesIsNotDeletedByAccident) {
  ASSERT_TRUE(Put("db", "value").ok());
  world.Define("app", "memory: 8, secrets: [{name: KEY, valueFrom: db}]");
  ASSERT_EQ(world.Try("CreateService", "serviceName: api, taskDefinition: app, desiredCount: 0"),
            absl::OkStatus());
  EXPECT_THAT(std::string(world.Try("DeleteSecret", "name: db").message()),
              HasSubstr("is used by service api"));
  EXPECT_EQ(world.Try("DeleteSecret", "name: db, force: true"), absl::OkStatus());
}

TEST_F(Secrets, ANameCannotClimbOutOfAFolderOrPassForAFlag) {
  for (const char* text : {"", "/", "a//b", "../a", "a/./b", "-a", "a b", "a\nb", "$(a)", "arn:aws",
                           "arn:aws:s3:::bucket/a", "arn:aws:ssm:r:1:parameter/../a",
                           "arn:aws:secretsmanager:r:1:secret:a:b:c:d:e"}) {
    EXPECT_FALSE(secrets::SecretReference::Parse(text).ok()) << text;
  }
  EXPECT_EQ(secrets::SecretReference::Parse(std::string(kManagerArn) + "a/..-AbCdEf")->name,
            "a/..-AbCdEf");
  world.Define("bad", "memory: 8, secrets: [{name: A, valueFrom: '../a'}]");
  EXPECT_THAT(world.Try("RunTask", "taskDefinition: bad").message(), HasSubstr("secrets[0]"));
}

TEST_F(Secrets, ATaskGetsItsOwnClustersOrElseThoseOfAll) {
  const Host& own = AddHost();
  const Host& other = AddHost("other");
  ASSERT_TRUE(Put("db", "private").ok());
  EXPECT_THAT(Heard(other, RunWith("db", "cluster: other")), HasSubstr("does not exist"));
  ASSERT_TRUE(Put("db", "common", "").ok());
  EXPECT_EQ(Heard(other, RunWith("db", "cluster: other")), "common");
  EXPECT_EQ(Heard(own, RunWith("db")), "private");

  const auto first = world.Call<v1::ListSecretsResponse>("maxResults: 1");
  const auto rest = world.Call<v1::ListSecretsResponse>("nextToken: '" + first.next_token() + "'");
  EXPECT_EQ(first.secrets().at(0).cluster(), "");
  ASSERT_THAT(rest.secrets(), SizeIs(1));
  EXPECT_EQ(rest.secrets(0).cluster(), "default");
  EXPECT_THAT(world.Call<v1::ListSecretsResponse>("cluster: other").secrets(), SizeIs(1));
}

TEST_F(Secrets, AFailureNamesTheSecretAndNothingOfItsValue) {
  const Host& host = AddHost();
  ASSERT_TRUE(Put("text", "MARKER").ok());
  ASSERT_TRUE(Put("json", R"({"MARKER": {"a": "MARKER"}})").ok());
  const std::string manager = kManagerArn;
  for (const auto& [reference, words] : std::vector<std::pair<std::string, std::string>>{
           {"gone", R"(the secret "gone", for "KEY" in container app, does not exist)"},
           {manager + "text:a::", "is not a JSON object"},
           {manager + "json:a::", R"(has no JSON key "a")"}}) {
    const std::string error = Heard(host, RunWith(reference));
    EXPECT_THAT(error, HasSubstr(words));
    EXPECT_THAT(error, Not(HasSubstr("MARKER")));
  }
  for (const std::string& value : {std::string(), std::string("MARKER\0", 7),
                                   std::string("MARKER\xff"), std::string(65 << 10, 'a')}) {
    const absl::Status refusal = Put("bad", value);
    EXPECT_TRUE(absl::IsInvalidArgument(refusal));
    EXPECT_THAT(refusal.message(), Not(HasSubstr("MARKER")));
  }
}

TEST_F(Secrets, ManyKeysOfALargeSecretCannotHoldUpTheEngine) {
  const Host& host = AddHost();
  ASSERT_TRUE(Put("big", R"({"a": "b", "rest": ")" + std::string(60 << 10, 'x') + R"("})").ok());
  const auto run = [&](int keys) {
    std::string container = "memory: 8, secrets: [";
    for (int key = 0; key < keys; ++key) {
      absl::StrAppend(&container, key > 0 ? ", " : "", "{name: K", key, ", valueFrom: '",
                      kManagerArn, "big:a::'}");
    }
    return Heard(host, world.Run(world.Define("app", container + "]")).at(0));
  };
  EXPECT_EQ(run(30), "b");
  EXPECT_THAT(run(40), HasSubstr("split it into smaller secrets"));
}

TEST_F(Secrets, AreSealedOnDiskAndSentOnlyUntilTheTaskHasStarted) {
  Host& host = AddHost();
  ASSERT_TRUE(Put("db", "MARKER").ok());
  const std::string task = RunWith("db");
  host.heard.clear();
  world.Restart();
  EXPECT_EQ(Heard(host, task), "MARKER");
  world.Advance(absl::Minutes(1));
  world.Restart();
  EXPECT_EQ(Heard(host, task), "");
  for (const auto& [key, value] : world.disk.rows()) EXPECT_THAT(value, Not(HasSubstr("MARKER")));

  world.Call<v1::DeleteSecretResponse>("name: db");
  world.Restart();
  EXPECT_THAT(world.Call<v1::ListSecretsResponse>().secrets(), IsEmpty());
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
}

TEST_F(Secrets, ARecordThatWasMovedToAnotherClusterDoesNotOpen) {
  ASSERT_TRUE(Put("db", "MARKER").ok());
  const std::string key = secrets::kSecretTable.RowKey(Joined("default", "db"));
  std::string& row = world.disk.rows().at(key);
  row.replace(row.find("default"), 7, "another");
  MemoryStore under_old_key = world.disk;
  EXPECT_THAT(OpenEngine(world.settings(), under_old_key, under_old_key, world.cloud, Random(1),
                         world.clocks())
                  .status()
                  .message(),
              HasSubstr("under a key that is not its own"));
  world.disk.rows()[secrets::kSecretTable.RowKey(Joined("another", "db"))] = row;
  world.disk.rows().erase(key);
  MemoryStore copy = world.disk;
  EXPECT_TRUE(absl::IsFailedPrecondition(
      OpenEngine(world.settings(), copy, copy, world.cloud, Random(1), world.clocks()).status()));
  world.settings().security = std::make_shared<SecurityContext>();
  world.settings().security->discard_sealed = true;
  world.Restart();
  EXPECT_THAT(world.Call<v1::ListSecretsResponse>().secrets(), IsEmpty());
}

TEST_F(Secrets, AHostThatReportsAnothersTaskIsNotSentIt) {
  const Host& owner = AddHost();
  ASSERT_TRUE(Put("db", "MARKER").ok());
  const std::string task = RunWith("db");
  Host& nosy = AddHost();
  agent::v1::AgentMessage message;
  agent::v1::TaskStatus& status = *message.mutable_report()->add_tasks();
  status.set_task_id(task);
  status.set_phase(agent::v1::PHASE_RUNNING);
  nosy.Send(message);
  message.mutable_resync();
  nosy.Send(message);
  world.Settle();
  EXPECT_EQ(Heard(owner, task), "MARKER");
  EXPECT_EQ(Heard(nosy, task), "");
  EXPECT_EQ(world.StatusOf(task), "PENDING");
}

TEST_F(Secrets, TasksShareOneRunOfTheHookAndLaterOnesAskAgain) {
  const Host& host = AddHost("hooked");
  const std::string reference = std::string(kManagerArn) + "db-AbCdEf:password:AWSPREVIOUS:";
  const std::string one = RunWith(reference, "cluster: hooked");
  const std::string two = RunWith(reference, "cluster: hooked");
  EXPECT_THAT(asked, ElementsAre(secrets::SecretQuery{"hooked", "db", "db-AbCdEf", "AWSPREVIOUS",
                                                      "", std::string(kManagerArn) + "db-AbCdEf"}));
  EXPECT_EQ(Heard(host, one), "");
  Answer(R"({"password": "first"})");
  EXPECT_EQ(Heard(host, one), "first");
  EXPECT_EQ(Heard(host, two), "first");

  const std::string three = RunWith(reference, "cluster: hooked");
  Answer(absl::UnknownError("exited with 2"));
  EXPECT_THAT(Heard(host, three), HasSubstr("the hook exited with 2"));
  for (const char* value : {R"({"password": "stored"})", "{}"}) {
    ASSERT_TRUE(Put(std::string(kManagerArn) + "db-AbCdEf", value, "hooked").ok());
  }
  EXPECT_EQ(Heard(host, RunWith(reference, "cluster: hooked")), "stored");
  EXPECT_THAT(asked, SizeIs(2));
}

TEST_F(Secrets, AnAnswerThatFindsTheHostAwayIsNotKept) {
  Host& host = AddHost("hooked");
  const std::string task = RunWith("db", "cluster: hooked");
  host.Disconnect();
  world.Settle();
  Answer("stale");
  host.Connect();
  world.Settle();
  ASSERT_THAT(asked, SizeIs(2));
  Answer("fresh");
  EXPECT_EQ(Heard(host, task), "fresh");
}

TEST_F(Secrets, AJobGetsVariablesALoginAndLogOptions) {
  const Host& host = AddHost();
  Batches batches(world);
  ASSERT_TRUE(Put("db", "value").ok());
  ASSERT_TRUE(Put("registry", R"({"username": "me", "password": "word"})").ok());
  world.Call<v1::RegisterJobDefinitionResponse>(R"(
      jobDefinitionName: work, type: container, containerProperties: {
        image: a, vcpus: 1, memory: 8, secrets: [{name: KEY, valueFrom: db}],
        repositoryCredentials: {credentialsParameter: registry},
        logConfiguration: {logDriver: splunk, secretOptions: [{name: token, valueFrom: db}]}})");
  batches.Submit();
  const auto sent = std::ranges::find_if(
      host.heard, [](const auto& message) { return !message.assignments().tasks().empty(); });
  ASSERT_NE(sent, host.heard.end());
  const auto& secrets = sent->assignments().tasks(0).secrets().containers().at(0);
  EXPECT_EQ(secrets.ShortDebugString(), R"(environment { name: "KEY" value: "value" } )"
                                        R"(registry_login { username: "me" password: "word" } )"
                                        R"(log_options { name: "token" value: "value" })");
}

}  // namespace
}  // namespace berth
