"""Makes a store with every kind of record, for tests/fixtures; its README says how to run this."""

import json
import shutil
import subprocess
import time

import pytest

from harness import BERTH, ROOT, attach_provider, container, definition, job_definition, wait_for

NAME = "format-1-logs"
SUBNETS = [{"id": "net", "zone": "a", "cidr": "10.80.0.0/24"}]
GROUP = {"name": "pool", "driver": "exec", "max": 1, "shape": {"cpu": 1024, "memory": 2048}}
ARN = "arn:aws:ssm:eu-west-1:123456789012:parameter/db"
EVERY_CALL = [
    "ListClusters", "ListTaskDefinitions", "ListContainerInstances", "ListTasks", "ListServices",
    "DescribeCapacityProviders", "DescribeComputeEnvironments", "DescribeJobQueues",
    "DescribeJobDefinitions", "ListSchedulingPolicies", "ListSecrets", "ListJoinTokens",
    "ListAccessKeys", "ListAccountSettings", "Ec2.DescribeSecurityGroups",
    "Logs.DescribeLogGroups"]
WEBHOOKS = [{"name": "dead", "url": "http://127.0.0.1:1/"}]


@pytest.fixture
def server(start_server, groups):
    return start_server({"subnets": SUBNETS, "instanceGroups": [groups.simulated("pool", max=1)],
                         "webhooks": WEBHOOKS, "logs": {"clusterMaxMib": 1}}, secured=True)


def add_history(berth, host, server, token):
    """A task that has stopped, with its output, on an instance that has gone."""
    host.start_agent(server, env={"BERTH_JOIN_TOKEN": token})
    task = berth.start(definition(container("echo", "kept output"), family="hello"))
    berth.wait_for_task(task, "STOPPED")
    [instance] = berth.instances()
    berth("instance", "deregister", host.name)
    return [("DescribeTasks", {"tasks": [task]}), ("StreamLogs", {"task": task}),
            ("DescribeContainerInstances",
             {"containerInstances": [instance["containerInstanceArn"]]})]


def add_sealed_output(berth, server):
    """Enough output for a seal, so that the log store has an index and a segment."""
    lines = [{"name": "BERTH_SIM_OUTPUT_LINES", "value": "30000"}]
    task = berth.start(definition(container("sleep", "0", environment=lines), family="chatty"))
    berth.wait_for_task(task, "STOPPED")
    wait_for(lambda: list(server.data_dir.glob("logs/index/*[0-9]")), "a seal")
    logs = server.boto3_client("logs")
    logs.create_log_group(logGroupName="empty", tags={"berth:max-mib": "5"})
    logs.put_retention_policy(logGroupName="empty", retentionInDays=7)
    return [("StreamLogs", {"task": task, "grep": "step=0+(1|30000) ", "timestamps": True})]


def add_jobs(batch):
    batch.create_compute_environment(
        computeEnvironmentName="site", type="UNMANAGED", tags={"berth:cluster": "default"})
    policy = batch.create_scheduling_policy(name="fair", fairsharePolicy={"shareDecaySeconds": 60})
    batch.create_job_queue(jobQueueName="main", priority=1, schedulingPolicyArn=policy["arn"],
                           computeEnvironmentOrder=[{"order": 1, "computeEnvironment": "site"}])
    batch.register_job_definition(**job_definition())

    def submit(**more):
        return batch.submit_job(jobName="job", jobQueue="main", jobDefinition="work",
                                shareIdentifier="team", **more)["jobId"]

    def wait(job, status):
        wait_for(lambda: batch.describe_jobs(jobs=[job])["jobs"][0]["status"] == status, status)
    done = submit(containerOverrides={"command": ["sleep", "0"]})
    wait(done, "SUCCEEDED")
    array = submit(arrayProperties={"size": 2})
    wait(f"{array}:0", "RUNNING")
    wait(f"{array}:1", "RUNNING")
    batch.terminate_job(jobId=f"{array}:0", reason="enough")
    wait(f"{array}:0", "FAILED")
    pending = submit(dependsOn=[{"jobId": array}])
    return [("DescribeJobs", {"jobs": [done, array, f"{array}:0", f"{array}:1", pending]}),
            ("DescribeSchedulingPolicies", {"arns": [policy["arn"]]})]


