// Every method and stream, with every role, and from outside its cluster.

#include <map>

#include "absl/strings/str_replace.h"
#include "server/modules/keys/authorizer.h"
#include "server/rpc/refusals.h"
#include "tests/access/secured_engine.h"
#include "tests/support/test_engine.h"

namespace berth {
namespace {

constexpr AccessRole kViewer = AccessRole::kViewer;
constexpr AccessRole kDeployer = AccessRole::kDeployer;
constexpr AccessRole kAdmin = AccessRole::kAdmin;

// What a key that is confined to another cluster gets for a request about "theirs".
enum Outside {
  kRefused,
  kHidden,        // An answer as if there were no such thing.
  kHiddenOutput,  // The same. Its owner's call goes on to the log store, which this engine lacks.
  kShared,        // The answer, since every cluster shares it.
};

const std::string kForThem = "[{key: 'berth:clusters', value: theirs}]";
const std::string kTheirGroup = "groupId: sg-theirs";
const std::string kTheirSecret = "secretId: theirs";

struct Expected {
  AccessRole role;
  Outside outside;
  std::string request = "cluster: theirs";  // With $TASK, $JOB, $SERVICE and $ROLLOUT for ARNs.
};

// Written out by itself, so that a rule has to be given twice. A new method needs a line here.
const std::map<std::string, Expected> kExpectations{
    {"CreateCluster", {kAdmin, kRefused, "clusterName: theirs"}},
    {"UpdateCluster", {kAdmin, kRefused}},
    {"UpdateClusterSettings", {kAdmin, kRefused}},
    {"DeleteCluster", {kAdmin, kRefused}},
    {"DescribeClusters", {kViewer, kHidden, "clusters: [theirs], include: [TAGS]"}},
    {"ListClusters", {kViewer, kHidden, ""}},
    {"SummarizeCluster", {kViewer, kRefused}},
    {"SurveyCluster", {kViewer, kRefused}},
    {"MapFleet", {kViewer, kRefused}},
    {"DescribeUsage", {kViewer, kRefused, "cluster: ours, service: $SERVICE"}},
    {"PutClusterCapacityProviders", {kAdmin, kRefused, "cluster: ours"}},
    {"ChangeClusterCapacityProviders", {kAdmin, kRefused, "cluster: ours"}},
    {"CreateCapacityProvider", {kAdmin, kRefused, ""}},
    {"UpdateCapacityProvider", {kAdmin, kRefused, ""}},
    {"DeleteCapacityProvider", {kAdmin, kRefused, ""}},
    {"DescribeCapacityProviders", {kViewer, kRefused, ""}},
    {"ListInstanceGroups", {kViewer, kRefused, ""}},
    {"DescribeInstanceGroup", {kViewer, kRefused, ""}},
    {"ResetInstanceGroup", {kAdmin, kRefused, ""}},
    {"RegisterTaskDefinition", {kDeployer, kRefused, TaskFields("web", "", "tags: " + kForThem)}},
    {"DescribeTaskDefinition", {kViewer, kHidden, "taskDefinition: theirs"}},
    {"DeregisterTaskDefinition", {kDeployer, kRefused, "taskDefinition: 'web:1'"}},
    {"DeleteTaskDefinitions", {kDeployer, kRefused, "taskDefinitions: ['none:1', 'web:1']"}},
    {"ListTaskDefinitions", {kViewer, kHidden, ""}},
    {"ListTaskDefinitionFamilies", {kViewer, kHidden, ""}},
    {"ListContainerInstances", {kViewer, kRefused}},
    {"DescribeContainerInstances", {kViewer, kRefused}},
    {"DeregisterContainerInstance", {kAdmin, kRefused}},
    {"UpdateContainerInstancesState", {kAdmin, kRefused, "cluster: theirs, status: DRAINING"}},
    {"CordonContainerInstances", {kAdmin, kRefused}},
    {"ClearGpuFault", {kAdmin, kRefused}},
    {"StopUnknownTasks", {kAdmin, kRefused}},
    {"PutAttributes", {kAdmin, kRefused}},
    {"DeleteAttributes", {kAdmin, kRefused}},
    {"ListAttributes", {kViewer, kRefused}},
    {"RunTask", {kDeployer, kRefused, "cluster: 'arn:aws:ecs:r:1:cluster/theirs'"}},
    {"StartTask", {kDeployer, kRefused}},
    {"StopTask", {kDeployer, kHidden, "cluster: ours, task: $TASK"}},
    {"StopTasks", {kDeployer, kHidden, "cluster: ours, tasks: [$TASK]"}},
    {"DescribeTasks", {kViewer, kHidden, "cluster: ours, tasks: [$TASK]"}},
    {"ListTasks", {kViewer, kRefused}},
    {"CreateService", {kDeployer, kRefused}},
    {"UpdateService", {kDeployer, kRefused, "cluster: ours, service: $SERVICE, desiredCount: 1"}},
    {"DeleteService", {kDeployer, kRefused, "cluster: ours, service: $SERVICE"}},
    {"DescribeServices", {kViewer, kHidden, "cluster: ours, services: [$SERVICE]"}},
    {"ListServices", {kViewer, kRefused}},
    {"ListServiceDeployments", {kViewer, kRefused, "cluster: ours, service: $SERVICE"}},
    {"DescribeServiceDeployments", {kViewer, kHidden, "serviceDeploymentArns: [$ROLLOUT]"}},
    {"StopServiceDeployment", {kDeployer, kHidden, "serviceDeploymentArn: $ROLLOUT"}},
    {"DescribeServiceRevisions", {kViewer, kHidden, "serviceRevisionArns: [$ROLLOUT]"}},
    {"UpdateTaskProtection", {kDeployer, kRefused}},
    {"GetTaskProtection", {kViewer, kRefused}},
    {"Explain", {kViewer, kRefused, "cluster: ours, id: $TASK"}},
    {"ResolveId", {kViewer, kRefused, "cluster: ours, prefix: $TASK"}},
    {"TagResource", {kDeployer, kRefused, "resourceArn: $TASK, tags: [{key: a}]"}},
    {"UntagResource", {kDeployer, kRefused, "resourceArn: $SERVICE, tagKeys: [a]"}},
    {"ListTagsForResource", {kViewer, kHidden, "resourceArn: $JOB"}},
    {"PutAccountSetting", {kAdmin, kRefused, ""}},
    {"PutAccountSettingDefault", {kAdmin, kRefused, ""}},
    {"DeleteAccountSetting", {kAdmin, kRefused, ""}},
    {"ListAccountSettings", {kViewer, kShared, ""}},
    {"CreateAccessKey", {kAdmin, kRefused, "name: wider, role: admin"}},
    {"ListAccessKeys", {kAdmin, kRefused, ""}},
    {"RevokeAccessKey", {kAdmin, kRefused, "key: admin"}},
    {"CreateComputeEnvironment", {kAdmin, kRefused, ""}},
    {"UpdateComputeEnvironment", {kAdmin, kRefused, ""}},
    {"DeleteComputeEnvironment", {kAdmin, kRefused, ""}},
    {"DescribeComputeEnvironments", {kViewer, kHidden, ""}},
    {"CreateSchedulingPolicy", {kAdmin, kRefused, ""}},
    {"UpdateSchedulingPolicy", {kAdmin, kRefused, ""}},
    {"ChangeSchedulingPolicy", {kAdmin, kRefused, ""}},
    {"DeleteSchedulingPolicy", {kAdmin, kRefused, ""}},
    {"DescribeSchedulingPolicies", {kViewer, kShared, "arns: [fair]"}},
    {"ListSchedulingPolicies", {kViewer, kShared, ""}},
    {"CreateJobQueue", {kAdmin, kRefused, ""}},
    {"UpdateJobQueue", {kAdmin, kRefused, "jobQueue: ours"}},
    {"DeleteJobQueue", {kAdmin, kRefused, ""}},
    {"DescribeJobQueues", {kViewer, kHidden, ""}},
    {"SummarizeJobQueues", {kViewer, kHidden, ""}},
    {"RegisterJobDefinition",
     {kDeployer, kRefused, JobFields("work") + ", tags: {'berth:clusters': theirs}"}},
    {"DeregisterJobDefinition", {kDeployer, kRefused, "jobDefinition: 'work:1'"}},
    {"DescribeJobDefinitions", {kViewer, kHidden, ""}},
    {"SubmitJob", {kDeployer, kRefused, "jobName: a, jobQueue: theirs, jobDefinition: work"}},
    {"DescribeJobs", {kViewer, kHidden, "jobs: [$JOB]"}},
    {"ListJobs", {kViewer, kRefused, "jobQueue: theirs"}},
    {"CancelJob", {kDeployer, kHidden, "jobId: $JOB"}},
    {"TerminateJob", {kDeployer, kHidden, "jobId: $JOB"}},
    {"PutSecret", {kDeployer, kRefused, "cluster: theirs, name: a, value: YQ=="}},
    {"DeleteSecret", {kDeployer, kRefused, "cluster: ours, name: a, allClusters: true"}},
    {"ListSecrets", {kViewer, kRefused}},
    {"CreateJoinToken", {kAdmin, kRefused}},
    {"ListJoinTokens", {kAdmin, kRefused}},
    {"RevokeJoinToken", {kAdmin, kRefused}},
    {"ListWebhooks", {kViewer, kRefused, ""}},
    {"GetWebhookSecret", {kAdmin, kRefused, ""}},
    {"DescribeStore", {kViewer, kRefused, ""}},
    {"ConfirmBackup", {kAdmin, kRefused, ""}},
    {"ResumeScheduling", {kAdmin, kRefused, ""}},
    {"SettleHeldWork", {kAdmin, kRefused, ""}},
    {"StreamBackup", {kAdmin, kRefused, ""}},
    {"WatchEvents", {kViewer, kRefused}},
    {"WatchEndpoints", {kViewer, kRefused, "cluster: ours, service: $SERVICE"}},
    {"StreamLogs", {kViewer, kRefused, "cluster: ours, task: $TASK"}},
    {"ListLoggedTasks", {kViewer, kRefused, "cluster: ours, service: $SERVICE"}},
    {"Logs.CreateLogGroup", {kDeployer, kShared, "logGroupName: theirs"}},
    {"Logs.DeleteLogGroup", {kDeployer, kHidden, "logGroupName: theirs"}},
    {"Logs.PutLogGroupDeletionProtection", {kDeployer, kHidden, "logGroupIdentifier: theirs"}},
    {"Logs.PutRetentionPolicy", {kDeployer, kHidden, "logGroupName: theirs, retentionInDays: 1"}},
    {"Logs.DeleteRetentionPolicy", {kDeployer, kHidden, "logGroupName: theirs"}},
    {"Logs.TagResource", {kDeployer, kHidden, "resourceArn: theirs"}},
    {"Logs.UntagResource", {kDeployer, kHidden, "resourceArn: theirs"}},
    {"Logs.ListTagsForResource", {kViewer, kHidden, "resourceArn: theirs"}},
    {"Logs.DescribeLogGroups", {kViewer, kHidden, ""}},
    {"Logs.DescribeLogStreams", {kViewer, kHiddenOutput, "logGroupName: theirs"}},
    {"Logs.GetLogEvents", {kViewer, kHiddenOutput, "logGroupName: theirs, logStreamName: a"}},
    {"Logs.FilterLogEvents", {kViewer, kHiddenOutput, "logGroupName: theirs"}},
    {"Exec", {kDeployer, kRefused, "start: {cluster: ours, task: $TASK}"}},
    {"SecretsManager.CreateSecret",
     {kDeployer, kRefused, "name: a, secretString: a, tags: " + kForThem}},
    {"SecretsManager.UpdateSecret", {kDeployer, kHidden, kTheirSecret}},
    {"SecretsManager.PutSecretValue", {kDeployer, kHidden, kTheirSecret + ", secretString: a"}},
    {"SecretsManager.DeleteSecret", {kDeployer, kHidden, kTheirSecret}},
    {"SecretsManager.RestoreSecret", {kDeployer, kHidden, kTheirSecret}},
    {"SecretsManager.TagResource", {kDeployer, kHidden, kTheirSecret}},
    {"SecretsManager.UntagResource", {kDeployer, kHidden, kTheirSecret}},
    {"SecretsManager.UpdateSecretVersionStage",
     {kDeployer, kHidden, kTheirSecret + ", versionStage: a"}},
    {"SecretsManager.GetSecretValue", {kViewer, kHidden, kTheirSecret}},
    {"SecretsManager.DescribeSecret", {kViewer, kHidden, kTheirSecret}},
    {"SecretsManager.ListSecretVersionIds", {kViewer, kHidden, kTheirSecret}},
    {"SecretsManager.GetResourcePolicy", {kViewer, kHidden, kTheirSecret}},
    {"SecretsManager.ListSecrets", {kViewer, kHidden, ""}},
    {"Ssm.PutParameter",
     {kDeployer, kRefused, "name: a, value: a, type: String, tags: " + kForThem}},
    {"Ssm.GetParameter", {kViewer, kHidden, "name: theirs"}},
    {"Ssm.GetParameters", {kViewer, kHidden, "names: [theirs]"}},
    {"Ssm.GetParametersByPath", {kViewer, kHidden, "path: /"}},
    {"Ssm.DescribeParameters", {kViewer, kHidden, ""}},
    {"Ssm.DeleteParameter", {kDeployer, kHidden, "name: theirs"}},
    {"Ssm.DeleteParameters", {kDeployer, kHidden, "names: [theirs]"}},
    {"Ssm.AddTagsToResource", {kDeployer, kHidden, "resourceId: theirs"}},
    {"Ssm.RemoveTagsFromResource", {kDeployer, kHidden, "resourceId: theirs"}},
    {"Ssm.ListTagsForResource", {kViewer, kHidden, "resourceId: theirs"}},
    {"Ec2.CreateSecurityGroup",
     {kDeployer, kRefused, "groupName: a, tagSpecification: [{tag: " + kForThem + "}]"}},
    {"Ec2.DeleteSecurityGroup", {kDeployer, kHidden, kTheirGroup}},
    {"Ec2.AuthorizeSecurityGroupIngress", {kDeployer, kHidden, kTheirGroup}},
    {"Ec2.AuthorizeSecurityGroupEgress", {kDeployer, kHidden, kTheirGroup}},
    {"Ec2.RevokeSecurityGroupIngress", {kDeployer, kHidden, kTheirGroup}},
    {"Ec2.RevokeSecurityGroupEgress", {kDeployer, kHidden, kTheirGroup}},
    {"Ec2.ModifySecurityGroupRules", {kDeployer, kHidden, kTheirGroup}},
    {"Ec2.UpdateSecurityGroupRuleDescriptionsIngress", {kDeployer, kHidden, kTheirGroup}},
    {"Ec2.UpdateSecurityGroupRuleDescriptionsEgress", {kDeployer, kHidden, kTheirGroup}},
    {"Ec2.CreateTags", {kDeployer, kHidden, "resourceId: [sg-theirs]"}},
    {"Ec2.DeleteTags", {kDeployer, kHidden, "resourceId: [sg-theirs]"}},
    {"Ec2.DescribeSecurityGroups", {kViewer, kHidden, ""}},
    {"Ec2.DescribeSecurityGroupRules", {kViewer, kHidden, ""}},
    {"Ec2.DescribeVpcs", {kViewer, kShared, ""}},
    {"Ec2.DescribeVpcAttribute", {kViewer, kShared, ""}},
    {"Ec2.DescribeSubnets", {kViewer, kShared, ""}},
    {"Ec2.DescribeNetworkInterfaces", {kViewer, kShared, ""}},
    // The hub checks the cluster in the Hello.
    {"Connect", {kAdmin, kShared, ""}},
};

// A unary method or a stream.
struct Way {
  std::string name;
  AccessRule rule;
  const StreamMethod* stream = nullptr;
};

std::vector<Way> AllWays() {
  std::vector<Way> ways;
  for (const Method& each : AllMethods().methods()) ways.push_back({each.name, each.rule});
  for (const StreamMethod& each : AllMethods().streams()) {
    ways.push_back({each.descriptor->name(), each.rule, &each});
  }
  return ways;
}

SecuredEngine::Outcome Use(SecuredEngine& server, const CallerPtr& caller, const Way& way,
                           const std::string& request) {
  if (!way.stream) return server.Ask(caller, way.name, request);
  const auto peer = server.Open(caller, way.stream, request);
  EXPECT_TRUE(peer->received == 0 || !IsRefusal(peer->closed.value_or(absl::OkStatus())));
  return {peer->closed.value_or(absl::OkStatus())};
}

TEST(Roles, EveryMethodHasARuleAndEachRoleGetsItsOwn) {
  SecuredEngine server;
  const CallerPtr callers[] = {server.MakeKey("role: viewer, readsSecrets: true"),
                               server.MakeKey("role: deployer, readsSecrets: true"),
                               server.MakeKey("role: admin, readsSecrets: true")};
  EXPECT_EQ(AllWays().size(), kExpectations.size());
  for (const Way& way : AllWays()) {
    SCOPED_TRACE(way.name);
    ASSERT_TRUE(way.rule.role) << "give it a rule in the method table";
    ASSERT_TRUE(kExpectations.contains(way.name)) << "give it a line in this file";
    for (const CallerPtr& caller : callers) {
      const absl::Status status = Use(server, caller, way, "").status;
      if (caller->role < kExpectations.at(way.name).role) {
        EXPECT_THAT(status, IsDenied("has the role"));
        EXPECT_EQ(server.audit->entries.back().action, way.name);
        EXPECT_EQ(server.audit->entries.back().outcome, status);
      } else {
        EXPECT_FALSE(IsRefusal(status)) << status;
      }
    }
    if (way.name != "Connect") {
      const CallerPtr stranger = std::make_shared<Caller>(Caller{.bearer = "anything"});
      EXPECT_TRUE(absl::IsUnauthenticated(Use(server, stranger, way, "").status));
    }
  }
}

TEST(Roles, AMethodWithoutARuleIsRefusedEvenToAnAdmin) {
  SecuredEngine server;
  Method method = *FindMethod("ListClusters");
  method.rule = {};
  Call call = server.engine().call();
  call.caller = server.admin;
  EXPECT_THAT(
      server.engine().Get<keys::Authorizer>().Authorize(method, call, *method.request_prototype),
      IsDenied("ListClusters"));
}

class TwoClusters : public testing::Test {
 protected:
  TwoClusters() {
    AddSite(server, "ours");
    AddSite(server, "theirs");
    server.Must("RegisterTaskDefinition",
                TaskFields("web", "", "tags: [{key: 'berth:clusters', value: '*'}]"));
    server.Must("RegisterJobDefinition", JobFields("work") + ", tags: {'berth:clusters': '*'}");
    server.Must("RegisterTaskDefinition", TaskFields("theirs", "", "tags: " + kForThem));
    server.Must("RegisterJobDefinition",
                JobFields("theirs") + ", tags: {'berth:clusters': theirs}");
    EXPECT_EQ(server.Try(server.MakeKey("role: deployer, clusters: [theirs]"),
                         "Logs.CreateLogGroup", "logGroupName: theirs"),
              absl::OkStatus());
    server.Must("PutSecret", "cluster: theirs, name: theirs, value: YQ==");
    server.Must("Ec2.CreateSecurityGroup",
                "groupName: sg-theirs, tagSpecification: [{tag: " + kForThem + "}]");
    task = server.Must("RunTask", absl::StrCat("cluster: theirs, taskDefinition: web, ", kWaits))
               .Field("task_arn");
    job = server.Must("SubmitJob", "jobName: theirs, jobQueue: theirs, jobDefinition: work")
              .Field("job_arn");
    service = server
                  .Must("CreateService",
                        "cluster: theirs, serviceName: api, taskDefinition: web, desiredCount: 0")
                  .Field("service_arn");
    rollout = server.Must("ListServiceDeployments", "cluster: theirs, service: api")
                  .Field("service_deployment_arn");
  }

