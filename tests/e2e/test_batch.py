"""AWS Batch's wire, through the stock aws CLI and boto3."""

import json
import re

import pytest

from harness import BERTH, IMAGE, container, definition, job_definition, require_shared, wait_for


@pytest.fixture
def batch(server):
    return server.boto3_client("batch")


@pytest.fixture
def queue(batch):
    """The queue "main" on the default cluster, and the definition "work", which sleeps."""
    batch.create_compute_environment(computeEnvironmentName="main", type="UNMANAGED",
                                     tags={"berth:cluster": "default"})
    batch.register_job_definition(**job_definition())
    return batch.create_job_queue(jobQueueName="main", priority=1, computeEnvironmentOrder=[
        {"order": 1, "computeEnvironment": "main"}])["jobQueueArn"]


def submit(batch, **fields):
    return batch.submit_job(jobName="one", jobQueue="main", jobDefinition="work", **fields)["jobId"]


def refusal(batch, call, *arguments, **request):
    with pytest.raises(batch.exceptions.ClientException) as raised:
        call(*arguments, **request)
    assert raised.value.response["ResponseMetadata"]["HTTPStatusCode"] == 400
    return raised.value.response["Error"]["Message"]


def test_a_queued_job_launches_one_machine_runs_and_leaves_none(aws, server, berth, groups):
    server.config = {"instanceGroups": [
        groups.namespace("micro", instanceType="t3.micro", min=0, max=5, idleSeconds=5)]}
    server.restart()
    aws("batch", "create-compute-environment", "--compute-environment-name", "jobs",
        "--type", "UNMANAGED", "--service-role", "arn:aws:iam::000000000000:role/batch")
    cluster = json.loads(aws("batch", "describe-compute-environments", "--compute-environments",
                             "jobs", "--query", "computeEnvironments[0].ecsClusterArn"))
    aws("ecs", "create-capacity-provider", "--name", "micro", "--auto-scaling-group-provider",
        "autoScalingGroupArn=micro,managedDraining=ENABLED,managedScaling={status=ENABLED,"
        "targetCapacity=100,minimumScalingStepSize=1,maximumScalingStepSize=10,"
        "instanceWarmupPeriod=60}")
    aws("ecs", "put-cluster-capacity-providers", "--cluster", cluster, "--capacity-providers",
        "micro", "--default-capacity-provider-strategy", "capacityProvider=micro,weight=1")
    aws("batch", "create-job-queue", "--job-queue-name", "jobs", "--priority", "1",
        "--compute-environment-order", "order=1,computeEnvironment=jobs")
    aws("batch", "register-job-definition", "--job-definition-name", "echo", "--type", "container",
        "--container-properties", json.dumps({
            "image": IMAGE, "command": ["echo", "Ref::Param"], "resourceRequirements": [
                {"type": "VCPU", "value": "1"}, {"type": "MEMORY", "value": "256"}]}))
    assert groups.calls("micro", "launch") == []

    job = json.loads(aws("batch", "submit-job", "--job-name", "first", "--job-queue", "jobs",
                         "--job-definition", "echo", "--parameters", "Param=ahoy"))["jobId"]

    wait_for(lambda: "stoppedAt" in berth.json("job", "describe", job)["jobs"][0],
             lambda: f"the end of {berth('explain', job).stdout}", timeout=120)
    assert berth("job", "logs", job).stdout == "ahoy\n"
    [ended] = json.loads(aws("batch", "describe-jobs", "--jobs", job))["jobs"]
    assert (ended["status"], ended["container"]["exitCode"]) == ("SUCCEEDED", 0)
    assert ended["createdAt"] <= ended["startedAt"] <= ended["stoppedAt"]
    wait_for(lambda: berth.json("group", "describe", "micro")["group"]["size"] == 0, "zero")
    assert len(groups.calls("micro", "launch")) == 1 and groups.machines("micro") == []


