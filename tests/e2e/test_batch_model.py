"""Berth's schema, its replies and its compatibility page, against AWS's own model of Batch."""

import urllib.parse

import pytest

from harness import IMAGE, job_definition, wait_for
from harness.aws_model import Comparison, check_value, documented, load_model, raw_call

PAGE = "docs/reference/batch-compatibility.md"
TAG_OPERATIONS = {"TagResource", "UntagResource", "ListTagsForResource"}


@pytest.fixture(scope="module")
def model():
    batch = load_model("batch")
    # The model requires it, but its own words say that a job has it only once it has started.
    batch["shapes"]["JobDetail"]["required"].remove("startedAt")
    return batch


@pytest.fixture(scope="module")
def comparison(model, tmp_path_factory):
    return Comparison(model, tmp_path_factory.mktemp("buf"))


@pytest.fixture
def server_config(groups):
    return {"instanceGroups": [groups.simulated("small", instanceType="m5.large")]}


@pytest.fixture
def call(model, server):
    """Sends a request to the route that the model gives its operation."""
    def send(operation, resourceArn="none", **request):
        route = model["operations"][operation]["http"]
        path = route["requestUri"].format(resourceArn=urllib.parse.quote(resourceArn, safe=""))
        return raw_call(server.url + path, request, {"Content-Type": "application/json"},
                        route["method"])
    return send


def test_every_field_has_the_name_and_type_that_batch_gives_it(comparison):
    assert (".berth.v1.EvaluateOnExit", "EvaluateOnExit") in comparison.seen
    assert not comparison.faults


def test_the_page_lists_exactly_the_fields_that_are_absent_or_extra(comparison):
    assert set(documented(PAGE, "Extra fields")) == comparison.extra
    assert set(documented(PAGE, "Absent fields")) == comparison.absent


def test_the_page_lists_exactly_the_values_that_are_refused(comparison):
    assert documented(PAGE, "Refused values") == comparison.refused


def test_the_page_says_of_every_operation_whether_it_is_served(model, comparison, call):
    actual = {}
    for operation in model["operations"]:
        lacking = f'operation "{operation.lower()}"' in call(operation).get("message", "")
        actual[operation] = "absent" if lacking else "served"
    assert documented(PAGE, "Operations") == actual
    assert {name for name in actual if actual[name] == "served"} == {
        *comparison.methods, *TAG_OPERATIONS}


def test_replies_hold_only_what_the_model_allows(model, comparison, call):
    called = set()

    def checked(operation, **request):
        reply = call(operation, **request)
        check_value(model["shapes"], f"{operation}Response", reply, f"{operation} {reply}")
        called.add(operation)
        return reply

    tags = {"team": "ml"}
    terms = {"shareDistribution": [{"shareIdentifier": "a", "weightFactor": 0.5}]}
    policy = checked("CreateSchedulingPolicy", name="fair", fairsharePolicy=terms, tags=tags)["arn"]
    checked("UpdateSchedulingPolicy", arn=policy, fairsharePolicy=terms)
    checked("DescribeSchedulingPolicies", arns=[policy])
    checked("ListSchedulingPolicies")
    checked("TagResource", resourceArn=policy, tags=tags)
    checked("UntagResource", resourceArn=policy)
    assert checked("ListTagsForResource", resourceArn=policy) == {"tags": tags}
    checked("CreateComputeEnvironment", computeEnvironmentName="own", type="UNMANAGED")
    checked("CreateComputeEnvironment", computeEnvironmentName="m5", type="MANAGED", tags=tags,
            computeResources={"type": "EC2", "maxvCpus": 8, "instanceTypes": ["m5"]})
    checked("CreateJobQueue", jobQueueName="main", priority=1, schedulingPolicyArn=policy,
            computeEnvironmentOrder=[{"order": 1, "computeEnvironment": "m5"}])
    work = job_definition("false", retryStrategy={"attempts": 2})
    work["containerProperties"].update(
        volumes=[{"name": "data", "host": {"sourcePath": "/data"}}], linuxParameters={},
        mountPoints=[{"sourceVolume": "data", "containerPath": "/data"}])
    checked("RegisterJobDefinition", **work)
    checked("RegisterJobDefinition", jobDefinitionName="ring", type="multinode", nodeProperties={
        "numNodes": 2, "mainNode": 0, "nodeRangeProperties": [{"targetNodes": ":", "container": {
            "image": IMAGE, "vcpus": 1, "memory": 64, "command": ["sleep", "1"]}}]})

    def submit(definition="work", **fields):
        return checked("SubmitJob", jobName="one", jobQueue="main", shareIdentifier="a",
                       jobDefinition=definition, **fields)["jobId"]
    array, ring = submit(arrayProperties={"size": 2}), submit("ring")
    cancelled, terminated = (submit(dependsOn=[{"jobId": ring}]) for _ in range(2))
    checked("CancelJob", jobId=cancelled, reason="enough")
    checked("TerminateJob", jobId=terminated, reason="enough")

    def statuses():
        everything = [{"name": "JOB_NAME", "values": ["one"]}]
        checked("ListJobs", jobQueue="main", filters=everything)
        checked("ListJobs", arrayJobId=array, jobStatus="FAILED")
        checked("ListJobs", multiNodeJobId=ring, jobStatus="SUCCEEDED")
        ids = [array, f"{array}:1", ring, f"{ring}#0", cancelled, terminated]
        return [job["status"] for job in checked("DescribeJobs", jobs=ids)["jobs"]]
    wait_for(lambda: statuses() == [*["FAILED"] * 2, *["SUCCEEDED"] * 2, *["FAILED"] * 2], statuses)

    checked("DeregisterJobDefinition", jobDefinition="work:1")
    checked("DescribeJobDefinitions")
    checked("UpdateJobQueue", jobQueue="main", state="DISABLED")
    checked("DescribeJobQueues")
    checked("DeleteJobQueue", jobQueue="main")
    checked("UpdateComputeEnvironment", computeEnvironment="own", state="DISABLED")
    checked("DescribeComputeEnvironments")
    checked("DeleteComputeEnvironment", computeEnvironment="own")
    wait_for(lambda: not checked("DescribeJobQueues")["jobQueues"], "the queue to go")
    checked("DeleteSchedulingPolicy", arn=policy)
    assert called == {*comparison.methods, *TAG_OPERATIONS}