def add_tasks(berth, ecs, server):
    berth("secret", "put", "db", stdin="not a real password")
    berth("secret", "put", "db", "--arn", ARN, stdin="nor is this")
    berth("security-group", "create", "sg-train", "--tag", "berth:clusters=default")
    berth("security-group", "allow", "sg-train", "--from", "sg-train", "--port", "29500")
    confined = server.cli(key=server.make_key("ci", "deployer", "--cluster", "default"))
    confined.register(definition(container(
        resourceRequirements=[{"type": "GPU", "value": "0.5"}],
        secrets=[{"name": "PASSWORD", "valueFrom": ARN}]), family="train", networkMode="awsvpc"))
    run = {"taskDefinition": "train", "clientToken": "once", "launchType": "EC2",
           "networkConfiguration": {
               "awsvpcConfiguration": {"subnets": ["net"], "securityGroups": ["sg-train"]}}}
    # Debian's boto3 is older than client tokens.
    ecs.meta.events.register("before-call.ecs.RunTask",
                             lambda params, **_: params.update(body=json.dumps(run).encode()))
    tasks = [ecs.run_task(taskDefinition="train")["tasks"][0]["taskArn"]]
    berth("service", "create", "web", berth.register(definition(family="web")), "--wait")
    attach_provider(ecs, "pool")
    tasks.append(berth.start("web", "--provider", "pool"))
    for task in tasks:
        berth.wait_for_task(task, "RUNNING")
    tasks.append(berth.start(definition(container(memory=100_000), family="huge"), "--queue"))
    instances = [instance["containerInstanceArn"] for instance in berth.instances()]
    return [("DescribeTasks", {"tasks": tasks}), ("RunTask", run),
            ("DescribeServices", {"services": ["web"]}),
            ("DescribeTaskDefinition", {"taskDefinition": "train:1"}),
            ("DescribeContainerInstances", {"containerInstances": instances})]


def test_make_fixture(server, berth, ecs, start_fleet, start_docker_host):
    folder = ROOT / "tests/fixtures" / NAME
    assert not folder.exists(), "a fixture is never changed; give the new one another name"
    questions = [(method, {}) for method in EVERY_CALL]
    token = berth("token", "create", "--expires", "24h").stdout.strip()
    questions += add_history(berth, start_docker_host(), server, token)
    start_fleet(count=1, gpus=1, enis=2, zone="a")
    questions += add_sealed_output(berth, server)
    ecs.put_account_setting_default(name="containerInsights", value="enabled")
    # What came before is then in the database's tables, and what follows in its log.
    server.restart()
    berth.wait_for_instances(1)
    questions += add_jobs(server.boto3_client("batch"))
    questions += add_tasks(berth, ecs, server)
    store = berth.json("store", "status")["storeId"]
    questions.append(("WatchEvents", {"cursor": f"{store[:8]}-0"}))

    folder.mkdir()
    berth("backup", folder / "backup")
    server.kill()
    shutil.copytree(server.data_dir, folder / "data",
                    ignore=shutil.ignore_patterns("keys", "audit", "LOCK", "OPTIONS-*"))
    shutil.copy(server.keys_dir / "master.key", folder)
    config = {"subnets": SUBNETS, "instanceGroups": [{**GROUP, "command": ["/bin/true"]}],
              "webhooks": WEBHOOKS}
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    lines = [f"{method} {json.dumps(request)}\n" for method, request in questions]
    (folder / "questions").write_text(f"{int(time.time()) + 1}\n" + "".join(lines))
    subprocess.run([BERTH.parent / "tests/fixtures/fixtures_test"], check=True,
                   env={"BERTH_RECORD_FIXTURE": folder.name})