def test_the_collected_files_are_accepted_by_both_command_lines(aws, server, berth, groups,
                                                                tmp_path):
    folder = require_shared("data/definitions")
    server.config = {"instanceGroups": [
        groups.simulated("gpu", instanceTypes=["g4dn.xlarge", "g4dn.2xlarge"], idleSeconds=1)]}
    server.restart()
    for name in ("C4OnDemand", "M4Spot"):
        aws("batch", "create-compute-environment", "--compute-environment-name", name,
            "--type", "UNMANAGED")
    kinds = [("ce-*", "create-compute-environment", ["environment", "create", "again", "--file"]),
             ("queue-*", "create-job-queue", ["queue", "create", "again", "--file"]),
             ("jobdef-*", "register-job-definition", ["job", "definition", "register"])]
    for pattern, operation, command in kinds:
        [path] = folder.glob(pattern)
        for group in re.findall(r'"(sg-\w+)"', path.read_text()):
            assert f"security-group create {group}" in berth(*command, path, code=3).stderr
            berth("security-group", "create", group)
        # Berth could not keep to a limit on the price, so it refuses one.
        fields = json.loads(path.read_text())
        if fields.get("computeResources", {}).pop("bidPercentage", None):
            assert "bidPercentage: 70 would not limit" in berth(*command, path, code=2).stderr
            path = tmp_path / path.name
            path.write_text(json.dumps(fields))
        aws("batch", operation, "--cli-input-json", f"file://{path}")
        berth(*command, path)

    berth("queue", "update", "HighPriority", "--environment", "wildlife-detection-compute")
    berth("job", "submit", "wildlife-detection-job", "--queue", "HighPriority", "--wait",
          "--", "sleep", "0")
    assert [call.type for call in groups.calls("gpu", "launch")] == ["g4dn.xlarge"]

    # A limit that no job would be held to is refused.
    for group in berth.json("security-group", "list")["securityGroupInfo"]:
        berth("security-group", "revoke", group["groupId"], "--to", "0.0.0.0/0")
    assert "limit outbound traffic" in berth(
        "job", "submit", "wildlife-detection-job", "--queue", "HighPriority", code=None).stderr


def test_paginators_see_everything_once(batch, queue):
    def pages(operation, items, field, **request):
        found = list(batch.get_paginator(operation).paginate(
            PaginationConfig={"PageSize": 2}, **request))
        assert all(len(page[items]) <= 2 for page in found)
        return sorted(item[field].split("/")[-1] for page in found for item in page[items])

    names = ["a", "b", "c", "d"]
    for name in names:
        batch.create_compute_environment(computeEnvironmentName=name, type="UNMANAGED")
        batch.create_job_queue(jobQueueName=name, priority=1, computeEnvironmentOrder=[
            {"order": 1, "computeEnvironment": name}])
        batch.create_scheduling_policy(name=name)
        batch.register_job_definition(**job_definition())
    jobs = [submit(batch) for _ in range(10)]
    for job in jobs[:5]:
        batch.cancel_job(jobId=job, reason="enough")
    array = submit(batch, arrayProperties={"size": 5})

    assert pages("describe_compute_environments", "computeEnvironments",
                 "computeEnvironmentName") == [*names, "main"]
    assert pages("describe_job_queues", "jobQueues", "jobQueueName") == [*names, "main"]
    assert pages("list_scheduling_policies", "schedulingPolicies", "arn") == names
    assert pages("describe_job_definitions", "jobDefinitions", "jobDefinitionArn") == [
        f"work:{revision}" for revision in range(1, 6)]
    listing = ("list_jobs", "jobSummaryList", "jobId")
    assert pages(*listing, jobQueue=queue, jobStatus="FAILED") == sorted(jobs[:5])
    assert pages(*listing, jobQueue=queue, jobStatus="RUNNABLE") == sorted(jobs[5:])
    assert pages(*listing, jobQueue=queue,
                 filters=[{"name": "JOB_NAME", "values": ["o*"]}]) == sorted([*jobs, array])
    assert pages(*listing, arrayJobId=array, jobStatus="RUNNABLE") == [
        f"{array}:{index}" for index in range(5)]