  std::string Filled(const std::string& request) const {
    return absl::StrReplaceAll(request, {{"$TASK", "'" + task + "'"},
                                         {"$JOB", "'" + job + "'"},
                                         {"$SERVICE", "'" + service + "'"},
                                         {"$ROLLOUT", "'" + rollout + "'"}});
  }

  SecuredEngine server;
  std::string task, job, service, rollout;
};

// What a response shows, without the failures that repeat the request.
std::string Shown(const SecuredEngine::Outcome& outcome) {
  if (outcome.response == nullptr) return "";
  google::protobuf::Message& response = *outcome.response;
  for (const char* name : {"failures", "invalid_parameters"}) {
    const auto* failures = response.GetDescriptor()->FindFieldByName(name);
    if (failures != nullptr) response.GetReflection()->ClearField(&response, failures);
  }
  return outcome.text();
}

TEST_F(TwoClusters, NoMethodShowsOrChangesAnotherCluster) {
  const CallerPtr outsider =
      server.MakeKey("role: admin, privileged: true, readsSecrets: true, clusters: [ours]");
  const auto before = server.disk.rows();
  for (const Way& way : AllWays()) {
    SCOPED_TRACE(way.name);
    const Expected& expected = kExpectations.at(way.name);
    const SecuredEngine::Outcome outcome = Use(server, outsider, way, Filled(expected.request));
    if (expected.outside == kRefused) {
      EXPECT_TRUE(absl::IsPermissionDenied(outcome.status)) << outcome.status;
    } else if (expected.outside == kHidden || expected.outside == kHiddenOutput) {
      EXPECT_TRUE(outcome.status.ok() || absl::IsNotFound(outcome.status)) << outcome.status;
    } else {
      EXPECT_FALSE(IsRefusal(outcome.status)) << outcome.status;
    }
    EXPECT_THAT(Shown(outcome), Not(HasSubstr("theirs")));
    ASSERT_TRUE(server.disk.rows() == before);
  }
}

TEST_F(TwoClusters, WhatIsHiddenFromOneKeyIsShownToItsOwner) {
  const CallerPtr owner = server.MakeKey("role: viewer, readsSecrets: true, clusters: [theirs]");
  for (const auto& [name, expected] : kExpectations) {
    if (expected.outside == kHiddenOutput) {
      EXPECT_TRUE(absl::IsUnimplemented(server.Try(owner, name, expected.request))) << name;
    }
    if (expected.outside != kHidden || expected.role != kViewer) continue;
    const SecuredEngine::Outcome outcome = server.Ask(
        owner, name, absl::StrReplaceAll(Filled(expected.request), {{": ours", ": theirs"}}));
    EXPECT_EQ(outcome.status, absl::OkStatus()) << name;
    if (name.ends_with("ListTagsForResource")) continue;
    EXPECT_THAT(Shown(outcome), HasSubstr("theirs")) << name;
  }
}

TEST_F(TwoClusters, AConfinedKeyChangesOnlyALogGroupThatIsAllItsOwn) {
  const CallerPtr ours = server.MakeKey("role: deployer, clusters: [ours]");
  const CallerPtr both = server.MakeKey("role: deployer, clusters: [ours, theirs]");
  EXPECT_EQ(server.Try(ours, "Logs.CreateLogGroup", "logGroupName: own"), absl::OkStatus());
  EXPECT_EQ(server.Try(both, "Logs.CreateLogGroup", "logGroupName: joint"), absl::OkStatus());
  EXPECT_EQ(server.Try(ours, "Logs.DeleteLogGroup", "logGroupName: own"), absl::OkStatus());
  EXPECT_THAT(server.Try(ours, "Logs.DeleteLogGroup", "logGroupName: joint"), IsDenied("alone"));
  EXPECT_EQ(server.Try(both, "Logs.DeleteLogGroup", "logGroupName: joint"), absl::OkStatus());
}

TEST_F(TwoClusters, AConfinedDeployerWorksInItsOwn) {
  const CallerPtr key = server.MakeKey("role: deployer, clusters: [ours]");
  const std::string own =
      server.Ask(key, "RunTask", absl::StrCat("cluster: ours, taskDefinition: web, ", kWaits))
          .Field("task_arn");
  EXPECT_EQ(server.Try(key, "TagResource", "resourceArn: '" + own + "', tags: [{key: a}]"),
            absl::OkStatus());
  EXPECT_EQ(server.Try(key, "StopTask", "cluster: ours, task: '" + own + "'"), absl::OkStatus());
  const std::string id =
      server.Ask(key, "SubmitJob", "jobName: a, jobQueue: ours, jobDefinition: work")
          .Field("job_id");
  EXPECT_EQ(
      server.Ask(key, "ResolveId", "kind: job, prefix: '" + id.substr(0, 8) + "'").Field("id"), id);
  EXPECT_EQ(server.Try(key, "TerminateJob", "jobId: " + id), absl::OkStatus());
  EXPECT_EQ(server.Try(key, "Explain", "id: " + id), absl::OkStatus());
  EXPECT_EQ(server.Open(key, FindStream("WatchEvents"), "cluster: ours")->received, 1);
  EXPECT_THAT(server.Try(key, "ListTasks"), IsDenied("cluster \"default\""));
}

TEST_F(TwoClusters, IdsAndForgedArnsFindNothingElsewhere) {
  const CallerPtr key = server.MakeKey("role: deployer, clusters: [ours]");
  const std::string task_id = task.substr(task.rfind('/') + 1);
  const std::string job_id = job.substr(job.rfind('/') + 1);
  const std::string forged = absl::StrReplaceAll(task, {{"theirs", "ours"}});
  const std::pair<std::string, std::string> attempts[] = {
      {"ResolveId", "cluster: ours, prefix: '" + task_id.substr(0, 6) + "'"},
      {"ResolveId", "kind: job, prefix: '" + job_id.substr(0, 6) + "'"},
      {"Explain", "cluster: ours, id: '" + task_id + "'"},
      {"Explain", "id: " + job_id},
      {"Explain", "id: '" + forged + "'"},
      {"ListTagsForResource", "resourceArn: '" + forged + "'"},
      {"TagResource", "tags: [{key: a}], resourceArn: '" + job + "'"},
      {"ListJobs", "arrayJobId: " + job_id},
      {"SubmitJob",
       "jobName: a, jobQueue: ours, jobDefinition: work, dependsOn: [{jobId: " + job_id + "}]"}};
  for (const auto& [method, request] : attempts) {
    EXPECT_TRUE(absl::IsNotFound(server.Try(key, method, request))) << method << " " << request;
  }
}

TEST_F(TwoClusters, AQueueNeedsEveryClusterThatItReaches) {
  server.Must("CreateJobQueue",
              "jobQueueName: both, priority: 1, computeEnvironmentOrder: [{order: 1, "
              "computeEnvironment: ours}, {order: 2, computeEnvironment: theirs}]");
  const std::string job_fields = "jobName: a, jobQueue: both, jobDefinition: work";
  EXPECT_THAT(
      server.Try(server.MakeKey("role: deployer, clusters: [ours]"), "SubmitJob", job_fields),
      IsDenied("job queue \"both\""));
  EXPECT_EQ(server.Try(server.MakeKey("role: deployer, clusters: [ours, theirs]"), "SubmitJob",
                       job_fields),
            absl::OkStatus());
}

TEST_F(TwoClusters, TagsTakeTheRoleThatMakesTheResource) {
  const CallerPtr deployer = server.MakeKey("role: deployer");
  const CallerPtr local_admin = server.MakeKey("role: admin, clusters: [ours]");
  const std::string cluster = "tags: [{key: a}], resourceArn: 'arn:aws:ecs:r:1:cluster/ours'";
  const std::string queue = "tags: [{key: a}], resourceArn: 'arn:aws:batch:r:1:job-queue/ours'";
  EXPECT_THAT(server.Try(deployer, "TagResource", cluster), IsDenied("has the role"));
  EXPECT_THAT(server.Try(deployer, "TagResource", queue), IsDenied("has the role"));
  EXPECT_EQ(server.Try(local_admin, "TagResource", cluster), absl::OkStatus());
  EXPECT_THAT(server.Try(local_admin, "TagResource", queue), IsDenied("is confined"));
}

TEST_F(TwoClusters, ALaterMessageOfAStreamIsCheckedToo) {
  const CallerPtr key = server.MakeKey("role: deployer, clusters: [ours]");
  const auto peer = server.Open(key, FindStream("Exec"), "start: {cluster: ours, task: none}");
  server.Say(peer, key, FindStream("Exec"), Filled("start: {task: $TASK}"));
  EXPECT_THAT(server.audit->entries.back().outcome, IsDenied("theirs"));
}

TEST_F(TwoClusters, ARefusedStreamGetsNoSecondTry) {
  const CallerPtr key = server.MakeKey("role: viewer, clusters: [ours]");
  const auto peer = server.Open(key, FindStream("WatchEvents"), "cluster: theirs");
  server.Say(peer, key, FindStream("WatchEvents"), "cluster: theirs");
  EXPECT_THAT(peer->closed.value(), IsDenied("theirs"));
  EXPECT_EQ(peer->received, 0);
}

}  // namespace
}  // namespace berth
