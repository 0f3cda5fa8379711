#include "tests/access/secured_engine.h"

namespace berth {
namespace {

class Teams : public testing::Test {
 protected:
  Teams() {
    AddSite(server, "a");
    AddSite(server, "b");
  }

  static std::string Web(const std::string& image, const std::string& more = "") {
    return absl::StrCat(
        "family: web, containerDefinitions: [{name: app, memory: 64, image: ", image, "}], ", more);
  }

  SecuredEngine::Outcome Run(const CallerPtr& key, const std::string& cluster,
                             const std::string& definition, const std::string& more = "") {
    return server.Ask(key, "RunTask",
                      absl::StrCat("cluster: ", cluster, ", taskDefinition: '", definition, "', ",
                                   kWaits, ", ", more));
  }

  void Declare(HostAccess access) {
    server.host_access = std::move(access);
    ASSERT_EQ(server.Restart(), absl::OkStatus());
  }

  SecuredEngine server;
  const CallerPtr a = server.MakeKey("role: deployer, clusters: [a]");
  const CallerPtr b = server.MakeKey("role: deployer, clusters: [b]");
};

TEST_F(Teams, EachHasItsOwnWebAndSeesNoOther) {
  ASSERT_EQ(server.Try(a, "RegisterTaskDefinition", Web("first-of-a")), absl::OkStatus());
  ASSERT_EQ(server.Try(b, "RegisterTaskDefinition", Web("of-b")), absl::OkStatus());
  ASSERT_EQ(server.Try(a, "RegisterTaskDefinition", Web("of-a")), absl::OkStatus());
  ASSERT_EQ(server.Restart(), absl::OkStatus());

  EXPECT_EQ(Run(a, "a", "web").Field("image"), "of-a");
  EXPECT_EQ(Run(b, "b", "web").Field("image"), "of-b");
  EXPECT_EQ(Run(server.admin, "b", "web").Field("image"), "of-b");
  EXPECT_THAT(server.Ask(b, "ListTaskDefinitions").text(), Not(HasSubstr("web:1")));
  for (const char* method : {"DescribeTaskDefinition", "DeregisterTaskDefinition"}) {
    EXPECT_TRUE(absl::IsNotFound(server.Try(b, method, "taskDefinition: 'web:1'"))) << method;
  }
  EXPECT_TRUE(absl::IsNotFound(Run(b, "b", "web:3").status));
  EXPECT_TRUE(absl::IsNotFound(server.Try(
      b, "TagResource", "resourceArn: 'arn:aws:ecs:r:1:task-definition/web:1', tags: [{key: a}]")));
}

TEST_F(Teams, EachHasItsOwnJobDefinition) {
  ASSERT_EQ(server.Try(a, "RegisterJobDefinition", JobFields("work", "command: [of-a]")),
            absl::OkStatus());
  ASSERT_EQ(server.Try(b, "RegisterJobDefinition", JobFields("work", "command: [of-b]")),
            absl::OkStatus());
  const std::string job =
      server.Ask(a, "SubmitJob", "jobName: j, jobQueue: a, jobDefinition: work").Field("job_id");
  EXPECT_EQ(server.Ask(a, "DescribeJobs", "jobs: [" + job + "]").Field("command"), "of-a");
  EXPECT_THAT(server.Ask(a, "DescribeJobDefinitions").text(), Not(HasSubstr("of-b")));
}

TEST_F(Teams, AnAdminsDefinitionIsSeenOnlyOnceItIsShared) {
  const std::string arn =
      server.Must("RegisterTaskDefinition", Web("of-admin")).Field("task_definition_arn");
  EXPECT_THAT(std::string(Run(a, "a", "web").status.message()), HasSubstr("berth:clusters=a"));
  server.Must("TagResource",
              "resourceArn: '" + arn + "', tags: [{key: 'berth:clusters', value: a}]");
  EXPECT_EQ(Run(a, "a", "web").Field("image"), "of-admin");
  EXPECT_TRUE(absl::IsNotFound(Run(b, "b", "web").status));
  EXPECT_THAT(server.Try(a, "DeregisterTaskDefinition", "taskDefinition: 'web:1'"),
              IsDenied("is confined"));
}

TEST_F(Teams, NoTaskJoinsAnotherTeamsSecurityGroupButARuleMayNameIt) {
  const std::string theirs =
      server.Ask(a, "Ec2.CreateSecurityGroup", "groupName: db").Field("group_id");
  const std::string own =
      server.Ask(b, "Ec2.CreateSecurityGroup", "groupName: db").Field("group_id");
  ASSERT_NE(theirs, own);
  ASSERT_EQ(server.Try(b, "RegisterTaskDefinition", Web("of-b", "networkMode: awsvpc")),
            absl::OkStatus());
  const auto run_in = [&](const std::string& group) {
    return Run(b, "b", "web",
               "networkConfiguration: {awsvpcConfiguration: {subnets: [s], securityGroups: [" +
                   group + "]}}")
        .status;
  };
  EXPECT_THAT(std::string(run_in(theirs).message()), HasSubstr("there is no security group"));
  EXPECT_EQ(run_in("db"), absl::OkStatus());
  EXPECT_EQ(server.Try(b, "Ec2.AuthorizeSecurityGroupIngress",
                       "groupName: db, ipPermissions: [{ipProtocol: '-1', groups: [{groupId: " +
                           theirs + "}]}]"),
            absl::OkStatus());
  EXPECT_THAT(
      std::string(
          Run(server.admin, "b", "web",
              "networkConfiguration: {awsvpcConfiguration: {subnets: [s], securityGroups: [" +
                  theirs + "]}}")
              .status.message()),
      HasSubstr("the team of cluster a sets the rules"));

  EXPECT_THAT(server.Ask(b, "Ec2.DescribeSecurityGroups").text(), HasSubstr(theirs));
  EXPECT_EQ(server.Try(a, "Ec2.DeleteSecurityGroup", "groupName: db"), absl::OkStatus());
  EXPECT_THAT(server.Ask(b, "Ec2.DescribeSecurityGroups").text(), Not(HasSubstr(theirs)));
}

TEST_F(Teams, NoTeamsRevisionTakesThePlaceOfAnAdminsOwn) {
  ASSERT_EQ(server.Try(a, "RegisterTaskDefinition", Web("of-a")), absl::OkStatus());
  ASSERT_EQ(server.Try(b, "RegisterTaskDefinition", Web("of-b")), absl::OkStatus());
  EXPECT_THAT(
      std::string(
          server.Try(server.admin, "DescribeTaskDefinition", "taskDefinition: web").message()),
      HasSubstr("each have a"));

  ASSERT_EQ(server.Try(server.admin, "RegisterTaskDefinition", Web("of-admin")), absl::OkStatus());
  ASSERT_EQ(server.Try(a, "RegisterTaskDefinition", Web("later-of-a")), absl::OkStatus());
  EXPECT_EQ(Run(server.admin, "a", "web").Field("image"), "of-admin");
  EXPECT_EQ(Run(a, "a", "web").Field("image"), "later-of-a");
}

TEST_F(Teams, AnAdminsValueNeverLandsInTheSecretOfATeamThatTookItsName) {
  const CallerPtr reader = server.MakeKey("role: viewer, readsSecrets: true, clusters: [a]");
  const auto value = [&] {
    return server.Ask(reader, "SecretsManager.GetSecretValue", "secretId: db")
        .Field("secret_string");
  };
  const std::string arn =
      server.Ask(a, "SecretsManager.CreateSecret", "name: db, secretString: theirs").Field("arn");
  EXPECT_TRUE(absl::IsNotFound(server.Try(server.admin, "SecretsManager.PutSecretValue",
                                          "secretId: db, secretString: private")));
  ASSERT_EQ(
      server.Try(server.admin, "Ssm.PutParameter", "name: db, value: private, overwrite: true"),
      absl::OkStatus());
  EXPECT_EQ(value(), "theirs");

  ASSERT_EQ(
      server.Try(b, "PutSecret", "cluster: b, name: mine, value: eA==, arns: ['" + arn + "']"),
      absl::OkStatus());
  ASSERT_EQ(server.Try(server.admin, "SecretsManager.PutSecretValue",
                       "secretId: '" + arn + "', secretString: given"),
            absl::OkStatus());
  EXPECT_EQ(value(), "given");
}

TEST_F(Teams, ReadingASecretIsAPermissionOfItsOwn) {
  ASSERT_EQ(server.Try(a, "SecretsManager.CreateSecret", "name: db, secretString: hunter2"),
            absl::OkStatus());
  EXPECT_THAT(server.Try(a, "SecretsManager.GetSecretValue", "secretId: db"),
              IsDenied("--read-secrets"));
  EXPECT_THAT(server.Try(a, "Ssm.GetParameter", "name: db"), IsDenied("--read-secrets"));
  const CallerPtr reader = server.MakeKey("role: viewer, readsSecrets: true, clusters: [a]");
  EXPECT_EQ(
      server.Ask(reader, "SecretsManager.GetSecretValue", "secretId: db").Field("secret_string"),
      "hunter2");
  EXPECT_EQ(server.audit->entries.back().action, "SecretsManager.GetSecretValue");
}

TEST_F(Teams, ADeletedClustersSecretsGoWithIt) {
  server.Must("CreateCluster", "clusterName: c");
  server.Must("PutSecret", "cluster: c, name: db, value: YQ==");
  server.Must("DeleteCluster", "cluster: c");
  server.Must("CreateCluster", "clusterName: c");
  ASSERT_EQ(server.Restart(), absl::OkStatus());
  EXPECT_EQ(server.Must("ListSecrets", "cluster: c").text(), "");
}

TEST_F(Teams, ANamedVolumeNeedsNoPrivilegeInItsOwnClusters) {
  Declare({.volumes = {{.name = "datasets",
                        .host_path = "/mnt/datasets",
                        .read_only = true,
                        .clusters = {"a"}}}});
  const std::pair<std::string, std::string> volumes[] = {
      {"{name: v, host: {sourcePath: /mnt/datasets}}", "privileged"},
      {"{name: datasets}", "is not for cluster b"},
      {"{name: v, efsVolumeConfiguration: {fileSystemId: datasets}}", "has no named volume"}};
  for (const auto& [volume, refusal] : volumes) {
    for (const CallerPtr& key : {a, b}) {
      ASSERT_EQ(server.Try(key, "RegisterTaskDefinition", Web("i", "volumes: [" + volume + "]")),
                absl::OkStatus());
      ASSERT_EQ(
          server.Try(key, "RegisterJobDefinition", JobFields("work", "volumes: [" + volume + "]")),
          absl::OkStatus());
    }
    EXPECT_EQ(Run(a, "a", "web").status, absl::OkStatus());
    EXPECT_EQ(server.Try(a, "SubmitJob", "jobName: j, jobQueue: a, jobDefinition: work"),
              absl::OkStatus());
    EXPECT_THAT(std::string(Run(b, "b", "web").status.message()), HasSubstr(refusal));
    EXPECT_THAT(
        std::string(
            server.Try(b, "SubmitJob", "jobName: j, jobQueue: b, jobDefinition: work").message()),
        HasSubstr(refusal));
  }
  for (const char* path : {"/mnt/datasets/..", "/mnt/datasets/link", "/mnt"}) {
    EXPECT_THAT(
        server.Try(a, "RegisterTaskDefinition",
                   Web("i", absl::StrCat("volumes: [{name: v, host: {sourcePath: ", path, "}}]"))),
        IsDenied("sourcePath"));
  }
}

TEST_F(Teams, AMultiNodeJobNeedsNoPrivilegeButItsDefinitionRunsAsNoTask) {
  ASSERT_EQ(
      server.Try(
          a, "RegisterJobDefinition",
          "jobDefinitionName: work, type: multinode, nodeProperties: {numNodes: 2, mainNode: 0, "
          "nodeRangeProperties: [{targetNodes: '0:', container: {image: a, vcpus: 1, memory: "
          "64}}]}"),
      absl::OkStatus());
  EXPECT_EQ(server.Try(a, "SubmitJob", "jobName: j, jobQueue: a, jobDefinition: work"),
            absl::OkStatus());
  EXPECT_THAT(Run(a, "a", "batch-work").status, IsDenied("networkMode"));
}

TEST_F(Teams, ALogDriverReachesOnlyTheOperatorsAddresses) {
  Declare({.log_addresses = {"udp://logs.example.com:514"}});
  const auto with_address = [&](const std::string& address) {
    return server.Try(
        a, "RegisterTaskDefinition",
        TaskFields("web", "logConfiguration: {logDriver: syslog, options: {syslog-address: '" +
                              address + "'}}"));
  };
  EXPECT_EQ(with_address("udp://logs.example.com:514"), absl::OkStatus());
  EXPECT_THAT(with_address("tcp://127.0.0.1:6379"), IsDenied("logConfiguration"));
}

}  // namespace
}  // namespace berth