def test_every_kind_of_resource_keeps_any_tag(batch, queue):
    odd = "a b+c/é&d=%"
    [environment] = batch.describe_compute_environments()["computeEnvironments"]
    for arn in (
            queue, environment["computeEnvironmentArn"],
            batch.register_job_definition(**job_definition())["jobDefinitionArn"],
            batch.create_scheduling_policy(name="fair")["arn"],
            batch.describe_jobs(jobs=[submit(batch)])["jobs"][0]["jobArn"]):
        before = batch.list_tags_for_resource(resourceArn=arn)["tags"]
        batch.tag_resource(resourceArn=arn, tags={odd: "1", "team": "ml", "empty": ""})
        assert batch.list_tags_for_resource(resourceArn=arn)["tags"] == {
            **before, odd: "1", "team": "ml", "empty": ""}
        batch.untag_resource(resourceArn=arn, tagKeys=[odd, "empty"])
        assert batch.list_tags_for_resource(resourceArn=arn)["tags"] == {**before, "team": "ml"}


# Debian's boto3 is older than these limits.
def test_an_empty_list_removes_a_queues_time_limits_and_none_keeps_them(aws, berth, queue):
    def limits_after(**update):
        aws("batch", "update-job-queue", "--job-queue", queue,
            "--cli-input-json", json.dumps(update))
        return berth.json("queue", "describe", queue)["jobStateTimeLimitActions"]

    limits = [{"reason": "any", "state": "RUNNABLE", "maxTimeSeconds": 600, "action": "CANCEL"}]
    assert limits_after(jobStateTimeLimitActions=limits) == limits
    assert limits_after(priority=2) == limits
    assert limits_after(jobStateTimeLimitActions=[]) == []


def test_a_refusal_is_a_client_exception_that_names_its_cause(batch, queue, server):
    unknown = "00000000-0000-4000-8000-000000000000"
    assert unknown in refusal(batch, submit, batch, dependsOn=[{"jobId": unknown}])
    assert "arrayProperties.size" in refusal(batch, submit, batch, arrayProperties={"size": 1})
    assert "eksPropertiesOverride" in refusal(batch, submit, batch, eksPropertiesOverride={})
    assert "nowhere" in refusal(batch, batch.list_tags_for_resource,
                                resourceArn=queue.replace("main", "nowhere"))
    assert batch.list_jobs(jobQueue=queue, jobStatus="RUNNABLE")["jobSummaryList"] == []
    assert server.metrics()[
        'berth_requests_total{code="INVALID_ARGUMENT",method="SubmitJob",wire="aws"}'] >= 2


def test_what_berth_lacks_is_named(aws):
    assert 'does not serve the Batch operation "listconsumableresources"' in aws(
        "batch", "list-consumable-resources", fails=True)


def test_events_show_jobs_and_services_as_text_and_as_json_on_request(berth, batch, queue, spawn):
    def watch(name, *flags):
        watcher = spawn(BERTH, "events", *flags, name=name, env=berth.env)
        watcher.wait_for_log("Watching")
        return watcher

    text, jobs = watch("text"), watch("jobs", "-o", "json", "--kind", "job")
    berth.register(definition(container("sleep", "600")))
    berth("service", "create", "web", "job", "--count", "0")
    job = submit(batch)
    batch.cancel_job(jobId=job, reason="enough")

    wait_for(lambda: "one in main: enough" in text.output(), "the job's end as text")
    assert "web  SERVICE_DEPLOYMENT_IN_PROGRESS" in text.output()
    assert "(service web) has reached a steady state." in text.output()
    wait_for(lambda: jobs.output().count("\n") == 2, "the job's end as JSON")
    events = [json.loads(line) for line in jobs.output().splitlines()]
    assert [(event["detailType"], event["job"]["jobId"], event["job"]["status"])
            for event in events] == [("Batch Job State Change", job, "RUNNABLE"),
                                     ("Batch Job State Change", job, "FAILED")]
